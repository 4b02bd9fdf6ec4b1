"""Mouth crops as files for other programs."""

from pathlib import Path

import numpy as np

from htkav.media.container import write_video
from htkav.mouth.geometry import convert_to_grey
from htkav.mouth.track import MouthTrack
from htkav.utils.choices import CropFormat
from htkav.utils.files import open_atomic


def export_crops(path: Path, track: MouthTrack, crop_format: CropFormat) -> None:
    """Write one greyscale crop for each frame. A frame without a face has the nearest one's crop.

    Args:
        path: Output file.
        track: Provides the crops and the frame rate.
        crop_format: A uint8 array of shape (frame_count, height, width), or a video.
    """
    crop_positions = np.interp(track.times, track.times[track.has_face], range(len(track.crops)))
    crops = [convert_to_grey(track.crops[index]) for index in crop_positions.round().astype(int)]
    if crop_format is CropFormat.MP4:
        write_video(path, crops, track.frame_rate, best_quality=True)
    else:
        with open_atomic(path) as file:
            np.save(file, np.array(crops))
