"""The settings of training."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from htkav.errors import HtkavError, refuse_options
from htkav.frontend.config import FeatureConfig, ReductionConfig
from htkav.utils.choices import Modality, StreamFusion, Units, VisemeSet, coerce_choices
from htkav.utils.files import PathLike

NGRAM_ORDERS = {"bigram": 2, "trigram": 3}  # The values of `lm` that are not files.


@dataclass(frozen=True)
class TrainingConfig:
    """What to train. Whatever is None is decided from the data.

    Attributes:
        modality: The streams of the model.
        units: What one HMM stands for: phones with a dictionary, and otherwise words.
        dictionary: A pronunciation dictionary.
        visemes: Replaces the dictionary's phones.
        grammar: An HParse grammar or an SLF network.
        lm: "bigram" or "trigram" for one from the transcripts, or an ARPA file.
        state_count: The emitting states of a model.
        mixture_count: The Gaussians of a state.
        flat_start: Whether to ignore the times of the labels.
        guide: An audio model directory, whose states and alignment serve.
        fusion: Whether two modalities are weighted streams (the default) or one vector.
        noisy_copy_count: The copies of the audio in noise that are trained on too.
        warped_copy_count: The copies of the mouth crops, randomly warped, that are trained on too.
        epoch_count: The passes over the data that train the network of the visual kind "cnn". With
            0, that of "cnn:MODEL" is kept as it is.
        seed: Of that network's initial weights and batches.
        speaker_adaptive: Whether to train a second model set on features that are adapted to each
            speaker. By default it is trained if the data names several speakers.
        features: How recordings become features.
        reduction: How the visual features are reduced.
    """

    modality: Modality | None = None
    units: Units | None = None
    dictionary: PathLike | None = None
    visemes: VisemeSet | None = None
    grammar: PathLike | None = None
    lm: PathLike | None = None
    state_count: int | None = None
    mixture_count: int | None = None
    flat_start: bool = False
    guide: PathLike | None = None
    fusion: StreamFusion | None = None
    noisy_copy_count: int | None = None
    features: FeatureConfig = FeatureConfig()
    reduction: ReductionConfig = ReductionConfig()
    warped_copy_count: int | None = None
    epoch_count: int | None = None
    seed: int | None = None
    speaker_adaptive: bool | None = None

    def __post_init__(self) -> None:
        coerce_choices(self, modality=Modality, units=Units, visemes=VisemeSet, fusion=StreamFusion)
        if (self.effective_units.has_contexts or self.visemes) and not self.dictionary:
            raise HtkavError("triphones and visemes need a dictionary: give --dict")
        if self.units is Units.LETTER:
            refuse_options("the units are letters", dict=self.dictionary)
        if self.guide and (self.units or self.dictionary or self.state_count):
            raise HtkavError("--guide brings its own units, dictionary and states")
        if self.guide:
            refuse_options("--guide gives the alignment", flat_start=self.flat_start)
        if self.grammar and self.lm:
            raise HtkavError("give either a grammar or a language model, not both")
        for name in ("warped_copy_count", "epoch_count", "seed"):
            if (value := getattr(self, name) or 0) < 0:
                raise HtkavError(f"{name}={value} must not be negative")
        if not self.features.has_network_kind:
            refuse_options("--visual has no cnn", epochs=self.epoch_count, seed=self.seed)

    @property
    def effective_units(self) -> Units:
        """`units`, or its default."""
        return self.units or (Units.PHONE if self.dictionary else Units.WORD)

    def list_files(self) -> Iterator[Path]:
        """Yield the files that the settings name, but for those of `guide`."""
        yield from map(Path, filter(None, (self.dictionary, self.grammar, self.lm)))
        yield from self.features.list_files()
