"""The resolved settings that turn a recording into features, as directories store them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from htkav.acoustic.analysis import AcousticConfig
from htkav.corpus.feature_index import NETWORK_NAME
from htkav.engine.templates import Templates
from htkav.errors import HtkavError, prefix_errors
from htkav.formats.config import create_config, parse_config, read_config, write_config
from htkav.formats.kinds import Kind
from htkav.frontend.config import NONE
from htkav.frontend.external import ExternalSource
from htkav.frontend.locator import MouthLocator
from htkav.neural.network import Network
from htkav.tools.common.settings import check_settings
from htkav.utils.choices import (
    DEFAULT_AUDIO_KIND,
    DEFAULT_CROP,
    DEFAULT_FRAME_RATE,
    Modality,
)
from htkav.utils.files import PathLike
from htkav.utils.indexes import StoredSettings, check_stored_settings
from htkav.visual.kinds import EXTERNAL_KIND, NETWORK_KIND

_logger = logging.getLogger(__name__)

AUDIO_KINDS = {"mfcc": "MFCC_0_D_A", "plp": "PLP_0_D_A", "fbank": "FBANK_D_A", "psf": "USER_D_A"}
_ACOUSTIC_SETTINGS = {"TARGETKIND", *(setting.name.upper() for setting in fields(AcousticConfig))}
# These would change HCopy's result, but a feature or model directory cannot hold them.
_UNSUPPORTED = ("HWAVEFILTER", "HPARMFILTER", "STEREOMODE", "CMEANDIR", "VARSCALEDIR", "VARSCALEFN")


@dataclass(frozen=True)
class FrontEnd:
    """The field names are those of the stored indexes.

    Attributes:
        audio: What computes the audio features.
        rate: The rate that audio is resampled to, in Hz.
        settings: HTK's settings of the audio analysis, whose frame rate the video takes too.
        visual: A visual kind, or "none".
        mouth: The mouth locator. A directory that names none was made with "cascade".
        crop: The size of the mouth image, and its fraction of the face.
        fps: The frame rate of directories of images.
        fills_silence: Whether room tone replaces digital silence. A directory that does not say so
            was trained on digital silence as it was.
        video_rate: The median frame rate of the videos that it was chosen for, in Hz.
        network: Computes the visual kind "cnn". None until it has been trained.
        external: Where the kind "external" of each modality is read from.
    """

    audio: Literal["hcopy", "psf", "external", "none"]
    rate: int
    settings: StoredSettings
    visual: str
    mouth: str = "cascade"
    crop: str = DEFAULT_CROP
    fps: float = DEFAULT_FRAME_RATE
    fills_silence: bool = field(default=False, compare=False)
    video_rate: float | None = None
    network: Network | None = None
    external: dict[Modality, ExternalSource] = field(default_factory=dict)

    @property
    def acoustic_config(self) -> AcousticConfig:
        """The settings of the analysis."""
        return AcousticConfig.from_config(create_config(self.settings))

    @property
    def audio_kind(self) -> Kind:
        """The parameter kind of the audio features."""
        return Kind.parse(self.settings.get("TARGETKIND", ""))

    @property
    def locator(self) -> MouthLocator:
        """The mouth locator."""
        return MouthLocator.from_stored(self.mouth)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """The modalities that it computes."""
        return tuple(m for m in Modality.AV.streams if getattr(self, m) != NONE)

    @property
    def visual_rate(self) -> float:
        """The frame rate of the visual features before they are upsampled, in Hz."""
        return self.video_rate or self.fps

    @property
    def uses_waveform(self) -> bool:
        """Whether the audio features are computed here, so that noise can be added."""
        return self.audio not in (NONE, EXTERNAL_KIND)

    @property
    def uses_only_crops(self) -> bool:
        """Whether all the visual features are computed here, so that the video can be altered."""
        return self.visual != NONE and Modality.VISUAL not in self.external

    @property
    def has_network_kind(self) -> bool:
        """Whether the visual kind includes "cnn"."""
        return NETWORK_KIND in self.visual.split("+")

    def select(self, modalities: Collection[Modality]) -> FrontEnd:
        """Return the front end that computes only `modalities`."""
        external = {m: source for m, source in self.external.items() if m in modalities}
        audio = self.audio if Modality.AUDIO in modalities else "none"
        front_end = replace(self, audio=audio, external=external)
        if Modality.VISUAL in modalities:
            return front_end
        return replace(front_end, visual=NONE, video_rate=None, network=None)

    def combine_with_visual(self, other: FrontEnd) -> FrontEnd:
        """Return the front end with the audio settings of this one, and the visual of `other`."""
        return replace(
            other,
            audio=self.audio,
            rate=self.rate,
            settings=self.settings,
            fills_silence=self.fills_silence,
            external=self.external | other.external,
        )

    def read_network(self, directory: Path) -> FrontEnd:
        """Return the front end with the ONNX model that `directory` stores for any network."""
        network = self.network and self.network.read_content(directory / NETWORK_NAME)
        return replace(self, network=network)

    def get_stream_settings(self, modality: Modality) -> object:
        """Return what decides the values of one modality, before any projection."""
        if modality is Modality.AUDIO:
            return self.audio, self.rate, self.acoustic_config, self.audio_kind
        return self.visual, self.crop, self.acoustic_config.targetrate, self.network

    def write_config(self, path: Path, **extra_settings: str) -> None:
        """Write the configuration with which HCopy codes WAV files of this rate."""
        write_config(path, create_config({"SOURCEFORMAT": "WAV"} | self.settings | extra_settings))

    def apply_config_edits(self, path: Path) -> FrontEnd:
        """Return the front end with the user's changes to the file of `write_config`."""
        if self.audio != "hcopy" or not path.is_file():
            return self
        config = read_config(path).get_view("HPARM", "HWAVE", "HSHELL", "HCOPY")
        edited = {name: config.get_string(name) for _, name in config.settings if config.find(name)}
        stored = {"SOURCEFORMAT": "WAV"} | self.settings
        if not (changed := sorted(n for n in stored | edited if stored.get(n) != edited.get(n))):
            return self
        with prefix_errors(path):
            check_stored_settings(edited)
        if edited.pop("SOURCEFORMAT", "") != "WAV" or "TARGETKIND" not in edited:
            raise HtkavError(f"{path}: must keep SOURCEFORMAT = WAV and a TARGETKIND")
        _logger.warning("%s: differs from the settings of training in %s", path, ", ".join(changed))
        return replace(self, settings=edited)


def read_acoustic_settings(config_files: Sequence[PathLike]) -> dict[str, str]:
    """Read the settings of the analysis from HTK configurations. Those about files do not apply."""
    config = read_config(*config_files).get_view("HPARM")
    for warning in check_settings(config):
        _logger.warning("%s", warning)
    for setting in config.settings.values():
        if setting.name in _UNSUPPORTED:
            raise HtkavError(
                f"{setting.origin}: {setting.name} is supported only by the drop-in tools; remove "
                "it, or make the parameter files with HCopy"
            )
    AcousticConfig.from_config(config)
    return {
        name: config.get_string(name) for name in sorted(_ACOUSTIC_SETTINGS) if config.find(name)
    }


def create_acoustic_settings(
    audio: str | None, config_files: Sequence[PathLike], templates: Templates, *, zero_mean: bool
) -> dict[str, str]:
    """Return the template's settings under the user's.

    Args:
        audio: The name of an audio kind, which takes precedence over TARGETKIND.
        config_files: The user's configurations.
        templates: They provide `hcopy.conf.j2`.
        zero_mean: Whether the names in `AUDIO_KINDS` imply `_Z`.
    """
    user_settings = read_acoustic_settings(config_files)
    configured_name = user_settings.pop("TARGETKIND", DEFAULT_AUDIO_KIND)
    name = audio if audio and audio != NONE else configured_name
    try:
        kind = Kind.parse(AUDIO_KINDS.get(name, name))
    except HtkavError as error:
        raise HtkavError(f"{error}: give {', '.join(AUDIO_KINDS)}, none or HTK's name") from None
    if zero_mean and name in AUDIO_KINDS:
        kind = kind.add_qualifiers("Z")
    text = templates.render("hcopy.conf", kind=str(kind.remove_qualifiers("CK")))
    defaults = parse_config("hcopy.conf.j2", text.split("\n")).settings.values()
    settings = {setting.name: setting.value for setting in defaults} | user_settings
    with prefix_errors("hcopy.conf.j2"):
        check_stored_settings(settings)
    acoustic_config = AcousticConfig.from_config(create_config(settings))
    if not 0 < acoustic_config.targetrate <= acoustic_config.windowsize:
        raise HtkavError("TARGETRATE must be above 0 and at most WINDOWSIZE (both in 100 ns)")
    return settings
