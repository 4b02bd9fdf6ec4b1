#!/bin/sh
# Many speakers: word error rates on AN4's unseen speakers, from monophones to adaptive triphones.
# Usage: run.sh CORPUS OUT. A rerun resumes after the last completed step.
# HTKAV_ENGINE=htk selects real HTK, and QUICK=1 only the last system.
# docs/recipes.md describes the protocol.
. "$(dirname "$0")/../common.sh"

labels=$output_directory/words.txt
speakers=$output_directory/speakers.txt
begin_step train.scp
sh "$recipe_directory/prepare.sh" "$corpus_directory" "$staging_directory"
commit_step train.scp

for subset in train test; do
    htkav features "$output_directory/$subset.scp" -o "$output_directory/features/$subset"
done

# run_system NAME SPEAKERS [OPTION...]
# Trains with the options, and scores the test set. SPEAKERS is a file, or empty.
run_system() {
    system=$1
    speaker_file=$2
    shift 2
    htkav train "$output_directory/features/train" --labels "$labels" \
        --dict "$corpus_directory/etc/an4.dic" ${speaker_file:+--speakers "$speaker_file"} \
        -o "$output_directory/models/$system" "$@"
    evaluate_model "$output_directory/models/$system" "$output_directory/features/test" \
        "system=$system" condition=Stages ${speaker_file:+--speakers "$speaker_file"}
}

if [ -z "${QUICK:-}" ]; then
    run_system 1-monophones ""
    run_system 2-triphones "" --units triphone
    run_system 3-lda-mllt "$speakers" --units triphone --no-speaker-adaptive
fi
run_system 4-speaker-adaptive "$speakers" --units triphone
htkav report "$output_directory" --title "Word error rate on AN4"
