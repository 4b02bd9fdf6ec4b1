#!/bin/sh
# Writes train.scp, test.scp, words.txt, dict and grammar. Usage: prepare.sh CORPUS OUT.
set -eu
corpus_directory=$1
output_directory=$2
grid_recipe=$(dirname "$0")/../grid
vocabulary=$output_directory/vocabulary
sentence_ids=$output_directory/sentence_ids
grid_lists=$output_directory/all

if [ -f "$corpus_directory/prompts.txt" ]; then
    # VidTIMIT: the first 32 speakers, without sa1 and sa2, which are common to all speakers.
    if [ ! -f "$corpus_directory/dict" ]; then
        echo "error: $corpus_directory/dict is missing" >&2
        exit 1
    fi
    find -L "$corpus_directory" -path '*/audio/*.wav' ! -name 'sa[12].wav' | LC_ALL=C sort |
        OUTPUT_DIRECTORY=$output_directory SENTENCE_IDS=$sentence_ids awk -F/ '
        { speaker = $(NF - 2) }
        !(speaker in speaker_index) { speaker_index[speaker] = ++speaker_count }
        speaker_index[speaker] <= 32 {
            subset = ++utterance_count * 5 % 32 < 5 ? "test" : "train"
            list = ENVIRON["OUTPUT_DIRECTORY"] "/" subset ".scp.new"
            speaker_directory = substr($0, 1, length($0) - length("audio/" $NF))
            sentence_id = substr($NF, 1, length($NF) - length(".wav"))
            print > list
            print speaker_directory "video/" sentence_id > list
            print sentence_id > (ENVIRON["SENTENCE_IDS"])
        }'
    tr -d '\r' <"$corpus_directory/prompts.txt" | tr '[:upper:]' '[:lower:]' |
        sed -n 's/^\([^;].*\)(\(s[aix][0-9]*\)) *$/\2 \1/p' | sed 's/--/ /g; s/[.,?!:;"]//g' |
        awk 'NR == FNR { selected_ids[$1]; next } $1 in selected_ids' "$sentence_ids" - \
            >"$output_directory/words.txt.new"
    # The dictionary may be TIMIT's or CMUdict. Stress digits are removed.
    tr -d '\r/' <"$corpus_directory/dict" | tr '[:upper:]' '[:lower:]' | sed '/^;/d; s/~[a-z_]*//' |
        awk '{ for (i = 2; i <= NF; i++) sub(/[012]$/, "", $i); print }' >"$output_directory/dict.new"
    cut -d' ' -f2- "$output_directory/words.txt.new" | tr -s ' ' '\n' >"$vocabulary"
else
    # GRID: 216 training and 40 test sentences, sampled at even intervals from its lists.
    mkdir -p "$grid_lists"
    sh "$grid_recipe/prepare.sh" "$corpus_directory" "$grid_lists"
    for subset_and_size in train:216 test:40; do
        subset=${subset_and_size%:*}
        list=$grid_lists/$subset.scp
        prefix=
        if [ -f "$corpus_directory/$subset.scp" ]; then
            list=$corpus_directory/$subset.scp
            prefix=$corpus_directory/
        fi
        tr -d '\r' <"$list" | PREFIX=$prefix awk -v sample_size="${subset_and_size#*:}" '
            NF { paths[++path_count] = $0 }
            END {
                for (i = 1; i <= path_count; i++)
                    if (i * sample_size % path_count < sample_size)
                        print (paths[i] ~ /^\// ? "" : ENVIRON["PREFIX"]) paths[i]
            }' >"$output_directory/$subset.scp.new"
    done
    cp "$grid_lists/words.txt" "$output_directory/words.txt.new"
    cp "$grid_recipe/dict" "$output_directory/dict.new"
    cut -d' ' -f1 "$output_directory/dict.new" >"$vocabulary"
fi
# The grammar is a word loop, with no language model.
LC_ALL=C sort -u "$vocabulary" |
    awk 'NF { printf "%s%s", word_count++ ? " | " : "( < ", $1 } END { print " > )" }' \
        >"$output_directory/grammar.new"
rm -rf "$vocabulary" "$sentence_ids" "$grid_lists"
for file in "$output_directory"/*.new; do mv "$file" "${file%.new}"; done
