"""The choices and default values of settings. The command line imports only this to start."""

from enum import StrEnum
from typing import Self

from htkav.errors import HtkavError

DEFAULT_AUDIO_KIND = "mfcc"
DEFAULT_VISUAL_KIND = "dct"
DEFAULT_MOUTH_LOCATOR = "landmark"
DEFAULT_CROP = "64x72@0.8"
DEFAULT_FRAME_RATE = 25.0
WIDEBAND_RATE = 16_000
NARROWBAND_RATE = 8_000
DEFAULT_NOISE_KIND = "white"
DEFAULT_DIMENSION = 56
DEFAULT_SPLICE_SECONDS = 0.16
# For audio-visual models, which are meant for noise. Accuracy on clean audio falls a little.
DEFAULT_NOISY_COPY_COUNT = 5
DEFAULT_WARPED_COPY_COUNT = 4
DEFAULT_LM_SCALE = 12.0
DEFAULT_WORD_PENALTY = -10.0
DEFAULT_BEAM = 400.0
DEFAULT_FOLD_COUNT = 5
DEFAULT_NBEST_COUNT = 10
DEFAULT_DISPERSION_THRESHOLD = 3.0


class Choice(StrEnum):
    """A setting with fixed values. An unknown one raises `HtkavError`."""

    @classmethod
    def parse(cls, value: str) -> Self:
        """Return the member whose value is `value`."""
        if value not in cls:
            raise HtkavError(f'{cls.__name__}: "{value}" is not one of {", ".join(cls)}')
        return cls(value)


def coerce_choices(config: object, **choices: type[Choice]) -> None:
    """Replace the strings in the named fields of the frozen dataclass `config` by members."""
    for name, choice in choices.items():
        if (value := getattr(config, name)) is not None:
            object.__setattr__(config, name, choice.parse(value))


class Modality(Choice):
    """A stream of features, or both."""

    AUDIO = "audio"
    VISUAL = "visual"
    AV = "av"

    @property
    def streams(self) -> tuple[Modality, ...]:
        """The single modalities that this one consists of, audio first."""
        return (Modality.AUDIO, Modality.VISUAL) if self is Modality.AV else (self,)


class CropFormat(Choice):
    """The file type of exported mouth crops."""

    NPY = "npy"
    MP4 = "mp4"


class EngineName(Choice):
    """Whose HTK tools run."""

    BUILTIN = "builtin"
    HTK = "htk"


class Units(Choice):
    """What one HMM stands for."""

    WORD = "word"
    LETTER = "letter"
    PHONE = "phone"
    TRIPHONE = "triphone"
    WORD_INTERNAL = "word-internal"

    @property
    def has_contexts(self) -> bool:
        """Whether the units are triphones, across words or within them."""
        return self in (Units.TRIPHONE, Units.WORD_INTERNAL)


class VisemeSet(Choice):
    """A map from ARPAbet phones to visemes, by its author."""

    HAZEN = "hazen"
    LEWIS = "lewis"
    YAU = "yau"


class StreamFusion(Choice):
    """How a model takes two modalities: as weighted streams, or as one vector."""

    STREAMS = "streams"
    CONCAT = "concat"


class JoinLevel(Choice):
    """Whether joined models pair their states in order, or in every combination."""

    SYNC = "sync"
    ASYNC = "async"


class FusionRule(Choice):
    """A rule that combines the posteriors of classifiers."""

    PRODUCT = "product"
    SUM = "sum"
    MAX = "max"
    MIN = "min"
    MEDIAN = "median"
    VOTE = "vote"
    WEIGHTED_PRODUCT = "weighted-product"
    WEIGHTED_SUM = "weighted-sum"
    HYBRID = "hybrid"
    SMOOTH = "smooth"


class ReductionMethod(Choice):
    """A projection of the visual features, perhaps followed by MLLT."""

    LDA = "lda"
    WLDA = "wlda"
    SLDA = "slda"
    PCA = "pca"
    MRPCA = "mrpca"
    NONE = "none"
    LDA_MLLT = "lda+mllt"
    WLDA_MLLT = "wlda+mllt"
    SLDA_MLLT = "slda+mllt"
    PCA_MLLT = "pca+mllt"
    MRPCA_MLLT = "mrpca+mllt"
    NONE_MLLT = "none+mllt"

    @property
    def base(self) -> ReductionMethod:
        """The method without MLLT."""
        return ReductionMethod(self.removesuffix("+mllt"))

    @property
    def has_mllt(self) -> bool:
        """Whether MLLT follows the projection."""
        return self.base is not self

    @property
    def needs_alignment(self) -> bool:
        """Whether it is fitted on the frames of aligned states or words."""
        return self.has_mllt or self in (ReductionMethod.LDA, ReductionMethod.WLDA)


class DeltaRate(Choice):
    """The frame rate at which visual deltas are taken: after upsampling, or before it."""

    AUDIO = "audio"
    VIDEO = "video"


class VideoDegradation(Choice):
    """A simulated fault of the video."""

    DIM = "dim"
    DARK = "dark"
    FROZEN = "frozen"
    COVERED = "covered"
    WARPED = "warped"


class AdaptationMethod(Choice):
    """How a recogniser is adapted to a speaker."""

    MLLR_MAP = "mllr+map"
    MLLR = "mllr"
    CMLLR = "cmllr"
    MAP = "map"


class EnrolmentMethod(Choice):
    """How a speaker's models are derived from the universal background model."""

    MAP = "map"
    REESTIMATE = "reestimate"


class AlignmentFormat(Choice):
    """The file format of alignments."""

    MLF = "mlf"
    LAB = "lab"
    TEXTGRID = "textgrid"


class SplitUnit(Choice):
    """What a split of a corpus keeps together."""

    UTTERANCE = "utterance"
    SPEAKER = "speaker"
