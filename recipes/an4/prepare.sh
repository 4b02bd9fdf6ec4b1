#!/bin/sh
# Writes train.scp, test.scp, words.txt and speakers.txt for AN4 as CMU Sphinx distributes it.
# Usage: prepare.sh CORPUS OUT. A transcription is "<s> WORDS </s> (an251-SPEAKER-b)".
set -eu
for name in an4.dic an4_train.fileids an4_train.transcription an4_test.fileids \
    an4_test.transcription; do
    if [ ! -f "$1/etc/$name" ]; then
        echo "error: $1/etc/$name is missing; CORPUS must hold AN4's etc and wav" >&2
        exit 1
    fi
done
for subset in train test; do
    tr -d '\r' <"$1/etc/an4_$subset.fileids" |
        CORPUS=$1 awk 'NF { print ENVIRON["CORPUS"] "/wav/" $1 ".wav" }' >"$2/$subset.scp"
done
awk '{ gsub(/\r|<\/?s>|[()]/, "") } NF { name = $NF; $NF = ""; print name, $0 }' \
    "$1/etc/an4_train.transcription" "$1/etc/an4_test.transcription" >"$2/words.txt"
awk '{ split($1, parts, "-"); print $1, parts[2] }' "$2/words.txt" >"$2/speakers.txt"
