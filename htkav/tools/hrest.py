"""HRest: Baum-Welch re-estimation of one model from isolated segments."""

from htkav.hmm.training.isolated import reestimate_model
from htkav.tools.common.data_files import read_segments
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.training import UPDATE_OPTIONS, check_segment_count, parse_update_config
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HRest hmm trainFiles...",
    2200,
    """
    -c f        Tied-mixture pruning threshold; ignored
    -e f        Stop when the log likelihood changes by less than f (1e-4)
    -i i        Maximum number of iterations (20)
    -l s        Use only the segments labelled s
    -m i        Minimum number of segments (3)
    -t          Keep the segments that have fewer frames than the model has states
    """
    + UPDATE_OPTIONS,
    standard_flags="BFGHILMX",
)


def run_command(invocation: ToolInvocation) -> None:
    """Re-estimate a model from its training segments, and save it."""
    hmm_path, *data_paths = invocation.arguments
    model_files = ModelFiles(invocation)
    models = model_files.load_single_hmm(hmm_path)
    update_config = parse_update_config(invocation)
    min_frame_count = 1 if invocation.has_option("t") else len(models.get_hmms()[0].states)
    all_segments = list(read_segments(invocation, data_paths, models))
    segments = [frames for frames in all_segments if len(frames) >= min_frame_count]
    check_segment_count(invocation, len(segments), 2221)
    max_iterations = invocation.get_integer("i", 20)
    results = reestimate_model(
        models,
        segments,
        update_config,
        viterbi=False,
        iterations=max_iterations,
        tolerance=invocation.get_float("e", 1e-4),
    )
    previous_score = None
    used_count = len(segments)
    for iteration, (score, used_count, converged) in enumerate(results, 1):
        change = "" if previous_score is None else f"  change = {score - previous_score:10.5f}"
        invocation.write_trace(
            f"Ave LogProb at iter {iteration} = {score:10.5f} using {used_count} examples{change}"
        )
        if converged or iteration == max_iterations:
            status = "converged" if converged else "aborted"
            invocation.write_trace(f"Estimation {status} at iteration {iteration}")
        previous_score = score
    if skipped_count := len(all_segments) - used_count:
        invocation.write_warning(f"skipped {skipped_count} segments too short for the model")
    model_files.save_files()
