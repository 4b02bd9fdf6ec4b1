#!/bin/sh
# Prints list.csv for a corpus that has none. Usage: prepare.sh CORPUS.
# The corpus is the Free Spoken Digit Dataset, or GRID. For GRID, it lists the digits of speakers
# with at least 100 sentences, and assigns each digit's occurrences round-robin to takes 1 to 4.
set -eu
find -L "$1" -type f \( -name '[0-9]_*_*.wav' -o -name '*.align' \) | LC_ALL=C sort | awk -F/ '
function quote_field(text) { gsub(/"/, "\"\"", text); return "\"" text "\"" }
BEGIN { print "file,word,speaker,take,start,end" }
/\.wav$/ {
    split($NF, name_parts, /[_.]/)
    print quote_field($0) "," name_parts[1] "," name_parts[2] "," name_parts[3] ",,"
    has_rows = 1
}
/\.align$/ {
    stem = substr($0, 1, length($0) - 5)
    video = stem "mp4"
    if ((getline line < video) < 0) video = stem "mpg"; else close(video)
    while ((getline line < $0) > 0) {
        sub(/\r$/, "", line)
        split(line, fields, " ")
        word = fields[3]
        if (word !~ /^(zero|one|two|three|four|five|six|seven|eight|nine)$/) continue
        speaker = $(NF - 1)
        take = occurrences[speaker, word]++ % 4 + 1
        row = quote_field(video) "," word "," speaker "," take "," fields[1] / 25000 "," fields[2] / 25000
        rows[speaker] = rows[speaker] row "\n"
        row_count[speaker]++
    }
    close($0)
}
END {
    for (speaker in row_count) if (row_count[speaker] >= 100) {
        printf "%s", rows[speaker]
        has_rows = 1
    }
    if (!has_rows) {
        print "error: the corpus requires a list.csv with the columns file,word,speaker,take" > "/dev/stderr"
        exit 1
    }
}'
