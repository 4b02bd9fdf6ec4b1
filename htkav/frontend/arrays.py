"""Features of arrays and of single files, with no corpus."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.convert import convert_parameters
from htkav.corpus.utterance import create_audio, create_video
from htkav.engine.templates import Templates
from htkav.errors import prefix_errors
from htkav.formats.config import create_config
from htkav.formats.kinds import Kind
from htkav.formats.parameters import UNITS_PER_SECOND, Features, Parameters
from htkav.frontend.front_end import AUDIO_KINDS, create_acoustic_settings
from htkav.frontend.locator import MouthLocator
from htkav.frontend.visual_features import compute_crop_features, track_recording
from htkav.media.audio import mix_down
from htkav.utils.choices import (
    DEFAULT_CROP,
    DEFAULT_FRAME_RATE,
    DEFAULT_MOUTH_LOCATOR,
    DEFAULT_VISUAL_KIND,
)
from htkav.utils.files import PathLike
lazy from htkav.mouth.geometry import Crop
lazy from htkav.mouth.track import MouthTrack


def compute_mfcc(
    samples: ArrayLike, *, sample_rate: int, kind: str = AUDIO_KINDS["mfcc"]
) -> Features:
    """Compute HCopy's features of a waveform, with a 25 ms window every 10 ms.

    Args:
        samples: Of shape (sample_count[, channel_count]): int16, int32, or floats from -1 to 1.
        sample_rate: In Hz. The audio is not resampled.
        kind: An HTK parameter kind, such as "MFCC_0_D_A_Z" or "FBANK".

    Returns:
        Features of shape (frame_count, dimension); 39 for the default kind.
    """
    waveform = mix_down(create_audio(samples, sample_rate).samples)[:, None]
    settings = create_acoustic_settings(kind, (), Templates(), zero_mean=False)
    data = Parameters(waveform, UNITS_PER_SECOND / sample_rate, Kind("WAVEFORM"))
    config = AcousticConfig.from_config(create_config(settings))
    return convert_parameters(data, Kind.parse(settings["TARGETKIND"]), config).values


def track_mouth(
    video: PathLike | ArrayLike,
    *,
    locator: PathLike = DEFAULT_MOUTH_LOCATOR,
    crop: str = DEFAULT_CROP,
    colour: bool = False,
    frame_rate: float = DEFAULT_FRAME_RATE,
) -> MouthTrack:
    """Find and crop the mouth in every frame.

    Args:
        video: A video file, a directory of numbered images, or uint8 frames of shape
            (frame_count, height, width[, 3]).
        locator: A value of `--mouth`.
        crop: The size of the crops, as "WIDTHxHEIGHT[@FRACTION_OF_THE_FACE]".
        colour: Whether the crops are RGB, and not grey.
        frame_rate: In Hz, for images and arrays.

    Returns:
        The track. Its `times` (in seconds), `has_face` and `boxes` have a row for each frame, and
        its `crops` one for each frame that has a face.
    """
    source = (
        Path(video) if isinstance(video, str | os.PathLike) else create_video(video, frame_rate)
    )
    with prefix_errors(source if isinstance(source, Path) else "the video"):
        return track_recording(
            source,
            MouthLocator.parse(locator),
            Crop.parse(crop),
            colour=colour,
            frame_rate=frame_rate,
        )


def compute_visual_features(
    crops: ArrayLike, *, kind: str = DEFAULT_VISUAL_KIND, crop: str = DEFAULT_CROP
) -> Features:
    """Compute any visual kind from mouth crops.

    Args:
        crops: uint8 images of shape (frame_count, height, width[, 3]). The kinds that measure the
            lips' shape need RGB.
        kind: A value of `--visual`, such as "dct:60+flow-y:30".
        crop: Its fraction of the face is what `crops` span; only the shape kinds use it.

    Returns:
        Features of shape (frame_count, dimension), at the frame rate of the video.
    """
    images = np.ascontiguousarray(create_video(crops, DEFAULT_FRAME_RATE).frames)
    geometry = Crop(images.shape[2], images.shape[1], Crop.parse(crop).span)
    return compute_crop_features(images, kind, geometry, MouthLocator(DEFAULT_MOUTH_LOCATOR))
