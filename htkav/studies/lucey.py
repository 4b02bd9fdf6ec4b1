"""Lucey's protocol, on the feature directories that `recipes/lucey/run.sh` writes."""

import logging
from functools import partial
from pathlib import Path

from htkav import HtkavError, Runtime
from htkav.formats.script import write_script
from htkav.media.recordings import VIDEO_SUFFIXES
from htkav.report.sections import (
    Section,
    create_chart,
    create_table,
    get_section_name,
    write_sections,
)
from htkav.studies.isolated import ClassificationTask, Target, read_items
from htkav.studies.lucey_features import Dataset, TakeSplit, compare_features
from htkav.studies.lucey_fusion import FusionExperiment
from htkav.studies.lucey_sections import create_fusion_sections
from htkav.studies.steps import open_results_directory
from htkav.utils.fingerprints import compute_fingerprint, get_file_signature

_logger = logging.getLogger(__name__)

_EXPERIMENT_NAMES = {Target.WORD: "2-word", Target.SPEAKER: "3-speaker"}


def _is_video(path: Path) -> bool:
    """Return whether `path` is a video file or a directory of images."""
    return path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES


def write_recording_lists(
    table_path: Path, output_directory: Path, takes: TakeSplit, runtime: Runtime
) -> None:
    """Write `all.scp`, `test.scp` and, if any recording has video, `video.scp`.

    Args:
        table_path: The corpus, in the format of `read_items`.
        output_directory: The recipe's directory.
        takes: The takes to list.
        runtime: Says whether edited files may be replaced.
    """
    items = [item for item in read_items(table_path) if item.take in (*takes.train, *takes.test)]
    subsets = {
        "all.scp": items,
        "test.scp": [item for item in items if item.take in takes.test],
        "video.scp": [item for item in items if _is_video(item.file)],
    }
    if not subsets["test.scp"]:
        raise HtkavError(f"{table_path}: has none of the takes {', '.join(takes.test)}")
    with open_results_directory(output_directory, runtime.create_guard([table_path])) as directory:
        for name, subset in subsets.items():
            if subset:
                paths = dict.fromkeys(str(item.file) for item in subset)
                directory.write(name, partial(write_script, rows=paths))
            else:
                directory.remove_stale([name])


def _create_corpus_sections(dataset: Dataset, runtime: Runtime) -> list[Section]:
    """Return the table of corpus statistics, and Figure 8.9."""
    statistics = {
        "words": len({item.word for item in dataset.items}),
        "speakers": len({item.speaker for item in dataset.items}),
        "training items": len(dataset.train_indices),
        "test items": len(dataset.test_indices),
        "engine": str(runtime.engine.htk_directory or "builtin"),
    }
    variances = {
        condition: dataset.compute_audio_variance(condition, dataset.test_indices)
        for condition in dataset.audio
    }
    return [
        create_table("The corpus", list(statistics), [list(statistics.values())]),
        create_chart("Figure 8.9: cepstral shrinkage", {"MFCC": variances}, ("snr", "variance")),
    ]


def run_lucey_study(
    table_path: Path, output_directory: Path, takes: TakeSplit, runtime: Runtime
) -> None:
    """Write the report sections of word and of speaker recognition, unless they are up to date.

    A task with only one class is skipped.

    Args:
        table_path: The corpus, in the format of `read_items`.
        output_directory: The recipe's directory, whose `features` is as `Dataset` describes.
        takes: The training and the test takes.
        runtime: Runs the HTK tools.
    """
    items = read_items(table_path)
    feature_root = output_directory / "features"
    feature_signature = get_file_signature(feature_root, excluded_names=["cache"])
    fingerprint = compute_fingerprint(items, takes, feature_signature, runtime.get_signature())
    guard = runtime.create_guard([table_path])
    with runtime.activate(), open_results_directory(output_directory, guard) as directory:
        dataset = Dataset(items, feature_root, takes)
        write_sections(directory, "1-corpus", _create_corpus_sections(dataset, runtime))
        for target, experiment_name in _EXPERIMENT_NAMES.items():
            section_name = get_section_name(experiment_name)
            if directory.is_current(section_name, fingerprint):
                continue
            directory.check([section_name])
            directory.remove(section_name)
            task = ClassificationTask(target, items, runtime)
            if len(task.classes) > 1:
                _logger.info("Recognising %ss", target)
                sections = [compare_features(task, dataset)]
                sections += create_fusion_sections(FusionExperiment(task, dataset))
                write_sections(directory, experiment_name, sections, fingerprint)
