"""Enrolled speakers' models, and their directory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from htkav.corpus.lexicon import SILENCE
from htkav.errors import HtkavError
from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models
from htkav.formats.models import FloatArray, ModelSet
from htkav.formats.parameters import Features
from htkav.frontend.pipeline import PIPELINE_FILE_NAMES, FeaturePipeline, PipelineIndex
from htkav.hmm.decoding.search import search_network
from htkav.hmm.decoding.sentences import WordModels
from htkav.language.networks import build_word_loop
from htkav.utils.choices import Modality
from htkav.utils.indexes import publish_results
from htkav.utils.manifests import is_output_directory
from htkav.utils.output_directory import OutputDirectory
from htkav.utils.text import normalise_text

PURPOSE = "speakers"
INDEX_NAME = "speakers.json"
FILE_NAMES = (INDEX_NAME, *PIPELINE_FILE_NAMES)
ANY_WORD = "any"  # The one model of a text-independent set.
FUSED = "all"  # The key of the threshold on the weighted sum of the modalities' scores.


class SpeakerIndex(PipelineIndex):
    """`speakers.json`. `SpeakerModel` describes the fields."""

    speakers: list[str]
    names: dict[str, str]
    weights: dict[Modality, float]
    thresholds: dict[str, float]


def get_model_sequence(words: Sequence[str], model_names: dict[str, str]) -> list[str]:
    """Return the models of an utterance. `model_names` has each word's, and perhaps silence."""
    if not model_names:
        return [ANY_WORD]
    names = [model_names[word] for word in words]
    return [SILENCE, *names, SILENCE] if SILENCE in model_names else names


def compute_log_likelihood_ratios(
    model_sets: Sequence[WordModels], model_sequence: Sequence[str], frames: Features
) -> FloatArray:
    """Return each speaker's log likelihood of a frame, less that of `model_sets[0]`, the UBM."""
    scores = np.array([models.score(model_sequence, frames) for models in model_sets])
    if not np.isfinite(scores[0]):
        raise HtkavError(f"its {len(frames)} frames are too few for its words")
    return scores[1:] - scores[0]


@dataclass(frozen=True, eq=False)
class SpeakerModel:
    """Everything that scoring needs, in memory.

    Attributes:
        speakers: Their names.
        model_names: The model of each word; none if the models are text-independent.
        model_sets: For each modality, the universal background model and then each speaker's.
        pipeline: Computes the input.
        weights: Of each modality's scores.
        thresholds: Of acceptance, for each modality alone and for `FUSED`.
        failures: Why each skipped enrolment utterance was skipped.
        directory: Where it was read from or saved, if anywhere.
    """

    speakers: list[str]
    model_names: dict[str, str]
    model_sets: dict[Modality, list[ModelSet]] = field(repr=False)
    pipeline: FeaturePipeline
    weights: dict[Modality, float]
    thresholds: dict[str, float]
    failures: dict[str, str] = field(default_factory=dict)
    directory: Path | None = None

    @property
    def origin(self) -> object:
        """Names the model in messages."""
        return self.directory or "the speaker model"

    def list_files(self) -> Iterator[Path]:
        """Yield the files of its directory that `read_speaker_model` reads."""
        if self.directory:
            yield from (self.directory / name for name in FILE_NAMES)
            for modality in self.model_sets:
                yield from self.directory.glob(f"{modality}/*")

    def recognise_models(self, background: WordModels, frames: Features) -> list[str]:
        """Return the models of an utterance whose words are not known."""
        if SILENCE not in self.model_names:
            return [max(background.hmms, key=lambda name: background.score([name], frames))]
        result = search_network(
            background.build_network(build_word_loop(list(background.hmms))), frames
        )
        return (
            [span.word.word for span in result.find_best_paths()[0].words] if result else [SILENCE]
        )


def publish_speaker_model(model: SpeakerModel, directory: OutputDirectory, staging: Path) -> None:
    """Write `model` into `staging`, and replace the model in `directory` by the files there."""
    for modality, model_sets in model.model_sets.items():
        (staging / modality).mkdir()
        for index, models in enumerate(model_sets):
            write_models(staging / modality / str(index), models)
    SpeakerIndex(
        **model.pipeline.write_files(staging),
        speakers=model.speakers,
        names=model.model_names,
        weights=model.weights,
        thresholds=model.thresholds,
    ).write(staging / INDEX_NAME)
    publish_results(directory, staging, INDEX_NAME)


def read_speaker_model(directory: Path) -> SpeakerModel:
    """Read a speaker directory, wherever it has been moved to."""
    if not ((directory / INDEX_NAME).is_file() and is_output_directory(directory, PURPOSE)):
        raise HtkavError(f"{directory}: is not a finished directory from htkav speaker enrol")
    index = SpeakerIndex.read(directory / INDEX_NAME)
    file_numbers = range(len(index.speakers) + 1)
    return SpeakerModel(
        list(map(normalise_text, index.speakers)),
        {normalise_text(word): name for word, name in index.names.items()},
        {m: [read_models(directory / m / str(n)) for n in file_numbers] for m in index.streams},
        FeaturePipeline.from_index(index, directory),
        index.weights,
        index.thresholds,
        directory=directory,
    )
