#!/bin/sh
# Audio, visual and audio-visual word error rates on GRID, in noise and with degraded video.
# Usage: run.sh CORPUS OUT. A rerun resumes after the last completed step.
# HTKAV_ENGINE=htk selects real HTK, and QUICK=1 a subset of the conditions.
# docs/recipes.md describes the protocol.
. "$(dirname "$0")/../common.sh"

train_list=$corpus_directory/train.scp
test_list=$corpus_directory/test.scp
labels=$corpus_directory
if [ ! -f "$train_list" ] || [ ! -f "$test_list" ]; then
    train_list=$output_directory/train.scp
    test_list=$output_directory/test.scp
    labels=$output_directory/words.txt
    begin_step train.scp
    sh "$recipe_directory/prepare.sh" "$corpus_directory" "$staging_directory"
    commit_step train.scp
fi

feature_root=$output_directory/features
model_root=$output_directory/models
if [ -n "${QUICK:-}" ]; then
    systems="audio visual av"
    white_snrs="10 -10"
    babble_snrs=0
    degradations=covered
else
    systems="audio visual av audio-in-noise"
    white_snrs="20 15 10 5 0 -5 -10"
    babble_snrs="20 10 0 -10"
    degradations="dark frozen covered"
fi

# train_system NAME [OPTION...]
train_system() {
    system=$1
    shift
    htkav train "$feature_root/train" --labels "$labels" --grammar "$recipe_directory/grammar" \
        -o "$model_root/$system" "$@"
}

# evaluate_systems FEATURES KEY=VALUE...
# Scores each of $systems on $feature_root/FEATURES, with these tags.
evaluate_systems() {
    test_features=$feature_root/$1
    shift
    for system in $systems; do
        evaluate_model "$model_root/$system" "$test_features" "system=$system" "$@"
    done
}

htkav features "$train_list" -o "$feature_root/train"
train_system audio --modality audio
train_system visual --modality visual --guide "$model_root/audio"
train_system av --guide "$model_root/audio"
if [ -z "${QUICK:-}" ]; then
    train_system audio-in-noise --modality audio --noisy-copies 5 --guide "$model_root/audio"
fi

htkav features "$test_list" --like "$feature_root/train" -o "$feature_root/clean"
evaluate_systems clean condition=clean
for snr in $white_snrs; do
    htkav features "$feature_root/clean" --noise white --snr $snr -o "$feature_root/${snr}dB"
    evaluate_systems ${snr}dB noise=white snr=$snr
done
for snr in $babble_snrs; do # No model is trained on babble noise.
    htkav features "$feature_root/clean" --noise babble --snr $snr -o "$feature_root/babble$snr"
    evaluate_systems babble$snr condition=Babble noise=babble snr=$snr
done
for degradation in $degradations; do
    htkav features "$feature_root/clean" --spoil $degradation -o "$feature_root/$degradation"
    evaluate_systems $degradation condition=Bad_video degradation=$degradation
done
htkav report "$output_directory" --title "Word error rate on GRID"
