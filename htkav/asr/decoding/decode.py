"""Recognising utterances with a model."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from htkav.asr.decoding.rescoring import decode_nbest, score_sentences
from htkav.asr.decoding.results import DecodingResult, Word
from htkav.asr.decoding.search import create_search
from htkav.asr.decoding.two_pass import adapt_to_hypotheses
from htkav.asr.decoding.workspace import AudioWeight, DecodingWorkspace, check_decoding_input
from htkav.asr.language import DecodingGraph, read_arpa_graph, read_grammar_graph, restrict_graph
from htkav.asr.model import RecognitionModel
from htkav.corpus.corpus import Corpus
from htkav.corpus.failures import Failures
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, refuse_options
from htkav.formats.ngrams.arpa import ArpaText
from htkav.formats.score_tables import ScoreTable, read_scores
from htkav.frontend.config import FeatureConfig
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.selection import replace_locator
from htkav.utils.files import PathLike
from htkav.utils.text import normalise_text

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecodingConfig:
    """How to decode. Whatever is None is the model's own.

    Attributes:
        grammar: An HParse grammar or an SLF network.
        lm: An n-gram language model in ARPA format.
        audio_weight: The weight of the audio stream from 0 to 1, or "auto".
        lm_scale: As HVite's -s.
        word_penalty: As HVite's -p.
        beam: As HVite's -t. 0 is no beam.
        mouth: Another mouth locator.
        nbest_count: The number of sentences to score for each utterance, for late fusion.
        rescore: Score tables, or their files, whose sentences are scored too.
    """

    grammar: PathLike | None = None
    lm: PathLike | None = None
    audio_weight: AudioWeight = None
    lm_scale: float | None = None
    word_penalty: float | None = None
    beam: float | None = None
    mouth: PathLike | None = None
    nbest_count: int = 0
    rescore: Sequence[ScoreTable | PathLike] = ()

    def __post_init__(self) -> None:
        if self.grammar and self.lm:
            raise HtkavError("give either a grammar or a language model, not both")

    def list_files(self) -> Iterator[Path]:
        """Yield the files that the settings name."""
        sources = self.grammar, self.lm, *self.rescore
        yield from (Path(source) for source in sources if source and not isinstance(source, dict))
        yield from FeatureConfig(mouth=self.mouth).list_files()


def _create_graph(model: RecognitionModel, config: DecodingConfig) -> DecodingGraph:
    vocabulary = model.get_vocabulary()
    if config.lm:
        graph = read_arpa_graph(Path(config.lm), vocabulary)
        if isinstance(model.graph.network, ArpaText):  # Its weights suit the acoustic models.
            graph = model.graph._replace(network=graph.network)
    elif config.grammar:
        graph = restrict_graph(read_grammar_graph(Path(config.grammar)), vocabulary, config.grammar)
    else:
        graph = restrict_graph(model.graph, vocabulary, "the model's network")
    return DecodingGraph(
        graph.network,
        graph.lm_scale if config.lm_scale is None else config.lm_scale,
        graph.word_penalty if config.word_penalty is None else config.word_penalty,
    )


def _read_other_sentences(
    model: RecognitionModel, corpus: Corpus, config: DecodingConfig
) -> list[list[str]]:
    """Return the sentences that the tables of `config.rescore` have for each utterance."""
    sentences: list[list[str]] = [[] for _ in corpus]
    for source in config.rescore:
        table = source if isinstance(source, dict) else read_scores(source)
        words = (word for scores in table.values() for text in scores for word in text.split())
        if reasons := model.get_vocabulary().describe_unknown(words):
            _logger.warning("--rescore: sentences with these words get no score: %s", reasons)
        for texts, utterance in zip(sentences, corpus, strict=True):
            candidates = table.get(utterance.id) or table.get(normalise_text(utterance.id), {})
            texts += [text for text in candidates if set(text.split()) <= model.dictionary.keys()]
    return sentences


class Decoder:
    """One call's model, network and utterances. Creating it checks them all."""

    def __init__(self, model: RecognitionModel, source: FeatureSet, config: DecodingConfig) -> None:
        if source.corpus.has_features:
            refuse_options("the sources are features already", mouth=config.mouth)
        elif front_end := model.pipeline.front_end:
            pipeline = replace(model.pipeline, front_end=replace_locator(front_end, config.mouth))
            model = replace(model, pipeline=pipeline)
        check_decoding_input(model, source, config.audio_weight)
        self._model = model
        self._source = source
        self._config = config
        self._graph = _create_graph(model, config)
        self._other_sentences = _read_other_sentences(model, source.corpus, config)

    def decode(self, scratch: Path, runtime: Runtime) -> DecodingResult:
        """Decode every utterance. One that the beam loses is decoded again with a wider one."""
        config = self._config
        failures = Failures()
        decoding = DecodingWorkspace(
            self._model, self._source, config.audio_weight, scratch, runtime, failures
        )
        _logger.info("Decoding %d utterances", len(decoding.frame_counts))
        search = create_search(decoding, self._graph, config.beam)
        adapt_to_hypotheses(decoding, search)
        words = search.network_words
        if config.nbest_count or config.rescore:
            texts = chain.from_iterable(self._other_sentences)
            words = [*search.words, *(word for text in texts for word in text.split())]
        hypotheses: dict[int, list[Word]] = {}
        scores: dict[int, dict[str, float]] = {}
        for group in decoding.iterate_groups(words):
            for index, labels in search.decode(group).items():
                hypotheses[index] = list(map(Word.from_label, labels))
            if config.nbest_count or config.rescore:
                nbest = decode_nbest(search, group, config.nbest_count or 1)
                sentences = {i: nbest.get(i, []) + self._other_sentences[i] for i in group.files}
                scores |= score_sentences(decoding, group, sentences)
        ids = [utterance.id for utterance in decoding.corpus]
        for index, frame_count in decoding.frame_counts.items():
            if index not in hypotheses:
                reason = (
                    f"no words were recognised in its {frame_count} frames; they may be too few"
                )
                failures.add(ids[index], reason)
        table = {name: scores.get(index) or {"": -math.inf} for index, name in enumerate(ids)}
        utterances = {name: hypotheses.get(index, []) for index, name in enumerate(ids)}
        return DecodingResult(utterances, failures, table if scores else {})
