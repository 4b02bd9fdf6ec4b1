"""Fitting the language model scale and the word penalty on held-out training utterances."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from htkav.asr.decoding.search import create_search, decode_words
from htkav.asr.decoding.workspace import DecodingWorkspace
from htkav.asr.language import DecodingGraph, estimate_graph
from htkav.asr.model import RecognitionModel
from htkav.asr.training.alignment_model import AlignmentModel
from htkav.asr.training.config import NGRAM_ORDERS
from htkav.asr.training.first_pass import TrainingRun
from htkav.asr.training.held_out import select_held_out_indices
from htkav.asr.training.held_out_densities import reestimate_mixtures
from htkav.corpus.failures import Failures
from htkav.engine.runtime import Runtime
from htkav.formats.model_writer import write_models
from htkav.formats.ngrams.arpa import ArpaText
from htkav.formats.parameters import Features
from htkav.formats.results import Counts
from htkav.hmm.topology import compute_offsets
from htkav.scoring.alignment import compute_edits, count_edits
from htkav.subspace.scatter import ClassIndices
from htkav.utils.choices import DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY

_logger = logging.getLogger(__name__)

_MAX_UTTERANCE_COUNT = 100
_MIN_WORD_COUNT = 300  # Fewer held-out words cannot improve on the defaults.
_SCALE_FACTOR = 4 / 3
_PENALTY_STEP = 15.0
_MAX_STEP_COUNT = 4

_Weights = tuple[float, float]  # A language model scale and a word penalty.


def select_weights(count_errors: Callable[[float, float], Counts]) -> _Weights:
    """Search from the defaults for the best scale, and then for the best penalty.

    `count_errors` must decode anew for each pair. A lattice lacks the paths with few words that
    large weights favour, so rescoring one does not show their deletions.
    """

    @cache
    def compute_cost(weights: _Weights) -> int:
        """Add the imbalance to the errors: on hard speakers, dropping words removes errors too."""
        counts = count_errors(*weights)
        _logger.debug("Scale %g and penalty %g: %s", *weights, counts)
        return counts.errors + abs(counts.insertions - counts.deletions)

    def search_line(get_weights: Callable[[int], _Weights]) -> _Weights:
        """Step up or else down, until the cost exceeds the lowest by more than chance."""
        best = get_weights(0)
        for direction in (1, -1):
            for step in range(1, _MAX_STEP_COUNT + 1):
                min_cost = compute_cost(best)
                if (cost := compute_cost(weights := get_weights(direction * step))) < min_cost:
                    best = weights
                elif cost >= min_cost + math.sqrt(min_cost) / 2:
                    break
            if best != get_weights(0):
                break
        return best

    scale, penalty = search_line(
        lambda step: (float(round(DEFAULT_LM_SCALE * _SCALE_FACTOR**step)), DEFAULT_WORD_PENALTY)
    )
    return search_line(lambda step: (scale, penalty + step * _PENALTY_STEP))


def _reestimate_models(
    model: RecognitionModel,
    run: TrainingRun,
    aligned: AlignmentModel,
    indices: list[int],
    path: Path,
) -> bytes:
    """Return the HMMs of `model`, estimated again from the utterances `indices` alone."""
    models = model.parse_model_set()
    states = models.get_states()
    bounds = compute_offsets(list(models.widths))

    def iterate_frames(stream: int) -> Iterator[tuple[ClassIndices, Features, Features]]:
        for index, streams in run.iterate_streams(model.pipeline, indices):
            values = model.pipeline.concatenate(streams).values
            frames = values[:, bounds[stream] : bounds[stream + 1]]
            yield aligned.get_frame_states(index), frames, frames

    for stream in range(len(models.widths)):
        mixtures = [state.streams[stream] for state in states]
        for index, mixture in reestimate_mixtures(mixtures, iterate_frames(stream)).items():
            states[index].streams[stream] = mixture
    write_models(path, models, binary=True)
    return path.read_bytes()


def _create_held_out_graph(
    run: TrainingRun, network: ArpaText, indices: list[int]
) -> DecodingGraph:
    """Return the n-gram model of the utterances `indices`, or the one that the user gave."""
    if run.config.lm and run.config.lm not in NGRAM_ORDERS:
        return run.data.graph
    sentences = [run.data.labelled[index].get_words() for index in indices]
    return estimate_graph(sentences, list(run.data.dictionary), order=network.order)


def fit_lm_weights(
    model: RecognitionModel, run: TrainingRun, aligned: AlignmentModel
) -> RecognitionModel:
    """Return `model` with the scale and the penalty of its n-gram model fitted, if it has one.

    Held-out utterances are decoded with densities and n-grams that are estimated without them. The
    defaults stay if they have too few words, or if a visual network has memorised them.
    """
    network = model.graph.network
    front_end = model.pipeline.front_end
    if not isinstance(network, ArpaText) or (front_end and front_end.network):
        return model
    held_out = [
        index
        for index in select_held_out_indices(run, _MAX_UTTERANCE_COUNT)
        if index in aligned.alignments
    ]
    retained = sorted(aligned.alignments.keys() - set(held_out))
    stride = 1 + len(held_out) // (2 * _MAX_UTTERANCE_COUNT)  # One speaker may have many more.
    held_out = held_out[::stride]
    references = [run.data.labelled[index].get_words() for index in held_out]
    if sum(map(len, references)) < _MIN_WORD_COUNT:
        return model
    _logger.info("Fitting the language model scale on %d held-out utterances", len(held_out))
    corpus = run.feature_set.corpus
    source = replace(run.feature_set, corpus=corpus.replace_utterances(corpus[i] for i in held_out))
    runtime = Runtime(run.workspace.engine, run.templates)
    with runtime.open_scratch() as scratch:
        definitions = _reestimate_models(model, run, aligned, retained, scratch / "hmmdefs")
        held_out_model = replace(model, hmm_definitions=definitions)
        decoding = DecodingWorkspace(held_out_model, source, None, scratch, runtime, Failures())
        held_out_network = _create_held_out_graph(run, network, retained).network

        def count_errors(lm_scale: float, word_penalty: float) -> Counts:
            graph = DecodingGraph(held_out_network, lm_scale, word_penalty)
            hypotheses = decode_words(decoding, create_search(decoding, graph, None))
            return count_edits(
                [compute_edits(words, hypotheses.get(i, [])) for i, words in enumerate(references)]
            )

        weights = select_weights(count_errors)
    return replace(model, graph=DecodingGraph(network, *weights))
