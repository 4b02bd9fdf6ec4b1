"""The settings of feature extraction. Whatever is None is decided from the data."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from htkav.corpus.feature_index import NETWORK_NAME
from htkav.errors import HtkavError, refuse_options
from htkav.frontend.locator import MouthLocator
from htkav.utils.choices import (
    DEFAULT_NOISE_KIND,
    DeltaRate,
    ReductionMethod,
    VideoDegradation,
    coerce_choices,
)
from htkav.utils.files import PathLike
from htkav.visual.augmentation import Augmentation
from htkav.visual.kinds import EXTERNAL_KIND, NETWORK_KIND, split_kind_paths

NONE = "none"  # The audio or visual kind that leaves its modality out.


def get_external_directory(kind: str | None) -> str | None:
    """Return DIR if `kind` is "external:DIR"."""
    name, _, directory = (kind or "").partition(":")
    if name == EXTERNAL_KIND and not directory:
        raise HtkavError(f'"{kind}" needs a directory: external:DIR')
    return directory if name == EXTERNAL_KIND else None


@dataclass(frozen=True)
class FeatureConfig:
    """How recordings become features.

    Attributes:
        audio: "mfcc", "plp", "fbank", "psf", "none", an HTK kind such as "MFCC_E_D", or
            "external:DIR".
        visual: A visual kind such as "dct:60+flow-y:30", "cnn" or "external:DIR", or "none".
        mouth: A mouth locator, or the path of a track or of a directory of tracks.
        crop: The mouth image, as "WIDTHxHEIGHT[@FRACTION_OF_THE_FACE]".
        config_files: HTK configurations of the audio front end.
        frame_rate: Of directories of images, in Hz.
        sample_rate: The rate that audio is resampled to, in Hz.
    """

    audio: str | None = None
    visual: str | None = None
    mouth: PathLike | None = None
    crop: str | None = None
    config_files: Sequence[PathLike] = ()
    frame_rate: float | None = None
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "config_files", tuple(map(Path, self.config_files)))

    @property
    def has_network_kind(self) -> bool:
        """Whether `visual` includes "cnn" or "cnn:MODEL"."""
        return NETWORK_KIND in split_kind_paths(self.visual or NONE)[0].split("+")

    def list_files(self) -> Iterator[Path]:
        """Yield the files that the settings name."""
        yield from map(Path, self.config_files)
        paths = split_kind_paths(self.visual or NONE)[1]
        if model := paths.get(NETWORK_KIND):
            yield Path(model, NETWORK_NAME)
        for directory in (paths.get(EXTERNAL_KIND), get_external_directory(self.audio)):
            yield from filter(Path.is_file, Path(directory).rglob("*")) if directory else ()
        if self.mouth:
            yield from MouthLocator.parse(self.mouth).list_files()


@dataclass(frozen=True)
class ReductionConfig:
    """How the visual features are reduced.

    Attributes:
        method: The projection, perhaps with MLLT.
        dimension: The number of values that it keeps.
        splice_seconds: The span of neighbouring frames that are concatenated first.
        delta_order: The orders of deltas that are appended afterwards.
        delta_rate: Whether deltas are taken at the frame rate of the audio or of the video.
        normalise: Whether each value is first scaled to unit variance over its speaker or, where
            speakers are not known, over its utterance. A network's features lose their speaker's
            mean instead.
    """

    method: ReductionMethod | None = None
    dimension: int | None = None
    splice_seconds: float | None = None
    delta_order: int | None = None
    delta_rate: DeltaRate | None = None
    normalise: bool | None = None

    def __post_init__(self) -> None:
        coerce_choices(self, method=ReductionMethod, delta_rate=DeltaRate)

    @property
    def base_method(self) -> ReductionMethod:
        """The method without MLLT."""
        return (self.method or ReductionMethod.NONE).base

    @property
    def needs_alignment(self) -> bool:
        """Whether models must have been trained first."""
        return bool(self.method and self.method.needs_alignment)

    def refuse_all(self, reason: str) -> None:
        """Raise `HtkavError` if any setting asks for a change of the visual features."""
        refuse_options(
            reason,
            reduce=None if self.method is ReductionMethod.NONE else self.method,
            dimensions=self.dimension,
            splice=self.splice_seconds,
            deltas=self.delta_order,
            deltas_at=self.delta_rate,
            normalise=self.normalise,
        )

    def refuse_unused(self) -> None:
        """Raise `HtkavError` for a setting that `method` ignores."""
        if self.base_method is ReductionMethod.NONE:
            refuse_options("--reduce names no reduction", dimensions=self.dimension)
        if not self.delta_order:
            refuse_options("there are no --deltas", deltas_at=self.delta_rate)


@dataclass(frozen=True)
class NoiseConfig:
    """How recordings are degraded.

    Attributes:
        kind: "white", "pink", "speech", "babble", or the path of a recording. With `snr_range`,
            several built-in kinds joined by commas, of which each utterance draws one.
        snr: The signal-to-noise ratio in dB. None adds no noise.
        video: A simulated fault of the video.
        seed: Together with an utterance's ID, it determines the noise.
        snr_range: Each utterance draws its SNR from this many dB either side of `snr`.
        augmentation: The range of a random warp of the mouth crops.
    """

    kind: PathLike = DEFAULT_NOISE_KIND
    snr: float | None = None
    video: VideoDegradation | None = None
    seed: int = 0
    snr_range: float = 0
    augmentation: Augmentation | None = None

    def __post_init__(self) -> None:
        coerce_choices(self, video=VideoDegradation)

    def create_generator(self, utterance_id: str) -> np.random.Generator:
        """Return the random number generator of an utterance."""
        key = repr((self.seed, utterance_id)).encode("utf-8", "backslashreplace")
        return np.random.default_rng(int(hashlib.sha256(key).hexdigest()[:20], 16))

    def to_index_values(self) -> dict[str, object]:
        """Return the settings under their names in `features.json`."""
        values = str(self.kind), self.snr, self.video, self.seed, self.snr_range
        return dict(zip(("kind", "snr", "fault", "seed", "spread"), values, strict=True))
