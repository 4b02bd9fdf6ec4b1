#!/usr/bin/env bash
# Trains and decodes Kaldi's GMM recipe up to SAT on one core, as the peer of many_speakers.py.
# Usage: kaldi.sh WSJ_RECIPE CORPUS ARPA LEAF_COUNT GAUSSIAN_COUNT OUT
# WSJ_RECIPE is Kaldi's egs/wsj/s5, and its programs must be on PATH. CORPUS is as for
# many_speakers.py, with WAV files at 16 kHz, and ARPA is the lm.arpa of our model of it.
set -euo pipefail
export LC_ALL=C OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
recipe=$(realpath "$1") corpus=$(realpath "$2") arpa=$(realpath "$3")
leaf_count=$4 gaussian_count=$5
mkdir "$6" && cd "$6"
ln -s "$recipe/steps" "$recipe/utils" .
mkdir -p conf data/dict
echo --use-energy=false > conf/mfcc.conf
echo 'export PATH=$PWD/utils:$PWD/utils/parallel:$PATH' > path.sh
. ./path.sh

prepare_subset() {
    mkdir "data/$1"
    # Kaldi's IDs start with their speaker, and contain no slash.
    awk -v corpus="$corpus" -v out="data/$1" '
        function get_stem(path) { sub(/.*\//, "", path); sub(/\.[^.]*$/, "", path); return path }
        FILENAME ~ /\/speakers$/ { speakers[get_stem($1)] = $2; next }
        FILENAME ~ /\/text$/ { stem = get_stem($1); $1 = ""; texts[stem] = $0; next }
        {
            stem = get_stem($0); id = speakers[stem] "-" stem
            print id, corpus "/" $0 | "sort > " out "/wav.scp"
            print id texts[stem] | "sort > " out "/text"
            print id, speakers[stem] | "sort > " out "/utt2spk"
        }' "$corpus/speakers" "$corpus/text" "$corpus/$1.scp"
    utt2spk_to_spk2utt.pl "data/$1/utt2spk" > "data/$1/spk2utt"
    steps/make_mfcc.sh --nj 1 "data/$1"
    steps/compute_cmvn_stats.sh "data/$1"
}

train_models() {
    { echo "<unk> SIL" && cat "$corpus/dict"; } | awk '{ $1 = $1 } 1' | sort -u > data/dict/lexicon.txt
    echo SIL | tee data/dict/silence_phones.txt > data/dict/optional_silence.txt
    cut -d " " -f 2- data/dict/lexicon.txt | tr " " "\n" | sort -u | grep -vx SIL \
        > data/dict/nonsilence_phones.txt
    utils/prepare_lang.sh data/dict "<unk>" data/temporary data/lang
    prepare_subset train
    local inputs=(data/train data/lang) sizes=("$leaf_count" "$gaussian_count")
    steps/train_mono.sh --nj 1 "${inputs[@]}" mono
    steps/align_si.sh --nj 1 "${inputs[@]}" mono mono_ali
    steps/train_deltas.sh "${sizes[@]}" "${inputs[@]}" mono_ali deltas
    steps/align_si.sh --nj 1 "${inputs[@]}" deltas deltas_ali
    steps/train_lda_mllt.sh "${sizes[@]}" "${inputs[@]}" deltas_ali lda
    steps/align_si.sh --nj 1 "${inputs[@]}" lda lda_ali
    steps/train_sat.sh "${sizes[@]}" "${inputs[@]}" lda_ali sat
}

decode_test_set() {
    prepare_subset test
    cp -r data/lang data/lang_test
    arpa2fst --disambig-symbol="#0" --read-symbol-table=data/lang/words.txt "$arpa" \
        data/lang_test/G.fst
    utils/mkgraph.sh data/lang_test sat sat/graph
    steps/decode_fmllr.sh --nj 1 --skip-scoring true sat/graph data/test sat/decode
}

TIMEFORMAT="Training: %0U + %0S CPU seconds"
time train_models > train.log 2>&1
TIMEFORMAT="Decoding: %0U + %0S CPU seconds"
time decode_test_set > decode.log 2>&1
steps/score_kaldi.sh --stats false --max-lmwt 25 data/test sat/graph sat/decode > score.log 2>&1
cat sat/decode/scoring_kaldi/best_wer
