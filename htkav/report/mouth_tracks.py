"""Mouth tracks as tables, contact sheets and annotated videos, for visual inspection."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from htkav.corpus.corpus import Corpus
from htkav.corpus.failures import Failures
from htkav.corpus.utterance import Utterance
from htkav.engine.runtime import Runtime
from htkav.errors import FatalError, HtkavError, prefix_errors, refuse_options
from htkav.formats.models import FloatArray
from htkav.frontend.locator import MouthLocator
from htkav.frontend.visual_features import track_recording
from htkav.media.container import Image, write_video
from htkav.media.recordings import load_frames
from htkav.mouth.export import export_crops
from htkav.mouth.face_model import load_lip_model
from htkav.mouth.geometry import Crop, invert_transform, transform_points
from htkav.mouth.lips import fit_lip_contours
from htkav.mouth.track import MouthTrack, get_pose
from htkav.mouth.track_file import write_track
from htkav.utils.choices import (
    DEFAULT_CROP,
    DEFAULT_FRAME_RATE,
    DEFAULT_MOUTH_LOCATOR,
    CropFormat,
    Modality,
)
from htkav.utils.files import write_file, write_lines
from htkav.utils.output_directory import OutputDirectory
from htkav.utils.parallel import map_in_threads
from htkav.visual.kinds import LIP_SHAPE_KINDS, VisualPart, parse_kind

_logger = logging.getLogger(__name__)

_WARNINGS_NAME = "doubtful.txt"
_SHEET_COLUMN_COUNT = 15
_MAX_SHEET_CROP_COUNT = 150
_SHEET_FRAME_COUNT = 4
_SUBPIXEL_BITS = 4
_CAPTION_HEIGHT = 15
_MIN_CAPTION_WIDTH = 48
_CAPTION_FONT_SCALE = 0.4
_WHITE = (255, 255, 255)
_GREEN = (60, 220, 60)
_RED = (230, 60, 60)
_YELLOW = (255, 230, 40)


@dataclass(frozen=True)
class MouthTrackingConfig:
    """How the mouth is located and cropped.

    Attributes:
        locator: Locates the mouth.
        crop: The size of the mouth image, and its fraction of the face.
        frame_rate: Of directories of images, in Hz. None is the default.
        contour: The kind of lip contour to fit, if any.
    """

    locator: MouthLocator
    crop: Crop
    frame_rate: float | None = None
    contour: VisualPart | None = None

    @classmethod
    def parse(
        cls,
        *,
        locator: str | None = None,
        crop: str | None = None,
        frame_rate: float | None = None,
        contour: str | None = None,
    ) -> Self:
        """Validate the values of `--mouth`, `--crop`, `--fps` and `--contour`."""
        contour_kind = parse_kind(contour)[0] if contour else None
        if contour_kind and contour_kind.name not in LIP_SHAPE_KINDS:
            raise HtkavError(f'--contour "{contour}" is not one of {", ".join(LIP_SHAPE_KINDS)}')
        return cls(
            MouthLocator.parse(locator or DEFAULT_MOUTH_LOCATOR),
            Crop.parse(crop or DEFAULT_CROP),
            frame_rate,
            contour_kind,
        )

    @property
    def effective_frame_rate(self) -> float:
        """`frame_rate` or its default, in Hz."""
        return self.frame_rate or DEFAULT_FRAME_RATE


class LipTrack(NamedTuple):
    """A mouth track in colour, and any lip contours of shape (crop_count, point_count, 2)."""

    track: MouthTrack
    contours: FloatArray | None


class MouthReport(NamedTuple):
    """The lines `ID: warning` of `doubtful.txt`, and the reason for each failure by its ID."""

    warning_lines: list[str]
    failures: dict[str, str]


def track_lips(path: Path, config: MouthTrackingConfig, utterance_id: str) -> LipTrack:
    """Track the mouth, and fit the lip contours if `config` has a contour kind.

    Args:
        path: A video, an image, or a directory of images.
        config: The settings of tracking.
        utterance_id: Selects the track if the locator is a directory of tracks.

    Returns:
        The track, and a contour for each of its crops.
    """
    locator = config.locator.select_utterance(utterance_id)
    track = track_recording(
        path, locator, config.crop, colour=True, frame_rate=config.effective_frame_rate
    )
    if not config.contour:
        return LipTrack(track, None)
    lip_model = load_lip_model(str(locator))
    return LipTrack(track, fit_lip_contours(track.crops, config.crop, config.contour, lip_model)[0])


def _draw_polygon(image: Image, points: FloatArray, colour: tuple[int, int, int]) -> None:
    thickness = 1 + min(image.shape[:2]) // 400
    vertices = np.rint(2**_SUBPIXEL_BITS * points).astype(np.int32)
    cv2.polylines(image, [vertices], True, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _annotate_frames(
    path: Path, config: MouthTrackingConfig, lip_track: LipTrack
) -> Iterator[Image]:
    """Yield each frame with its crop box, which is red where no face was detected."""
    track, contours = lip_track
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * config.crop.size - 0.5
    crop_indexes = track.has_face.cumsum() - 1
    for index, frame in enumerate(load_frames(path, config.effective_frame_rate, colour=True)):
        image = frame.image.copy()
        pose = get_pose(track.boxes[index], config.crop)
        box = transform_points(config.crop.get_transform(pose), corners)
        _draw_polygon(image, box, _GREEN if track.has_face[index] else _RED)
        if contours is not None and track.has_face[index]:
            _draw_polygon(image, transform_points(pose, contours[crop_indexes[index]]), _YELLOW)
        yield image


def _sample_indexes(length: int, sample_count: int) -> list[int]:
    return np.linspace(0, length - 1, sample_count).round().astype(int).tolist()


def _create_caption_row(captions: Sequence[str], column_width: int, width: int) -> Image:
    """Return a row of text, `width` pixels wide. Narrow columns share the first one's caption."""
    row = np.zeros((_CAPTION_HEIGHT, width, 3), np.uint8)
    font = cv2.FONT_HERSHEY_SIMPLEX
    for column in range(0, len(captions), math.ceil(_MIN_CAPTION_WIDTH / column_width)):
        origin = column * column_width + 2, _CAPTION_HEIGHT - 3
        text = captions[column].encode(errors="replace").decode()  # OpenCV rejects surrogates.
        cv2.putText(row, text, origin, font, _CAPTION_FONT_SCALE, _WHITE, 1, cv2.LINE_AA)
    return row


def _add_time_captions(tiles: Image, times: Iterable[float], tile_width: int) -> Image:
    """Return a row of tiles with the time of each above it."""
    captions = [f"{time:.2f} s" for time in times]
    return np.vstack([_create_caption_row(captions, tile_width, tiles.shape[1]), tiles])


def _create_frame_strip(frames: Iterator[Image], times: FloatArray, width: int) -> Image:
    """Return a few evenly spaced frames side by side, `width` pixels wide in all."""
    indexes = _sample_indexes(len(times), _SHEET_FRAME_COUNT)
    images = {index: image for index, image in enumerate(frames) if index in indexes}
    frame_height, frame_width = images[0].shape[:2]
    tile_width, padding = divmod(width, _SHEET_FRAME_COUNT)
    size = tile_width, max(tile_width * frame_height // frame_width, 1)
    tiles = [cv2.resize(images[index], size, interpolation=cv2.INTER_AREA) for index in indexes]
    strip = np.pad(np.hstack(tiles), ((0, 0), (0, padding), (0, 0)))
    return _add_time_captions(strip, times[indexes], tile_width)


def _create_crop_grid(crop: Crop, lip_track: LipTrack) -> Image:
    """Return evenly spaced crops in rows. The tile of a frame without a face is red."""
    track, contours = lip_track
    frame_count = len(track.times)
    frame_indexes = _sample_indexes(frame_count, min(frame_count, _MAX_SHEET_CROP_COUNT))
    tile_count = math.ceil(len(frame_indexes) / _SHEET_COLUMN_COUNT) * _SHEET_COLUMN_COUNT
    tiles = np.zeros((tile_count, crop.height, crop.width, 3), np.uint8)
    crop_indexes = track.has_face.cumsum() - 1
    face_to_crop = invert_transform(crop.get_transform(np.eye(3)))
    for tile, frame_index in zip(tiles, frame_indexes, strict=False):
        if not track.has_face[frame_index]:
            tile[:] = _RED
            continue
        crop_index = crop_indexes[frame_index]
        tile[:] = track.crops[crop_index]
        if contours is not None:
            _draw_polygon(tile, transform_points(face_to_crop, contours[crop_index]), _YELLOW)
    rows = map(np.hstack, batched(tiles, _SHEET_COLUMN_COUNT, strict=True))
    row_times = batched(track.times[frame_indexes], _SHEET_COLUMN_COUNT, strict=False)
    return np.vstack(
        [_add_time_captions(*row, crop.width) for row in zip(rows, row_times, strict=True)]
    )


def _encode_contact_sheet(
    path: Path, utterance_id: str, config: MouthTrackingConfig, lip_track: LipTrack
) -> bytes:
    """Return a PNG image of the utterance ID, a few annotated frames and the crops."""
    grid = _create_crop_grid(config.crop, lip_track)
    frames = _annotate_frames(path, config, lip_track)
    width = grid.shape[1]
    title = _create_caption_row([utterance_id], width, width)
    strip = _create_frame_strip(frames, lip_track.track.times, width)
    return cv2.imencode(".png", np.vstack([title, strip, grid])[..., ::-1])[1].tobytes()


def _write_track_files(
    directory: OutputDirectory,
    path: Path,
    utterance_id: str,
    config: MouthTrackingConfig,
    *,
    include_video: bool,
    crop_format: CropFormat | None,
) -> MouthTrack:
    """Write the files of one recording. A track that the user edited is kept, and drawn."""
    track_name = f"{utterance_id}.csv"
    track_path = directory.path / track_name
    is_edited = directory.get_conflict(track_name)
    if is_edited:
        _logger.warning("%s: is kept, as it is not as htkav wrote it", track_path)
        config = replace(config, locator=MouthLocator.from_track(track_path))
    lip_track = track_lips(path, config, utterance_id)
    track = lip_track.track
    if not is_edited:
        columns = track.times, track.boxes, track.has_face
        directory.write(track_name, lambda target: write_track(target, *columns, config.crop))
    sheet = _encode_contact_sheet(path, utterance_id, config, lip_track)
    directory.write(f"{utterance_id}.png", partial(write_file, content=sheet), keep_conflict=True)
    if include_video:
        frames = _annotate_frames(path, config, lip_track)
        write_frames = partial(write_video, images=frames, fps=track.frame_rate)
        directory.write(f"{utterance_id}.mp4", write_frames, keep_conflict=True)
    if crop_format:
        write_crops = partial(export_crops, track=track, crop_format=crop_format)
        directory.write(f"{utterance_id}.{crop_format}", write_crops, keep_conflict=True)
    return track


def _check_settings(corpus: Corpus, output_directory: Path, config: MouthTrackingConfig) -> None:
    recordings = (recording for utterance in corpus for recording in utterance.recordings.values())
    if not any(isinstance(recording, Path) and recording.is_dir() for recording in recordings):
        refuse_options("no directory of images is used", fps=config.frame_rate)
    track_path = config.locator.path if config.locator.is_track else None
    if track_path and track_path.resolve().is_relative_to(output_directory.resolve()):
        raise HtkavError(
            f"{output_directory}: contains the tracks that --mouth reads; use another directory"
        )


def write_mouth_report(
    corpus: Corpus,
    output_directory: Path,
    config: MouthTrackingConfig,
    runtime: Runtime,
    *,
    include_video: bool = False,
    crop_format: CropFormat | None = None,
) -> MouthReport:
    """Write each utterance's track `ID.csv` and contact sheet `ID.png`, and `doubtful.txt`.

    Args:
        corpus: Utterances whose videos are on disk.
        output_directory: Receives the files.
        config: The settings of tracking.
        runtime: Provides the job count, the progress display and the overwrite setting.
        include_video: Whether to write the annotated video `ID.mp4` too.
        crop_format: If given, the crops are written as `ID.npy` or `ID.mp4` too.

    Returns:
        The warnings and the failures.

    Raises:
        HtkavError: Every utterance failed.
    """

    def process_utterance(utterance: Utterance) -> tuple[str, bool]:
        """Return the utterance's warnings or its error, and whether it failed."""
        path = utterance.recordings.get(Modality.VISUAL)
        if not isinstance(path, Path):
            return utterance.errors.get(Modality.VISUAL, f"{utterance.id}: has no video"), True
        try:
            with prefix_errors(path):
                track = _write_track_files(
                    directory,
                    path,
                    utterance.id,
                    config,
                    include_video=include_video,
                    crop_format=crop_format,
                )
        except FatalError:
            raise
        except HtkavError as error:
            return str(error), True
        return "; ".join(track.list_warnings()), False

    if include_video and crop_format is CropFormat.MP4:
        raise HtkavError("--video and --export mp4 both write ID.mp4; use one at a time")
    _check_settings(corpus, output_directory, config)
    guard = runtime.create_guard(corpus.list_files(), config.locator.list_files())
    suffixes = [".csv", ".png"]
    if include_video:
        suffixes.append(".mp4")
    if crop_format:
        suffixes.append(f".{crop_format}")
    warning_lines = []
    errors = {}
    with runtime.open_output(output_directory, "mouths", guard) as directory:
        directory.check_protection(u.id + suffix for u in corpus for suffix in suffixes)
        results = map_in_threads(process_utterance, corpus.utterances)
        results_with_progress = runtime.progress(results, len(corpus), "Tracking mouths")
        for utterance, (message, has_failed) in zip(corpus, results_with_progress, strict=True):
            if message:
                warning_lines.append(f"{utterance.id}: {message}")
            if has_failed:
                errors[utterance.id] = message
                if crop_format:  # Crops from an earlier run must not pass for this one's.
                    directory.remove(f"{utterance.id}.{crop_format}")
        write_warnings = partial(write_lines, lines=warning_lines)
        directory.write(_WARNINGS_NAME, write_warnings, keep_conflict=True)
    if errors and len(errors) == len(corpus):
        raise HtkavError(next(iter(errors.values())))
    failures = Failures()
    for utterance_id, reason in errors.items():
        failures.add(utterance_id, reason)
    return MouthReport(warning_lines, failures)
