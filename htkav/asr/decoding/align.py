"""Finding when each word and phone of a transcript was said."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from htkav.asr.decoding.results import Alignment, AlignmentResult
from htkav.asr.decoding.two_pass import adapt_to_transcripts, align_sentences
from htkav.asr.decoding.workspace import AudioWeight, DecodingWorkspace
from htkav.asr.model import RecognitionModel
from htkav.asr.new_words import predict_pronunciations, spell_with_letters
from htkav.asr.pronunciations import add_pronunciations, get_unit_spellings
from htkav.corpus.failures import Failures
from htkav.corpus.labelled import (
    LabelledUtterance,
    describe_unknown_words,
    list_unknown_words,
    normalise_labels,
    skip_unknown_words,
)
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE
from htkav.corpus.normalisation import TextNormaliser
from htkav.corpus.utterance import Utterance
from htkav.engine.runtime import Runtime
from htkav.formats.labels import Label, get_level
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.frontend.feature_set import FeatureSet
from htkav.media.audio import Audio
from htkav.media.recordings import measure_duration
from htkav.steps.alignment import StateSegment
from htkav.utils.choices import Units

_logger = logging.getLogger(__name__)


class ForcedAlignment:
    """Aligns utterances with their words, state by state: twice, if the model adapts to speakers.

    Attributes:
        decoding: Holds the data files, and the corpus of the utterances whose words are known.
        sentences: The dictionary's words of each of those, by its index.
        tokens: The user's spelling of each word, or None if it continues a token, by the ID.
        new_words: The predicted pronunciations of the words that the dictionary lacks.
        alignments: The states of each that has a path, by its index.
    """

    def __init__(
        self,
        model: RecognitionModel,
        source: FeatureSet,
        labelled: Sequence[LabelledUtterance],
        weight: AudioWeight,
        scratch: Path,
        runtime: Runtime,
        failures: Failures,
    ) -> None:
        known_words = {*model.dictionary, *chain(*model.untrained_phones.values())}
        normaliser = TextNormaliser(known_words)
        normalised = [normalise_labels(item, normaliser) for item in labelled]
        labelled = [item for item, _ in normalised]
        self.tokens = {item.utterance.id: tokens for item, tokens in normalised}
        self.new_words = {}
        unknown_words = list_unknown_words(labelled, known_words)
        if unknown_words and model.summary.get("units") == Units.LETTER:
            model = add_pronunciations(model, spell_with_letters(unknown_words))
        elif unknown_words:
            self.new_words = predict_pronunciations(unknown_words, get_unit_spellings(model))
        if self.new_words:
            model = add_pronunciations(model, self.new_words)
        unknown = describe_unknown_words(labelled, model.get_vocabulary())
        labelled = skip_unknown_words(labelled, unknown, failures)
        corpus = source.corpus.replace_utterances(item.utterance for item in labelled)
        self.sentences = {index: item.get_words() for index, item in enumerate(labelled)}
        self.decoding = DecodingWorkspace(
            model, replace(source, corpus=corpus), weight, scratch, runtime, failures
        )
        frame_counts = self.decoding.frame_counts
        _logger.info("Aligning %d utterances", len(frame_counts))
        adapt_to_transcripts(self.decoding, self.sentences)
        sentences = {index: self.sentences[index] for index in frame_counts}
        self.alignments = align_sentences(self.decoding, sentences)
        for index in sorted(frame_counts.keys() - self.alignments.keys()):
            failures.add(
                corpus[index].id, f"its {frame_counts[index]} frames are too few for its words"
            )


def _create_labels(
    segments: list[StateSegment],
    words: list[str],
    tokens: list[str | None],
    model: RecognitionModel,
) -> list[Label]:
    """Return the units, with each token over its first. A pause between tokens is its own word."""
    labels: list[Label] = []
    word_index = 0
    are_words = True
    period = model.pipeline.period
    for segment in segments:
        if segment.starts_model:
            unit = model.units.get(segment.model, segment.model)
            token = None
            if unit in (SILENCE, SHORT_PAUSE):
                token = None if tokens[word_index : word_index + 1] == [None] else unit
            elif segment.starts_word:
                token = tokens[word_index]
                are_words &= unit == words[word_index]
                word_index += 1
            else:
                are_words = False
            above = ((token, 0.0),) if token else ()
            labels.append(Label(unit, segment.start * period, above=above))
        labels[-1] = labels[-1]._replace(end=segment.end * period)
    return get_level(labels, 1) if are_words else labels


def _get_duration(utterance: Utterance, end: float, model: RecognitionModel) -> float:
    """Return the seconds of an utterance's recording, or else of its frames, which end at `end`."""
    modality = model.pipeline.modalities[0]
    recording = utterance.get_recording(modality)
    if utterance.end is not None:
        return utterance.end - utterance.start
    if isinstance(recording, Audio):
        return len(recording.samples) / recording.rate - utterance.start
    if isinstance(recording, Path) and recording.is_file():
        return measure_duration(recording, modality) - utterance.start
    if front_end := model.pipeline.front_end:
        end += max(front_end.acoustic_config.windowsize - front_end.acoustic_config.targetrate, 0)
    return end / UNITS_PER_SECOND


def align_utterances(
    model: RecognitionModel,
    source: FeatureSet,
    labelled: Sequence[LabelledUtterance],
    weight: AudioWeight,
    scratch: Path,
    runtime: Runtime,
    *,
    measure_durations: bool = True,
) -> AlignmentResult:
    """Return the times of the words and phones of `labelled`, the utterances of `source`.

    Without `measure_durations`, no recording is read again, and a duration is that of the frames.
    """
    failures = Failures()
    forced = ForcedAlignment(model, source, labelled, weight, scratch, runtime, failures)
    results = {}
    for index, segments in forced.alignments.items():
        utterance = forced.decoding.corpus[index]
        tokens = forced.tokens[utterance.id]
        labels = _create_labels(segments, forced.sentences[index], tokens, forced.decoding.model)
        measured = utterance if measure_durations else replace(utterance, recordings={})
        results[utterance.id] = Alignment(
            labels, _get_duration(measured, labels[-1].end or 0, model)
        )
    return AlignmentResult(results, failures, forced.new_words)
