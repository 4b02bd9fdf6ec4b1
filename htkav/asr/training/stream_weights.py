"""Giving a trained model what its automatic stream weight needs."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from htkav.asr.model import RecognitionModel
from htkav.asr.training.alignment_model import AlignmentModel
from htkav.asr.training.degraded_copies import StreamCopies, create_degraded_copies
from htkav.asr.training.first_pass import TrainingRun
from htkav.asr.training.held_out import HELD_OUT_COUNT, select_held_out_indices
from htkav.asr.training.held_out_densities import reestimate_mixtures, refit_projection
from htkav.asr.training.segment_margins import SegmentClassifier, select_competitors
from htkav.formats.models import FloatArray, Mixture, State
from htkav.formats.parameters import Features, Parameters
from htkav.frontend.pipeline import FeaturePipeline
from htkav.fusion.evidence import (
    SCORE_MEASURES,
    StreamScorer,
    StreamScores,
    collect_evidence,
    compare_dispersion,
    compute_dispersion,
    compute_score_measures,
)
from htkav.fusion.fitting import Example, estimate_error_rates, fit_predictor
from htkav.fusion.weights import create_default_predictor
from htkav.steps.composition import Densities
from htkav.subspace.scatter import ClassIndices
from htkav.utils.choices import Modality

_logger = logging.getLogger(__name__)

# Takes a pipeline, the modalities of one stream, and utterance indices. Yields the index and the
# features of those utterances and of each augmented copy that the stream is trained on, in an
# order that does not depend on the pipeline's projection.
StreamReader = Callable[
    [FeaturePipeline, Sequence[Modality], Sequence[int]], Iterable[tuple[int, Parameters]]
]

_MAX_REFERENCE_UTTERANCES = 100
# The importance of the clean version of a stream. Its degraded copies share the rest.
_CLEAN_IMPORTANCE = {Modality.AUDIO: 0.3, Modality.VISUAL: 0.67}


class _System(NamedTuple):
    """A model's densities, and its median measures on the data that it was trained on."""

    scorers: Mapping[Modality, StreamScorer]
    dispersions: dict[Modality, FloatArray]
    score_references: dict[str, float]


class _ScoredVersion(NamedTuple):
    """The clean version, or a degraded copy, of one stream of a held-out utterance."""

    dispersion_shifts: list[float]
    scores: StreamScores
    margins: FloatArray
    importance: float


def _sample_indices(indices: Sequence[int], max_count: int) -> list[int]:
    """Return up to `max_count` of `indices`. A regular stride could match the corpus's order."""
    return sorted(np.random.default_rng(0).permutation(indices)[:max_count].tolist())


def _measure_system(
    run: TrainingRun,
    pipeline: FeaturePipeline,
    mixtures: Mapping[Modality, Sequence[Mixture]],
    indices: Sequence[int],
) -> _System:
    """Measure the utterances `indices`. Without `mixtures`, only their dispersion."""
    scorers = {modality: StreamScorer(values) for modality, values in mixtures.items()}
    dispersions = []
    measures = []
    sample = _sample_indices(indices, _MAX_REFERENCE_UTTERANCES)
    for _, frames in run.iterate_streams(pipeline, sample):
        dispersions.append({m: compute_dispersion(values) for m, values in frames.items()})
        if scorers:
            scores = (scorer.summarise_scores(frames[m]) for m, scorer in scorers.items())
            measures.append(compute_score_measures(*scores))
    return _System(
        scorers,
        {m: np.median([row[m] for row in dispersions], axis=0) for m in pipeline.streams},
        {name: float(np.median([row[name] for row in measures])) for name in SCORE_MEASURES}
        if scorers
        else {},
    )


def _pair_features(
    aligned: AlignmentModel,
    read_stream: StreamReader,
    pipelines: tuple[FeaturePipeline, FeaturePipeline],
    modality: Modality,
    indices: Sequence[int],
) -> Iterator[tuple[ClassIndices, Features, Features]]:
    """Yield the states of each training utterance or copy, and its features by both pipelines."""
    source, target = pipelines
    projected = None
    if modality is Modality.AUDIO:  # Its frames do not depend on the video.
        source = source.select([modality])
    elif target is not source:
        projected = iter(read_stream(target, [modality], indices))
    states_index = None
    for index, data in read_stream(source, [modality], indices):
        if index != states_index:
            states = aligned.get_frame_states(index)
            states_index = index
        yield states, data.values, next(projected)[1].values if projected else data.values


def _score_versions(
    system: _System, classifier: SegmentClassifier, modality: Modality, versions: list[Features]
) -> list[_ScoredVersion]:
    """Score the versions of one stream of an utterance. The first is the clean one."""
    scorer = system.scorers[modality]
    state_scores = [scorer.compute_state_scores(v[classifier.frame_indices]) for v in versions]
    all_margins = classifier.compute_margins(np.stack(state_scores, axis=1))
    clean_importance = _CLEAN_IMPORTANCE[modality]
    degraded_importance = (1 - clean_importance) / (len(versions) - 1)
    return [
        _ScoredVersion(
            compare_dispersion(frames, system.dispersions[modality]),
            scorer.summarise_scores(frames),
            margins,
            degraded_importance if position else clean_importance,
        )
        for position, (frames, margins) in enumerate(zip(versions, all_margins, strict=True))
    ]


def _create_examples(
    system: _System, classifier: SegmentClassifier, copies: StreamCopies
) -> Iterator[Example]:
    """Yield each audio version of an utterance with each visual one."""
    streams = (_score_versions(system, classifier, m, copies[m]) for m in Modality.AV.streams)
    for audio, visual in product(*streams):
        shifts = audio.dispersion_shifts, visual.dispersion_shifts
        yield Example(
            collect_evidence(shifts, (audio.scores, visual.scores), system.score_references),
            estimate_error_rates(audio.margins, visual.margins),
            audio.importance * visual.importance,
        )


def _collect_examples(
    run: TrainingRun,
    aligned: AlignmentModel,
    pipeline: FeaturePipeline,
    mixtures: Mapping[Modality, Sequence[Mixture]],
    read_stream: StreamReader,
) -> list[Example]:
    """Score degraded held-out utterances with densities that were estimated without them."""
    held_out = set(select_held_out_indices(run))
    indices = _sample_indices([i for i in aligned.alignments if i in held_out], HELD_OUT_COUNT)
    retained = [index for index in aligned.alignments if index not in held_out]
    if not indices or not retained:
        return []
    _logger.info("Fitting the stream weights on %d held-out utterances", len(indices))
    pipelines = pipeline, refit_projection(run, aligned, pipeline, retained)
    estimates = {
        m: reestimate_mixtures(values, _pair_features(aligned, read_stream, pipelines, m, retained))
        for m, values in mixtures.items()
    }
    states = [s for s, index in aligned.state_indices.items() if index in estimates[Modality.AUDIO]]
    columns: dict[State, int] = {state: column for column, state in enumerate(states)}
    held_out_mixtures = {
        modality: [values[aligned.state_indices[state]] for state in states]
        for modality, values in estimates.items()
    }
    system = _measure_system(run, pipelines[1], held_out_mixtures, retained)
    sample = _sample_indices(retained, _MAX_REFERENCE_UTTERANCES)
    competitors = select_competitors(aligned, sample, columns)
    utterances = dict(run.iterate_streams(pipelines[1], indices))
    examples: list[Example] = []
    for index, copies in create_degraded_copies(run, pipelines[1], utterances).items():
        classifier = SegmentClassifier(aligned, index, competitors, columns)
        if classifier.frame_indices:
            examples += _create_examples(system, classifier, copies)
    return examples


def calibrate_stream_weights(
    model: RecognitionModel,
    run: TrainingRun,
    aligned: AlignmentModel,
    densities: Sequence[Densities],
    read_stream: StreamReader,
) -> RecognitionModel:
    """Return `model` with its training dispersions and, for two streams, a weight predictor.

    Args:
        model: Has one stream for each modality.
        run: The data and the settings.
        aligned: The states, and the alignment.
        densities: Those of each stream of `model`.
        read_stream: Reads what those were trained on.
    """
    pipeline = model.pipeline
    mixtures = {}
    examples = []
    if len(densities) > 1:
        mixtures = {
            modality: [stream[state] for state in aligned.state_indices]
            for modality, stream in zip(pipeline.modalities, densities, strict=True)
        }
        examples = _collect_examples(run, aligned, pipeline, mixtures, read_stream)
    system = _measure_system(run, pipeline, mixtures if examples else {}, list(aligned.alignments))
    predictor = None
    if examples:
        prior = create_default_predictor(
            is_trained_in_noise=model.is_trained_in_noise, score_references=system.score_references
        )
        predictor = fit_predictor(examples, prior)
    dispersions = {modality: values.tolist() for modality, values in system.dispersions.items()}
    return replace(model, dispersions=dispersions, weight_predictor=predictor)
