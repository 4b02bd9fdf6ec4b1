#!/bin/sh
# Writes train.scp, test.scp and words.txt for GRID as distributed. Usage: prepare.sh CORPUS OUT.
# A file name encodes its sentence, so the alignments, which some releases assign to the wrong
# speaker, are not needed. Every fifth video, sorted by path, goes to the test set.
set -eu
find -L "$1" -type f \( -iname '*.mpg' -o -iname '*.mp4' -o -iname '*.mov' \) | LC_ALL=C sort |
    OUTPUT_DIRECTORY=$2 awk -F/ '
    function define_slot(slot, text,    words, word_count, i) {
        word_count = split(text, words, " ")
        for (i = 1; i <= word_count; i++) word_by_code[slot, substr(words[i], 1, 1)] = words[i]
    }
    BEGIN {
        output_directory = ENVIRON["OUTPUT_DIRECTORY"]
        define_slot(1, "bin lay place set")
        define_slot(2, "blue green red white")
        define_slot(3, "at by in with")
        define_slot(4, "a b c d e f g h i j k l m n o p q r s t u v x y z")
        define_slot(5, "zero")
        define_slot(6, "again now please soon")
        split("one two three four five six seven eight nine", digits, " ")
        for (i = 1; i <= 9; i++) word_by_code[5, i] = digits[i]
    }
    $NF ~ /^[blps][bgrw][abiw][a-vx-z][1-9z][anps]\.[^.]*$/ {
        print > (output_directory (++video_count % 5 ? "/train.scp" : "/test.scp"))
        line = sentence_id = substr($NF, 1, 6)
        for (i = 1; i <= 6; i++) line = line " " word_by_code[i, substr(sentence_id, i, 1)]
        if (!occurrences[sentence_id]++) print line > (output_directory "/words.txt")
    }
    END {
        if (video_count < 5) {
            print "error: the corpus has fewer than 5 GRID videos, such as s1/bbaf2n.mpg" > "/dev/stderr"
            exit 1
        }
    }'
