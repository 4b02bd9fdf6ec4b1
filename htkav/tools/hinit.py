"""HInit: initialising one model by uniform segmentation and Viterbi training."""

from dataclasses import replace

from htkav.hmm.training.isolated import reestimate_model, segment_uniformly
from htkav.tools.common.data_files import read_segments
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.training import UPDATE_OPTIONS, check_segment_count, parse_update_config
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HInit hmm trainFiles...",
    2100,
    """
    -e f        Stop when the log likelihood changes by less than f (1e-4)
    -i i        Maximum number of iterations (20)
    -l s        Use only the segments labelled s
    -m i        Minimum number of segments (3)
    -n          Skip uniform segmentation, and start from the model's parameters
    -o s        Name the new model s
    """
    + UPDATE_OPTIONS,
    standard_flags="BFGHILMX",
)


def run_command(invocation: ToolInvocation) -> None:
    """Initialise a model from its training segments, and save it."""
    hmm_path, *data_paths = invocation.arguments
    model_files = ModelFiles(invocation)
    models = model_files.load_single_hmm(hmm_path)
    update_config = parse_update_config(invocation, default_min_variance=0.01)
    state_count = len(models.get_hmms()[0].states)
    all_segments = list(read_segments(invocation, data_paths, models))
    segments = [frames for frames in all_segments if len(frames) >= state_count]
    if skipped_count := len(all_segments) - len(segments):
        invocation.write_warning(
            f"skipped {skipped_count} segments with fewer frames than the {state_count} states"
        )
    check_segment_count(invocation, len(segments), 2121)
    invocation.write_trace(f"{len(segments)} Observation Sequences Loaded")
    if not invocation.has_option("n"):
        segment_uniformly(models, segments, replace(update_config, transitions=False))
    max_iterations = invocation.get_integer("i", 20)
    results = reestimate_model(
        models,
        segments,
        update_config,
        viterbi=True,
        iterations=max_iterations,
        tolerance=invocation.get_float("e", 1e-4),
    )
    previous_score = None
    for iteration, (score, _, converged) in enumerate(results, 1):
        change = "" if previous_score is None else f"  Change = {score - previous_score:11.5f}"
        invocation.write_trace(f"Iteration {iteration}: Average LogP = {score:11.5f}{change}")
        if converged or iteration == max_iterations:
            status = "converged" if converged else "aborted"
            invocation.write_trace(f"Estimation {status} at iteration {iteration + 1}")
        previous_score = score
    if invocation.has_option("o"):
        model_files.rename_hmm(invocation.get_string("o"))
    model_files.save_files()
