"""HERest's pass over the data: transcriptions, forward-backward and trace output."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError, suggest_name
from htkav.formats.kinds import Kind
from htkav.formats.parameters import Features
from htkav.formats.script import DataFile
from htkav.hmm.packed import PackedModels
from htkav.hmm.training.accumulate import Example, Posteriors, Statistics, compute_posteriors
from htkav.tools.common.data_files import DataReader
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader
from htkav.tools.common.paths import get_base_name
from htkav.tools.common.training import parse_beams
from htkav.tools.common.transform_files import TransformFiles
from htkav.utils.parallel import map_in_threads


class Utterance(NamedTuple):
    """A training utterance. Its two files differ only in single-pass retraining (-r)."""

    alignment_file: DataFile
    accumulation_file: DataFile
    hmm_indices: list[int]
    input_transform: str | None
    parent_transform: str | None


class AlignedBatch(NamedTuple):
    """The forward-backward result for utterances that have the same transforms.

    `statistics` lacks the first- and second-order sums of `frames` (frame_count, dimension).
    """

    parent_models: PackedModels
    frames: Features
    posteriors: Posteriors
    statistics: Statistics


class _BatchJob(NamedTuple):
    utterances: Sequence[Utterance]
    alignment_models: PackedModels
    parent_models: PackedModels


def _get_transform_names(utterance: Utterance) -> tuple[str | None, str | None]:
    return utterance.input_transform, utterance.parent_transform


class ForwardBackwardPass:
    """Aligns batches of a fixed size, so that the result does not depend on the job count."""

    def __init__(self, invocation: ToolInvocation, packed: PackedModels) -> None:
        self._invocation = invocation
        self._packed = packed
        self._label_reader = LabelReader(invocation)
        self.transform_files = TransformFiles(invocation, packed)
        self._beams = parse_beams(invocation)
        default_threshold = invocation.config.get_view("HFB").get_float("MINFORPROB", 10)
        self._min_posterior = math.exp(-invocation.get_float("c", default_threshold))
        is_retraining = invocation.has_option("r")
        self._reader = DataReader(invocation, "HPARM1") if is_retraining else DataReader(invocation)
        self._retraining_reader = DataReader(invocation, "HPARM2") if is_retraining else None

    def list_utterances(self) -> list[Utterance]:
        """Return the data files, each with its model sequence and transform names."""
        invocation = self._invocation
        files = self._reader.parse_names(invocation.arguments[1:])
        index_by_name = {
            name: self._packed.hmm_index[hmm] for name, hmm in self._packed.models.logical.items()
        }
        if self._retraining_reader and len(files) % 2:
            raise invocation.usage.create_error(
                f"-r requires pairs of old and new feature files, but got {len(files)} files"
            )
        get_transform_name = self.transform_files.get_transform_name
        utterances = []
        for group in batched(files, 2 if self._retraining_reader else 1, strict=True):
            path = group[0].logical
            utterances.append(
                Utterance(
                    group[0],
                    group[-1],
                    self._read_hmm_indices(path, index_by_name),
                    get_transform_name(path, "J") if invocation.has_option("a") else None,
                    get_transform_name(path, "E") if invocation.has_option("E") else None,
                )
            )
        return utterances

    def _read_hmm_indices(self, data_path: str, index_by_name: dict[str, int]) -> list[int]:
        labels = self._label_reader.find_transcription(data_path)[0]
        if not labels:
            label_path = self._label_reader.get_label_path(data_path)
            raise HtkavError(f"{label_path}: holds no labels", 7321)
        try:
            return [index_by_name[label.name] for label in labels]
        except KeyError as error:
            name = error.args[0]
            label_path = self._label_reader.get_label_path(data_path)
            hint = suggest_name(name, index_by_name)
            message = f'{label_path}: "{name}" is not in {self._invocation.arguments[0]}{hint}'
            raise HtkavError(message, 7321) from None

    def read_retraining_kind(self) -> Kind | None:
        """Return the parameter kind of the new features with -r, and None otherwise."""
        files = self._reader.parse_names(self._invocation.arguments[2:3])
        return self._retraining_reader.load_file(files[0]).kind if self._retraining_reader else None

    def _load_accumulation_frames(
        self, utterances: Sequence[Utterance], examples: list[Example]
    ) -> Features:
        if not (reader := self._retraining_reader):
            return np.concatenate([example.frames for example in examples])
        matrices = [reader.load_file(u.accumulation_file).values for u in utterances]
        for utterance, frames, example in zip(utterances, matrices, examples, strict=True):
            if frames.shape != example.frames.shape:
                raise HtkavError(
                    f"{utterance.accumulation_file.physical}: has the shape {frames.shape}, but "
                    f"{utterance.alignment_file.physical} has {example.frames.shape}",
                    7350,
                )
        return np.concatenate(matrices)

    def _report_utterance(
        self, utterance: Utterance, log_likelihood: float, frame_count: int
    ) -> None:
        invocation = self._invocation
        file = utterance.alignment_file
        if invocation.is_tracing:
            data_name = get_base_name(file.logical)
            label_name = get_base_name(self._label_reader.get_label_path(file.logical))
            invocation.write_stdout(f" Processing Data: {data_name}; Label {label_name}")
        if log_likelihood > -math.inf:
            invocation.write_trace(f" Utterance prob per frame = {log_likelihood / frame_count:e}")
            return
        min_state_count = int(self._packed.topology.min_duration[utterance.hmm_indices].sum())
        if min_state_count > frame_count:
            reason = f"Unable to traverse {min_state_count} states in {frame_count} frames"
        else:
            reason = "Bad data or over pruning"
        invocation.write_htk_warning(7324, f"StepBack: File {file.physical} - {reason}")
        invocation.write_warning(f"{file.physical} is skipped: {reason.lower()}")

    def map_batches[Result](
        self, function: Callable[[AlignedBatch], Result], utterances: list[Utterance]
    ) -> Iterator[Result]:
        """Align `utterances` in batches, and yield `function(batch)`. Both run in threads."""

        def process_batch(job: _BatchJob) -> tuple[Result, list[float], list[int]]:
            examples = []
            for utterance in job.utterances:
                file = utterance.alignment_file
                data = self._reader.load_for_models(file, self._packed.models, 7350)
                examples.append(Example(data.values, utterance.hmm_indices))
            posteriors, statistics, log_likelihoods = compute_posteriors(
                job.alignment_models, examples, beams=self._beams, min_posterior=self._min_posterior
            )
            frames = self._load_accumulation_frames(job.utterances, examples)
            result = function(AlignedBatch(job.parent_models, frames, posteriors, statistics))
            return result, log_likelihoods.tolist(), [len(example.frames) for example in examples]

        batch_size = min(max(16, len(self._packed.gaussians) // 60), 256)
        batches = [
            batch
            for _, group in groupby(utterances, _get_transform_names)
            for batch in batched(group, batch_size, strict=False)
        ]
        get_models = self.transform_files.get_adapted_models
        jobs = (
            _BatchJob(batch, *map(get_models, _get_transform_names(batch[0]))) for batch in batches
        )
        # The generator bounds the number of adapted model sets in memory. A one-item list runs
        # without a thread pool.
        results = map_in_threads(process_batch, jobs if len(batches) > 1 else list(jobs))
        for batch, (result, log_likelihoods, frame_counts) in zip(batches, results, strict=True):
            for row in zip(batch, log_likelihoods, frame_counts, strict=True):
                self._report_utterance(*row)
            yield result
