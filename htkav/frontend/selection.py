"""Choosing a front end from the user's settings and from what the recordings hold."""

import contextlib
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np

from htkav.corpus.corpus import Corpus
from htkav.corpus.utterance import Recording, Video
from htkav.engine.templates import Templates
from htkav.errors import HtkavError, refuse_options
from htkav.frontend.config import NONE, FeatureConfig, get_external_directory
from htkav.frontend.external import ExternalSource
from htkav.frontend.front_end import FrontEnd, create_acoustic_settings
from htkav.frontend.locator import MouthLocator
from htkav.frontend.pipeline import FeaturePipeline
from htkav.media.audio import Audio
from htkav.media.container import MediaInfo
from htkav.media.recordings import detect_modality, load_frames, read_media_info
from htkav.utils.choices import (
    DEFAULT_MOUTH_LOCATOR,
    DEFAULT_VISUAL_KIND,
    NARROWBAND_RATE,
    WIDEBAND_RATE,
    Modality,
)
from htkav.utils.files import PathLike
from htkav.visual.kinds import EXTERNAL_KIND, NETWORK_KIND, parse_kind, split_kind_paths
lazy from htkav.mouth.geometry import Crop

_DEFAULT_AUDIO = MediaInfo(WIDEBAND_RATE, 3.0)
# The cepstral mean of a shorter recording depends on its word, and is best kept.
_MIN_ZERO_MEAN_SECONDS = 1.2
_MAX_PROBE_COUNT = 200  # Utterances, spread over the corpus.
_MAX_VIDEO_PROBE_COUNT = 5
_PROBE_FRAME_COUNT = 31


def _probe_audio(recording: Recording) -> MediaInfo:
    if isinstance(recording, Audio):
        return MediaInfo(recording.rate, len(recording.samples) / recording.rate)
    try:
        return read_media_info(recording) if isinstance(recording, Path) else MediaInfo(0, 0)
    except HtkavError:
        return _DEFAULT_AUDIO  # Extraction will report the error.


def _get_median_audio(corpus: Corpus) -> MediaInfo | None:
    """Return the median sample rate and duration, or None if the recordings have no audio."""
    rates = []
    durations = []
    utterances = [utterance for utterance in corpus if utterance.get_recording(Modality.AUDIO)]
    for utterance in utterances[:: 1 + len(utterances) // _MAX_PROBE_COUNT]:
        recording = utterance.get_recording(Modality.AUDIO)
        if recording and (info := _probe_audio(recording)).rate:
            rates.append(info.rate)
            durations.append((utterance.end or info.seconds) - utterance.start)
    return MediaInfo(median_high(rates), median_high(durations)) if rates else None


def _is_image_directory(recording: Recording) -> bool:
    return isinstance(recording, Path) and recording.is_dir()


def _has_video(recording: Recording) -> bool:
    if isinstance(recording, Path):
        return recording.is_dir() or detect_modality(recording) != Modality.AUDIO
    return isinstance(recording, Video)


def _measure_video_rate(videos: list[Recording], fps: float) -> float:
    """Return the median frame rate, in Hz. `fps` is that of directories of images."""
    rates = []
    for video in videos[:: 1 + len(videos) // _MAX_VIDEO_PROBE_COUNT]:
        if isinstance(video, Video):
            rates.append(video.frame_rate)
        elif isinstance(video, Path):
            with contextlib.suppress(HtkavError):  # Extraction will report the error.
                frames = islice(load_frames(video, fps), _PROBE_FRAME_COUNT)
                steps = np.diff([frame.time for frame in frames])
                if steps.size and (steps > 0).all():
                    # Times may be rounded to 1 ms, so the steps that are not gaps are averaged.
                    rates.append(1 / float(steps[steps < 1.5 * np.median(steps)].mean()))
    return round(median_high(rates or [fps]), 2)


def replace_external(front_end: FrontEnd, config: FeatureConfig) -> tuple[FrontEnd, FeatureConfig]:
    """Apply the directories that `config` gives for the external kinds of `front_end`.

    Returns:
        The new front end, and `config` without the kinds that were applied.
    """
    external = dict(front_end.external)
    for modality, source in front_end.external.items():
        if directory := get_external_directory(getattr(config, modality)):
            external[modality] = replace(source, directory=str(Path(directory).absolute()))
            is_audio = modality is Modality.AUDIO
            config = replace(config, audio=None) if is_audio else replace(config, visual=None)
    return replace(front_end, external=external), config


def _select_visual(
    front_end: FrontEnd, corpus: Corpus, config: FeatureConfig, previous: FrontEnd
) -> FrontEnd:
    """Add the visual settings of `config`, or else of `previous`, to `front_end`."""
    visual, paths = split_kind_paths(config.visual) if config.visual else (previous.visual, {})
    parse_kind(visual)
    Crop.parse(crop := config.crop or previous.crop)
    fps = config.frame_rate or previous.fps
    network = None if config.visual else previous.network
    if model := paths.get(NETWORK_KIND):
        trained = FeaturePipeline.load(model).require_front_end(model)
        if not (network := trained.network):
            raise HtkavError(f"{model}: has no network, as it was not trained with --visual cnn")
        crop = config.crop or trained.crop
    source = None if config.visual else previous.external.get(Modality.VISUAL)
    if directory := paths.get(EXTERNAL_KIND):
        source = ExternalSource.probe(directory, corpus, Modality.VISUAL, fps)
    if source and visual == EXTERNAL_KIND:
        refuse_options("the visual features are external", mouth=config.mouth, crop=config.crop)
        video_rate = source.frame_rate
    else:
        videos = [video for u in corpus if (video := u.recordings.get(Modality.VISUAL))]
        video_rate = _measure_video_rate(videos, fps)
    front_end = replace(
        front_end,
        visual=visual,
        crop=crop,
        fps=fps,
        video_rate=video_rate,
        network=network,
        external=front_end.external | ({Modality.VISUAL: source} if source else {}),
    )
    return replace_locator(front_end, config.mouth or previous.mouth)


def replace_locator(front_end: FrontEnd, mouth: PathLike | None) -> FrontEnd:
    """Return the front end that finds the mouth by `mouth`, if that is given."""
    if not mouth:
        return front_end
    if front_end.visual == NONE:
        refuse_options("no video is used", mouth=mouth)
    return replace(front_end, mouth=str(MouthLocator.parse(mouth)))


def select_front_end(
    corpus: Corpus,
    config: FeatureConfig,
    templates: Templates,
    *,
    previous: FrontEnd | None = None,
    zero_mean: bool = True,
    default_visual: str = DEFAULT_VISUAL_KIND,
) -> FrontEnd:
    """Use the modalities that the recordings have, at 16 kHz unless most are of a lower rate.

    Args:
        corpus: The recordings.
        config: The user's settings.
        templates: They provide the default audio settings.
        previous: The front end whose visual settings are the defaults.
        zero_mean: Whether long recordings lose their cepstral mean.
        default_visual: The visual kind if neither `config` nor `previous` has one.
    """
    median_audio = None if config.audio == NONE else _get_median_audio(corpus)
    source_rate, seconds, _ = median_audio or _DEFAULT_AUDIO
    rate = config.sample_rate or (NARROWBAND_RATE if source_rate < WIDEBAND_RATE else WIDEBAND_RATE)
    zero_mean = zero_mean and seconds >= _MIN_ZERO_MEAN_SECONDS
    audio_directory = get_external_directory(config.audio)
    settings = create_acoustic_settings(
        "USER" if audio_directory else config.audio,
        config.config_files,
        templates,
        zero_mean=zero_mean,
    )
    front_end = FrontEnd("hcopy", rate, settings, NONE, DEFAULT_MOUTH_LOCATOR, fills_silence=True)
    if config.audio == NONE or not (median_audio or config.audio):
        refuse_options("no audio is used", rate=config.sample_rate)
        front_end = replace(front_end, audio="none")
    elif audio_directory:
        refuse_options("the audio features are external", rate=config.sample_rate)
        fps = config.frame_rate or front_end.fps
        source = ExternalSource.probe(audio_directory, corpus, Modality.AUDIO, fps)
        front_end = replace(front_end, audio="external", external={Modality.AUDIO: source})
    elif config.audio == "psf":
        front_end = replace(front_end, audio="psf")

    videos = [video for u in corpus if (video := u.recordings.get(Modality.VISUAL))]
    if previous is None:
        previous = replace(
            front_end, visual=default_visual if any(map(_has_video, videos)) else NONE
        )
    if (visual := config.visual or previous.visual) == NONE:
        refuse_options("no video is used", mouth=config.mouth, crop=config.crop)
    else:
        front_end = _select_visual(front_end, corpus, config, previous)
    if visual == NONE or not any(map(_is_image_directory, videos)):
        refuse_options("no directory of images is used", fps=config.frame_rate)
    if not front_end.modalities:
        default_reason = "there is neither audio nor video to use"
        raise HtkavError(corpus[0].errors.get(Modality.AUDIO, default_reason))
    return front_end
