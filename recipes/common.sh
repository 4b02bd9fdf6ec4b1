# Sourced by every run.sh. Sets recipe_directory, corpus_directory and output_directory.
set -eu
if [ $# -ne 2 ] || [ ! -d "$1" ]; then
    echo "usage: $0 CORPUS OUT, where CORPUS is a directory" >&2
    exit 2
fi
recipe_directory=$(CDPATH= cd -- "$(dirname "$0")" && pwd)
corpus_directory=$(CDPATH= cd -- "$1" && pwd)
mkdir -p -- "$2"
output_directory=$(CDPATH= cd -- "$2" && pwd)

# Wraps the htkav command. OVERWRITE=1 adds --overwrite to every command that writes.
# Exit status 3 is accepted: the utterances that failed are reported, and scored as errors.
htkav() {
    case ${OVERWRITE:+$1 $2} in
    "" | score* | "study begin") ;;
    *) set -- "$@" --overwrite ;;
    esac
    if [ -n "${HTKAV_PYTHON:-}" ]; then
        "$HTKAV_PYTHON" -P -m htkav "$@"
    else
        command htkav "$@"
    fi || [ $? -eq 3 ]
}

# begin_step FILE [INPUT...]
# Returns nonzero if $output_directory/FILE is up to date for these paths and options. Otherwise
# sets staging_directory to an empty directory for the step's outputs.
begin_step() {
    step_file=$1
    shift
    staging_directory=$(
        htkav study begin -- "$output_directory" "$step_file" ${1+"${HTKAV_ENGINE:-}" "$@"}
    ) || exit
    [ -n "$staging_directory" ]
}

# commit_step FILE
# Moves the files in $staging_directory into $output_directory.
commit_step() {
    htkav study commit "$output_directory" "$1"
}

# evaluate_model MODEL FEATURES KEY=VALUE... [OPTION...]
# Decodes FEATURES with the options and scores them against $labels, unless the score is up to date.
# Each KEY=VALUE is a tag of htkav score. The report reads the tags; the file name is derived from
# them only to be unique.
evaluate_model() {
    model=$1
    features=$2
    shift 2
    tag_system= tag_condition= tag_noise= tag_snr= tag_degradation= tag_step=
    while :; do
        case ${1:-} in
        system=*) tag_system=${1#*=} ;;
        condition=*) tag_condition=${1#*=} ;;
        noise=*) tag_noise=${1#*=} ;;
        snr=*) tag_snr=${1#*=} ;;
        degradation=*) tag_degradation=${1#*=} ;;
        step=*) tag_step=${1#*=} ;;
        *) break ;;
        esac
        shift
    done
    score_name=$tag_system${tag_degradation:+, $tag_degradation}${tag_step:+@$tag_step}
    if [ -n "$tag_condition" ]; then
        score_stem=scores/$tag_condition/$score_name${tag_snr:+@${tag_snr}dB}
    else
        score_stem=scores/${tag_snr}dB/$score_name
    fi
    begin_step "$score_stem.json" "$model" "$features" "$labels" "$@" || return 0
    hypotheses=$staging_directory/$score_stem.mlf
    htkav decode "$model" "$features" -o "$hypotheses" --quiet "$@"
    htkav score "$labels" "$hypotheses" --json --tag "system=$tag_system" \
        ${tag_condition:+--tag "condition=$tag_condition"} \
        ${tag_noise:+--tag "noise=$tag_noise"} \
        ${tag_snr:+--tag "snr=$tag_snr"} \
        ${tag_degradation:+--tag "degradation=$tag_degradation"} \
        ${tag_step:+--tag "step=$tag_step"} >"$staging_directory/$score_stem.json"
    commit_step "$score_stem.json"
}
