#!/bin/sh
# Lucey's chapters 7 to 9 on isolated words: features, fusion levels, combination rules and weights.
# Usage: run.sh CORPUS OUT. A rerun resumes after the last completed step.
# docs/recipes.md describes the protocol.
. "$(dirname "$0")/../common.sh"

default_train_takes=1,2,3
default_test_takes=4
utterance_table=$corpus_directory/list.csv
if [ ! -f "$utterance_table" ]; then
    utterance_table=$output_directory/list.csv
    begin_step list.csv
    sh "$recipe_directory/prepare.sh" "$corpus_directory" >"$staging_directory/list.csv"
    commit_step list.csv
    if [ -f "$corpus_directory/0_jackson_0.wav" ]; then # The Free Spoken Digit Dataset.
        default_train_takes=5,6,7
        default_test_takes=0,1,2,3,4
    fi
fi
take_options="--train ${TRAIN_TAKES:-$default_train_takes} --test ${TEST_TAKES:-$default_test_takes}"
feature_root=$output_directory/features

htkav study lucey "$utterance_table" "$output_directory" $take_options --lists
htkav features "$output_directory/all.scp" --audio MFCC_0 --visual none -o "$feature_root/clean"
for snr in 40 30 20 10 0 -10; do
    htkav features "$output_directory/test.scp" --like "$feature_root/clean" --snr $snr \
        -o "$feature_root/${snr}dB"
done
if [ -f "$output_directory/video.scp" ]; then
    htkav features "$output_directory/video.scp" --audio none --visual pixels --crop 64x56@0.62 \
        -C "$recipe_directory/video.conf" -o "$feature_root/video"
fi
htkav study lucey "$utterance_table" "$output_directory" $take_options
htkav study combination "$output_directory"
htkav report "$output_directory" --title "Lucey's protocol on $(basename "$corpus_directory")"
