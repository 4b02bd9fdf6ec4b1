#!/bin/sh
# Ahmad's chapters 4 and 6 on continuous speech: frequency bands, motion features and noise.
# Usage: run.sh CORPUS OUT. A rerun resumes after the last completed step.
# QUICK=1 runs one case of each comparison. NOISES lists other noises, such as NOISEX files.
# BAND (1 to 4) is the frequency band that represents each feature kind in the later comparisons.
# docs/recipes.md describes the protocol.
. "$(dirname "$0")/../common.sh"

begin_step train.scp
sh "$recipe_directory/prepare.sh" "$corpus_directory" "$staging_directory"
commit_step train.scp

labels=$output_directory/words.txt
feature_root=$output_directory/features
model_root=$output_directory/models
training_options="--noisy-copies 0 --mixtures 4 --quiet"
decoding_options="--penalty -50"
selected_band=${BAND:-1}
if [ -n "${QUICK:-}" ]; then
    bands_of_four=$selected_band
    bands_of_eight=
    snrs=0
    block_sizes=8
    reductions=lda
    weights="0.0 0.5 1.0"
    noises=babble
else
    bands_of_four="1 2 3 4"
    bands_of_eight="1 2 3 4 5 6 7 8"
    snrs="30 20 10 0 -10"
    block_sizes="4 8 16"
    reductions="lda pca"
    weights="0.0 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9 1.0"
    noises=${NOISES:-white pink babble}
fi

# train_system KIND REDUCTION [MODALITY [FUSION]]
# Trains a model unless it is up to date, and sets model_name.
train_system() {
    model_name=$(echo "$@" | tr ' /:' ___)
    begin_step "models/$model_name/model.json" "$model_root/triphone" "$feature_root/train" \
        "$labels" $training_options || return 0
    echo "Training $model_name" >&2
    fusion_options=
    if [ "${3:-}" = av ]; then fusion_options="--fusion ${4:-concat}"; fi
    htkav features "$feature_root/train" --audio MFCC_0_D_A --visual "$1" --quiet \
        -o "$staging_directory/features"
    htkav train "$staging_directory/features" --labels "$labels" --guide "$model_root/triphone" \
        --reduce "$2" --splice 0 --dimensions 30 --deltas 2 --modality "${3:-visual}" \
        $fusion_options $training_options -o "$staging_directory/models/$model_name"
    rm -rf "$staging_directory/features" "$staging_directory/models/$model_name/work"
    commit_step "models/$model_name/model.json"
}

# extract_test_features NAME [OPTION...]
# Writes the test features of the model $model_name, and sets test_features to their directory.
extract_test_features() {
    test_features=$feature_root/tests/$model_name/$(echo "$1" | tr -c '[:alnum:]@\n-' _)
    shift
    htkav features "$feature_root/test" --like "$model_root/$model_name" "$@" --quiet \
        -o "$test_features"
}

# evaluate_system SYSTEM [KEY=VALUE...] [OPTION...]
# Scores the model $model_name on $test_features, as SYSTEM in the report's $section.
evaluate_system() {
    system=$1
    shift
    evaluate_model "$model_root/$model_name" "$test_features" "condition=$section" \
        "system=$system" "$@" $decoding_options
}

# evaluate_visual_system KIND REDUCTION SYSTEM [STEP]
# Trains a visual model, and evaluates it on the clean test set.
evaluate_visual_system() {
    train_system "$1" "$2"
    extract_test_features clean
    evaluate_system "$3" "step=${4:-}"
}

# evaluate_in_noise NOISE SYSTEM [OPTION...]
# Evaluates the model $model_name on clean audio, and in NOISE at each of $snrs.
evaluate_in_noise() {
    noise_name=$1
    series_name=$2
    shift 2
    extract_test_features clean
    evaluate_system "$series_name" step=clean "$@"
    for snr in $snrs; do
        extract_test_features "$noise_name@$snr" --noise "$noise_name" --snr "$snr"
        evaluate_system "$series_name" "noise=$(basename "$noise_name" .wav)" "snr=$snr" "$@"
    done
}

# Each video is decoded once. All later features are computed from the cached mouth crops.
for subset in train test; do
    htkav features "$output_directory/$subset.scp" --audio MFCC_0_D_A --mouth fixed --crop 96x72 \
        --visual dct:1 -o "$feature_root/$subset"
done
for units in phone triphone; do
    # The thesis's triphones have no contexts across words.
    if [ $units = triphone ]; then unit_option=word-internal; else unit_option=$units; fi
    htkav train "$feature_root/train" --labels "$labels" --dict "$output_directory/dict" \
        --grammar "$output_directory/grammar" --modality audio --units $unit_option \
        $training_options -o "$model_root/$units"
    evaluate_model "$model_root/$units" "$feature_root/test" condition=Audio_by_unit \
        system=$units $decoding_options
done

section=Figures_4.12_to_4.14_four_bands
evaluate_visual_system resized lda DCT resized
evaluate_visual_system resized-dwt lda DWT resized
for band in $bands_of_four; do
    evaluate_visual_system dct:$band/4 lda DCT R$band
    evaluate_visual_system energy:$band/4 lda "DCT, 100 strongest" R$band
    evaluate_visual_system dwt:$band/4 lda DWT R$band
done

section=Figures_6.7_6.8_and_6.10_motion_bands
for band in $bands_of_four; do
    for reduction in $reductions; do
        evaluate_visual_system flow-y:$band/4 $reduction "vertical flow, $reduction" R$band
        evaluate_visual_system diff:$band/4 $reduction "difference, $reduction" R$band
    done
    evaluate_visual_system flow-x:$band/4 lda "horizontal flow, lda" R$band
done

section=Figures_4.16_to_4.18_eight_bands
for band in $bands_of_eight; do
    for kind in dwt dct; do
        for reduction in pca lda; do
            evaluate_visual_system $kind:$band/8 $reduction "$kind, $reduction" R$band
        done
    done
    # model_name is that of the last iteration: dct with lda.
    extract_test_features dim --spoil dim
    evaluate_system "dct, lda" "degradation=in half the light" step=R$band
done

section=Table_6.1_and_Figure_6.5_block_matching
for reduction in $reductions; do
    evaluate_visual_system blocks8-x $reduction "horizontal, $reduction" 8
    for block_size in $block_sizes; do
        evaluate_visual_system blocks$block_size-y $reduction "vertical, $reduction" $block_size
    done
done

motion_kinds="diff:$selected_band/4 blocks8-y flow-y:$selected_band/4"
fused_motion_kinds=$motion_kinds
if [ -n "${QUICK:-}" ]; then fused_motion_kinds=${motion_kinds%% *}; fi
section=Figure_6.11_motion_against_appearance
for kind in dct:$selected_band/4 $motion_kinds; do
    evaluate_visual_system $kind lda "${kind%:*}"
done

section=Figures_4.19_and_6.12_speech_noise
model_name=triphone
evaluate_in_noise speech audio
for reduction in $reductions; do
    for kind in dct dwt; do
        train_system $kind:$selected_band/4 $reduction av
        evaluate_in_noise speech "audio and $kind, $reduction"
    done
done
for kind in $fused_motion_kinds; do
    train_system $kind lda av
    evaluate_in_noise speech "audio and ${kind%:*}"
done

section=Figure_4.20_stream_weights
train_system dct:$selected_band/4 lda av streams
for weight in $weights; do
    evaluate_in_noise speech $weight --weight $weight
done

for noise in $noises; do
    section=Table_6.2_$(basename "$noise" .wav)_noise
    model_name=triphone
    evaluate_in_noise "$noise" audio
    for kind in $fused_motion_kinds; do
        train_system $kind lda av
        evaluate_in_noise "$noise" "audio and ${kind%:*}"
    done
done
htkav report "$output_directory" --title "Ahmad's protocol on $(basename "$corpus_directory")"
