"""HERest -u a: estimating a linear transform for each speaker."""

from collections import defaultdict

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.models import MacroKey
from htkav.formats.transforms import BaseClasses, RegressionTree, write_definitions
from htkav.hmm.adaptation.mllr import TransformConfig, TransformEstimator
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.paths import derive_path
from htkav.tools.common.transform_files import TransformFiles
from htkav.tools.herest.data import ForwardBackwardPass


def _parse_transform_config(invocation: ToolInvocation, files: TransformFiles) -> TransformConfig:
    config = invocation.config.get_view("HADAPT")
    transform_kind = config.get_string("TRANSKIND", "MLLRMEAN")
    adaptation_kind = config.get_string("ADAPTKIND", "BASE")
    if transform_kind not in ("MLLRMEAN", "CMLLR"):
        message = f"TRANSKIND = {transform_kind} is not supported: expected MLLRMEAN or CMLLR"
        raise HtkavError(message, 7499)
    if adaptation_kind not in ("BASE", "TREE"):
        message = f"ADAPTKIND = {adaptation_kind} is not supported: expected BASE or TREE"
        raise HtkavError(message, 7499)
    tree = None
    if adaptation_kind == "TREE":
        tree = files.find_macro("r", config.get_string("REGTREE"), RegressionTree)
    block_setting = config.get_string("BLOCKSIZE")
    block_sizes = block_setting.split()[2:]
    is_valid = block_sizes and all(size.isdecimal() and int(size) for size in block_sizes)
    if config.find("BLOCKSIZE") and not is_valid:
        message = f'BLOCKSIZE is "{block_setting}", but must have the form "IntVec 3 13 13 13"'
        raise HtkavError(message, 5072)
    return TransformConfig(
        transform_kind,
        tree.base if tree else config.get_string("BASECLASS", "global"),
        tree,
        config.get_boolean("USEBIAS", True),
        tuple(map(int, block_sizes)),
        config.get_float("SPLITTHRESH", 1000),
        config.get_integer("MAXXFORMITER", 10),
        config.get_boolean("MLLRDIAGCOV") and transform_kind == "MLLRMEAN",
    )


def estimate_transforms(invocation: ToolInvocation, data_pass: ForwardBackwardPass) -> None:
    """Estimate and write each speaker's transform. A speaker's files need not be consecutive."""
    files = data_pass.transform_files
    transform_config = _parse_transform_config(invocation, files)
    keep_distinct = invocation.config.get_view("HADAPT").get_boolean("KEEPXFORMDISTINCT", True)
    output_directory = invocation.get_string("K")
    max_utterance_count = invocation.get_integer("l") or None
    class_indices = files.get_class_indices(transform_config.base)
    class_count = len(files.find_macro("b", transform_config.base, BaseClasses).members)
    utterances_by_transform = defaultdict(list)
    for utterance in data_pass.list_utterances():
        name = files.get_transform_name(utterance.alignment_file.logical, "K")
        utterances_by_transform[name].append(utterance)
    transforms: dict[MacroKey, object] = {}
    log_likelihood = 0.0
    frame_count = 0
    for name, utterances in utterances_by_transform.items():
        parent, *other_parents = {utterance.parent_transform for utterance in utterances}
        if other_parents:
            raise HtkavError(f"{name}: its files have different parent transforms", 7035)
        estimator = TransformEstimator(
            files.get_adapted_models(parent), class_indices, class_count, transform_config
        )
        for batch in data_pass.map_batches(lambda batch: batch, utterances[:max_utterance_count]):
            estimator.add(batch.posteriors, batch.frames)
            log_likelihood += batch.statistics.log_likelihood
            frame_count += batch.statistics.frame_count
        with prefix_errors(name):
            transforms["a", name] = transform = estimator.estimate_transform(parent)
        if not transform.affine_maps:
            invocation.write_warning(
                f"{name} is an identity transform: its occupancy is below SPLITTHRESH"
            )
        if keep_distinct:
            write_definitions(derive_path(name, output_directory), {("a", name): transform})
    if not keep_distinct:
        path = derive_path(invocation.get_string("z", "TMF"), output_directory)
        write_definitions(path, transforms)
    average = log_likelihood / max(frame_count, 1)
    invocation.write_trace(
        f"Reestimation complete - average log prob per frame = {average:e} ({frame_count} frames)"
    )
