"""HERest: one pass of embedded Baum-Welch training."""

from dataclasses import replace

from htkav.errors import HtkavError
from htkav.formats.models import MIN_WEIGHT
from htkav.formats.occupancies import Occupancy, write_occupancies
from htkav.hmm.editing.reshaping import floor_at_percentile
from htkav.hmm.packed import PackedModels
from htkav.hmm.training.accumulate import Statistics
from htkav.hmm.training.accumulator_file import read_accumulators, write_accumulators, write_doubles
from htkav.hmm.training.update import UpdateConfig, update_models
from htkav.tools.common.data_files import DataReader
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.paths import derive_path
from htkav.tools.common.training import UPDATE_OPTIONS, parse_update_config
from htkav.tools.common.transform_files import TRANSFORM_OPTIONS
from htkav.tools.common.usage import Usage
from htkav.tools.herest.data import AlignedBatch, ForwardBackwardPass
from htkav.tools.herest.transforms import estimate_transforms

USAGE = Usage(
    "HERest hmmList dataFiles...",
    2300,
    """
    -a          Align with each speaker's input transform
    -c f        Ignore a component's posterior if its log is below -f (10)
    -d s        Search for model files in the directory s
    -l i        Estimate a speaker's transform from the first i files
    -m i        Update only the models with at least i examples (3)
    -o s        Extension of the saved model files
    -p i        Write the accumulators to HERi.acc or, with 0, merge such files and update
    -r          Single-pass retraining on file pairs: align the first (HPARM1), train on the second
    -s s        Write the occupancy of each state to the file s
    -t f [f f]  Beam width, and its increment and limit for retries after a failure
    -x s        Extension of the input model files
    -z s        File for all transforms, if KEEPXFORMDISTINCT is F (TMF)
    -E s [s]    Directory and extension of the parent transforms
    -K s [s]    Directory and extension of the output transforms
    """
    + TRANSFORM_OPTIONS
    + UPDATE_OPTIONS
    + """
    -u s        Update t(ransitions), m(eans), v(ariances), w(eights); p: by MAP; a: transforms
    """,
    standard_flags="BFGHILMX",
)


def _accumulate_batch(batch: AlignedBatch) -> Statistics:
    batch.posteriors.add_to(batch.statistics, batch.parent_models, batch.frames)
    return batch.statistics


def _accumulate_statistics(data_pass: ForwardBackwardPass, packed: PackedModels) -> Statistics:
    utterances = data_pass.list_utterances()
    total = Statistics.create_empty(packed)
    for parent in filter(None, {utterance.parent_transform for utterance in utterances}):
        chain = data_pass.transform_files.load_transform_chain(parent)
        if any(transform.kind != "CMLLR" for transform in chain):
            raise HtkavError(f"{parent}: training requires parent transforms of kind CMLLR", 7035)
    for statistics in data_pass.map_batches(_accumulate_batch, utterances):
        total.add(statistics)
    return total


def _create_update_config(invocation: ToolInvocation) -> UpdateConfig:
    update_config = parse_update_config(
        invocation, min_examples=invocation.get_integer("m", 3), extra_flags="p"
    )
    if "p" not in invocation.get_string("u"):
        return update_config
    if update_config.transitions:
        raise invocation.usage.create_error("-u p (MAP) cannot update transitions")
    config = invocation.config.get_view("HMAP")
    return replace(
        update_config,
        prior_frames=config.get_float("MAPTAU", 20),
        min_examples=config.get_integer("MINEGS", 3),
        min_variance=config.get_float("MINVAR"),
        min_weight=config.get_float("MIXWEIGHTFLOOR") * MIN_WEIGHT,
    )


def _write_state_occupancies(path: str, packed: PackedModels, statistics: Statistics) -> None:
    occupancies = statistics.compute_state_occupancy(packed).tolist()
    rows = {}
    for hmm, example_count in zip(packed.hmms, statistics.example_counts.tolist(), strict=True):
        rows[hmm.name] = Occupancy(
            int(example_count), [occupancies[packed.state_index[state]] for state in hmm.states]
        )
    write_occupancies(path, rows)


def run_command(invocation: ToolInvocation) -> None:
    """Accumulate statistics or merge accumulator files, then update the models or dump them."""
    model_files = ModelFiles(invocation)
    partition_number = invocation.get_integer("p", -1)
    packed = PackedModels(model_files.load_hmm_list(invocation.arguments[0]))
    data_pass = ForwardBackwardPass(invocation, packed)
    if invocation.get_string("u") == "a":
        if invocation.has_option("p"):
            raise invocation.usage.create_error("-u a cannot be combined with -p")
        estimate_transforms(invocation, data_pass)
        return
    update_config = _create_update_config(invocation)
    is_merging = partition_number == 0
    if is_merging:
        statistics = Statistics.create_empty(packed)
        for path in invocation.arguments[1:]:
            statistics.add(read_accumulators(path, packed, update_config))
    else:
        statistics = _accumulate_statistics(data_pass, packed)
    if partition_number > 0:
        path = derive_path(f"HER{partition_number}.acc", invocation.get_string("M"))
        if invocation.config.get_boolean("DOUBLEACCS"):
            write_doubles(path, statistics)
        else:
            write_accumulators(path, packed, statistics, update_config)
        return
    if not statistics.frame_count:
        raise HtkavError("no utterance has a path through its models, so nothing is trained", 7324)
    if invocation.has_option("s"):
        _write_state_occupancies(invocation.get_string("s"), packed, statistics)
    for hmm in update_models(packed, statistics, update_config):
        index = packed.hmm_index[hmm]
        example_count = int(statistics.example_counts[index])
        invocation.write_htk_warning(
            2331, f"UpdateModels: {hmm.name}[{index + 1}] copied: only {example_count} egs\n"
        )
    if (percentile := invocation.config.get_float("VARFLOORPERCENTILE")) > 0:
        floor_at_percentile(packed.models, percentile)
    if invocation.has_option("r"):
        if is_merging:
            target_kind = DataReader(invocation, "HPARM2").target_kind
            packed.models.kind = target_kind.remove_qualifiers("CK")
        else:
            packed.models.kind = data_pass.read_retraining_kind()
    model_files.save_model_set()
    average = statistics.log_likelihood / statistics.frame_count
    invocation.write_trace(f"Reestimation complete - average log prob per frame = {average:e}")
    invocation.write_trace(f"     - total frames seen          = {statistics.frame_count:e}")
