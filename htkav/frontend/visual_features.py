"""From a video to a feature vector for each frame, with a cache of the mouth crops."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav.corpus.utterance import Utterance, Video
from htkav.errors import HtkavError
from htkav.formats.arrays import open_arrays, write_arrays
from htkav.formats.models import FloatArray
from htkav.formats.parameters import UNITS_PER_SECOND, Features
from htkav.frontend.audio_loading import Waveform, get_recording_signature
from htkav.frontend.config import NONE, NoiseConfig
from htkav.frontend.external import compute_frame_starts, compute_span, measure_span
from htkav.frontend.front_end import FrontEnd
from htkav.frontend.locator import MouthLocator
from htkav.media.container import Frame, Image
from htkav.utils.choices import Modality
from htkav.utils.fingerprints import compute_fingerprint
from htkav.visual.augmentation import augment_crops
from htkav.visual.degradation import degrade_video
from htkav.visual.kinds import (
    EXTERNAL_KIND,
    LIP_SHAPE_KINDS,
    NETWORK_KIND,
    needs_colour,
    parse_kind,
)
from htkav.visual.timing import interpolate_frames
from htkav.visual.vectors import compute_visual_features
lazy from htkav.mouth.face_model import load_lip_model
lazy from htkav.mouth.geometry import Crop, convert_to_grey
lazy from htkav.mouth.lips import compute_lip_features
lazy from htkav.mouth.track import MouthTrack, track_file, track_frames

CACHE_NAME = "cache"
_MIN_COVERAGE = 0.5  # The fraction of the audio that the video must span, and the reverse.


class VisualFeatures(NamedTuple):
    """The vectors of the frames that show a face.

    Attributes:
        values: Of shape (frame_count, dimension).
        times: Of those frames on the recording's clock, in seconds.
        span: The start and the end of the whole video.
        warning: What the user should know of the track.
    """

    values: Features
    times: FloatArray
    span: FloatArray
    warning: str

    def resample(
        self,
        front_end: FrontEnd,
        start: float,
        end: float,
        frame_count: int | None,
        *,
        is_excerpt: bool,
    ) -> Features:
        """Return a vector for the middle of each audio frame.

        Args:
            front_end: Gives the frame period and the window.
            start: The start of the first frame on the video's clock, in seconds.
            end: The end of the frames, if `frame_count` is None.
            frame_count: The number of audio frames.
            is_excerpt: Whether the frames may be much shorter than the video.
        """
        shift = front_end.acoustic_config.targetrate / UNITS_PER_SECOND
        window = front_end.acoustic_config.windowsize / UNITS_PER_SECOND
        frame_count = frame_count or len(
            compute_frame_starts(front_end.acoustic_config, end - start)
        )
        times = start + window / 2 + shift * np.arange(frame_count)
        seconds = frame_count * shift
        if (overlap := np.ptp(np.clip(self.span, *times[[0, -1]]))) < _MIN_COVERAGE * np.ptp(times):
            raise HtkavError(f"its video spans only {overlap:.2f} s of {seconds:.2f} s of audio")
        video_seconds = np.ptp(self.span)
        if not is_excerpt and seconds + window < _MIN_COVERAGE * video_seconds - 0.04:
            raise HtkavError(
                f"its audio spans only {seconds:.2f} s of {video_seconds:.2f} s of video"
            )
        return interpolate_frames(self.values, self.times, times)


def track_recording(
    video: Path | Video, locator: MouthLocator, crop: Crop, *, colour: bool, frame_rate: float
) -> MouthTrack:
    """Find the mouth in a video file, in a directory of images at `frame_rate`, or in an array."""
    if isinstance(video, Path):
        return track_file(video, locator=str(locator), crop=crop, colour=colour, fps=frame_rate)
    needs_rgb = colour or locator.name in ("appearance", "mouth-map")
    if needs_rgb and video.frames.ndim == 3:
        raise HtkavError(f'the locator "{locator.name}" or the visual kind needs RGB frames')
    frames = (
        Frame(index / video.frame_rate, image if needs_rgb else convert_to_grey(image))
        for index, image in enumerate(video.frames)
    )
    return track_frames(frames, locator=str(locator), crop=crop, colour=colour)


def _load_track(
    video: Path | Video, front_end: FrontEnd, locator: MouthLocator, cache_roots: Sequence[Path]
) -> MouthTrack:
    """Find the mouth, unless a feature directory has the crops. The first directory keeps them."""
    crop = Crop.parse(front_end.crop)
    colour = needs_colour(front_end.visual)
    signature = get_recording_signature(video.resolve() if isinstance(video, Path) else video)
    fingerprint = compute_fingerprint(
        locator.get_signature(), crop, colour, front_end.fps, signature
    )
    paths = [root / CACHE_NAME / f"{fingerprint}.npz" for root in cache_roots]
    for path in paths:
        with contextlib.suppress(HtkavError), open_arrays(path, "a track") as arrays:
            track = MouthTrack._make(arrays[name] for name in MouthTrack._fields)
            with contextlib.suppress(OSError):
                os.link(path, paths[0])
            return track._replace(warning=str(track.warning))
    track = track_recording(video, locator, crop, colour=colour, frame_rate=front_end.fps)
    write_arrays(paths[0], track._asdict())
    return track


def convert_crops_to_grey(crops: Image) -> Image:
    """Return grey or RGB `crops` as (frame_count, height, width)."""
    return crops if crops.ndim == 3 else np.array(list(map(convert_to_grey, crops)))


def compute_crop_features(
    crops: Image,
    kind: str,
    crop: Crop,
    locator: MouthLocator,
    computed_parts: Mapping[str, Features] | None = None,
) -> Features:
    """Return the features (frame_count, dimension) of the visual `kind` for grey or RGB `crops`.

    `computed_parts` has those of the kinds "cnn" and "external", which need more than the crops.
    """
    grey_crops = convert_crops_to_grey(crops)
    blocks = []
    for part in parse_kind(kind):
        if computed_parts and part.name in computed_parts:
            blocks.append(computed_parts[part.name])
        elif part.name in (NETWORK_KIND, EXTERNAL_KIND):
            raise HtkavError(f'the visual kind "{part.name}" needs extract_features')
        elif part.name not in LIP_SHAPE_KINDS:
            blocks.append(compute_visual_features(grey_crops, part))
        elif crops.ndim == 3:
            raise HtkavError(f'the visual kind "{part.name}" needs RGB crops')
        else:
            blocks.append(compute_lip_features(crops, crop, part, load_lip_model(str(locator))))
    return np.hstack(blocks)


def compute_time_origin(
    utterance: Utterance, video_start: float, waveform: Waveform | None
) -> float:
    """Return the time on the video's clock, in seconds, that `utterance.start` counts from."""
    if waveform and Modality.AUDIO not in utterance.recordings:
        return waveform.start - utterance.start
    if waveform or utterance.is_segment:
        return video_start + (utterance.audio_offset or 0)
    return video_start


def _select_segment(
    utterance: Utterance, waveform: Waveform | None, centres: FloatArray, video_start: float
) -> slice:
    """Return the frames whose `centres`, in seconds, lie within the utterance."""
    if not utterance.is_segment:
        return slice(None)
    origin = compute_time_origin(utterance, video_start, waveform)
    start, end = np.searchsorted(centres - origin, [utterance.start, utterance.end or np.inf])
    if start == end:
        raise HtkavError(f"shows no face from {utterance.start} s to {utterance.end} s")
    return slice(start, end)


class MouthCrops(NamedTuple):
    """The crops of an utterance. The other fields are those of `VisualFeatures`."""

    images: Image
    times: FloatArray
    span: FloatArray
    warning: str


def load_crops(
    utterance: Utterance,
    waveform: Waveform | None,
    front_end: FrontEnd,
    cache_roots: Sequence[Path],
) -> MouthCrops:
    """Return the crops within an utterance, so that its features are normalised over it alone."""
    video = utterance.recordings[Modality.VISUAL]
    assert isinstance(video, Path | Video)
    locator = front_end.locator.select_utterance(utterance.id)
    track = _load_track(video, front_end, locator, cache_roots)
    times = track.times[track.has_face]
    span = compute_span(track.times, front_end.fps)
    centres = times + (span[1] - track.times[-1]) / 2
    segment = _select_segment(utterance, waveform, centres, span[0])
    return MouthCrops(track.crops[segment], times[segment], span, track.warning)


def measure_waveform(utterance: Utterance, fps: float) -> Waveform:
    """Return the place of an utterance's audio in its recording, with no samples."""
    start, end = measure_span(utterance, Modality.AUDIO, fps)
    return Waveform(np.empty(0, np.float32), start + utterance.start, end - start)


def load_aligned_crops(
    utterance: Utterance, front_end: FrontEnd, cache_roots: Sequence[Path]
) -> tuple[MouthCrops, float]:
    """Return the crops of an extracted utterance, and the time of its first feature vector."""
    has_audio = front_end.audio != NONE and Modality.AUDIO in utterance.features
    waveform = measure_waveform(utterance, front_end.fps) if has_audio else None
    crops = load_crops(utterance, waveform, front_end, cache_roots)
    start = compute_time_origin(utterance, crops.span[0], waveform) + utterance.start
    return crops, start + front_end.acoustic_config.windowsize / UNITS_PER_SECOND / 2


def extract_visual_features(
    utterance: Utterance,
    waveform: Waveform | None,
    front_end: FrontEnd,
    noise: NoiseConfig,
    cache_roots: Sequence[Path],
    external_path: Path | None = None,
) -> VisualFeatures:
    """Return the features of every frame of an utterance. `waveform` is its audio, if used."""
    source = front_end.external.get(Modality.VISUAL)
    if source and front_end.visual == EXTERNAL_KIND:
        span = measure_span(utterance, Modality.VISUAL, front_end.fps)
        values, times = source.read_features(external_path, float(np.ptp(span)))
        return VisualFeatures(values, span[0] + times, span, "")
    crops, times, span, warning = load_crops(utterance, waveform, front_end, cache_roots)
    if noise.video or noise.augmentation:
        rng = noise.create_generator(utterance.id)
        crops = degrade_video(crops, noise.video, rng) if noise.video else crops
        crops = augment_crops(crops, noise.augmentation, rng) if noise.augmentation else crops
    parts = {}
    if network := front_end.network:
        parts[NETWORK_KIND] = network.compute_features(convert_crops_to_grey(crops), times)
    if source:
        values, external_times = source.read_features(external_path, float(np.ptp(span)))
        parts[EXTERNAL_KIND] = interpolate_frames(values, span[0] + external_times, times)
    locator = front_end.locator.select_utterance(utterance.id)
    crop = Crop.parse(front_end.crop)
    values = compute_crop_features(crops, front_end.visual, crop, locator, parts)
    return VisualFeatures(values, times, span, warning)
