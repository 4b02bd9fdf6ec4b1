"""The accuracy of a mouth locator on labelled faces (Lucey 4.3.1 and 5.1.6)."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from htkav.engine.runtime import Runtime
from htkav.errors import FatalError, HtkavError
from htkav.formats.models import FloatArray
from htkav.frontend.locator import MouthLocator
from htkav.media.recordings import load_frames
from htkav.mouth.face_model import SHIPPED_MODEL_PATH, read_face_model
from htkav.mouth.geometry import get_landmarks, transform_points
from htkav.mouth.labelled import LabelledFace, sample_patches
from htkav.mouth.locators.appearance import PATCH_SIZES
from htkav.mouth.locators.registry import DETECTOR_NAMES, create_detector
from htkav.mouth.track import get_pose
from htkav.report.charts import open_figure, plot_det_curves, save_figure
from htkav.report.mouth_tracks import MouthTrackingConfig, track_lips
from htkav.report.text_tables import format_table
from htkav.scoring.detection import compute_det_curve
from htkav.utils.parallel import map_in_threads

_DETECTION_THRESHOLD = 0.25  # A smaller error, in interocular distances, counts as a detection.
_PATCH_COUNTS = (4, 120)  # The positive and the negative patches of each face.
_MOUTH_LANDMARK = 2  # The index of the mouth, after the two eyes.
_LIP_CORNERS = [0, 6]  # Their indexes in a lip contour.


def _locate_landmarks(path: Path, config: MouthTrackingConfig) -> dict[int, FloatArray]:
    """Return the (3, 2) eye and mouth positions in each frame that has a face, by frame index."""
    if not config.contour and config.locator.name in DETECTOR_NAMES:
        frames = load_frames(path, config.effective_frame_rate, colour=True)
        return create_detector(str(config.locator))([frame.image for frame in frames])
    try:
        track, contours = track_lips(path, config, path.stem)
    except FatalError:
        raise
    except HtkavError:
        return {}
    landmarks = {}
    for crop_index, frame_index in enumerate(np.flatnonzero(track.has_face).tolist()):
        pose = get_pose(track.boxes[frame_index], config.crop)
        landmarks[frame_index] = get_landmarks(pose)
        if contours is not None:
            centre = contours[crop_index, _LIP_CORNERS].mean(axis=0)
            landmarks[frame_index][_MOUTH_LANDMARK] = transform_points(pose, centre)
    return landmarks


def _compute_errors(face: LabelledFace, landmarks: FloatArray | None) -> tuple[float, float]:
    """Return the larger eye error and the mouth error, in interocular distances."""
    if landmarks is None:
        return np.inf, np.inf
    distances = np.linalg.norm(landmarks - face.landmarks, axis=1)
    distances /= np.linalg.norm(face.landmarks[1] - face.landmarks[0])
    return distances[:_MOUTH_LANDMARK].max(), distances[_MOUTH_LANDMARK]


def _format_error_row(name: str, errors: Sequence[tuple[float, float]]) -> list[str]:
    detection_rates = 100 * (np.array(errors) < _DETECTION_THRESHOLD).mean(axis=0)
    return [
        name,
        str(len(errors)),
        *(f"{rate:.1f}" for rate in detection_rates),
        *(f"{median:.3f}" for median in np.median(errors, axis=0)),
    ]


def tabulate_landmark_errors(
    faces: Sequence[LabelledFace], config: MouthTrackingConfig, runtime: Runtime
) -> str:
    """Run a locator on labelled faces, and compare its landmarks with the labels.

    Args:
        faces: The images or video frames, with their eye and mouth positions.
        config: The locator. With a contour, the mouth is the midpoint of the lip corners.
        runtime: Provides the job count and the progress display.

    Returns:
        A text table with a row for each speaker and one for all: the eye and mouth detection rates
        in per cent, and the median errors in interocular distances.
    """
    faces_by_path = defaultdict(list)
    for face in faces:
        faces_by_path[face.path].append(face)
    errors_by_speaker = defaultdict(list)
    with runtime.activate():
        results = map_in_threads(partial(_locate_landmarks, config=config), list(faces_by_path))
        file_landmarks = runtime.progress(results, len(faces_by_path), "Locating")
        for file_faces, landmarks in zip(faces_by_path.values(), file_landmarks, strict=True):
            for face in file_faces:
                errors = _compute_errors(face, landmarks.get(face.frame))
                errors_by_speaker[face.speaker].append(errors)
    rows = [["speaker", "faces", "eyes found %", "mouth found %", "eye error", "mouth error"]]
    for speaker in sorted(filter(None, errors_by_speaker)):
        rows.append(_format_error_row(speaker, errors_by_speaker[speaker]))
    all_errors = [pair for pairs in errors_by_speaker.values() for pair in pairs]
    return format_table([*rows, _format_error_row("all", all_errors)])


def plot_detector_curves(
    faces: Sequence[LabelledFace], locator: MouthLocator, output_path: Path
) -> str:
    """Plot the DET curve of each patch score of the appearance model, for eyes and for mouths.

    Args:
        faces: The faces from which positive and negative patches are sampled.
        locator: Selects the model if it is `appearance:FILE`. Otherwise the shipped one is used.
        output_path: A PNG, SVG or PDF file.

    Returns:
        A text table of the equal error rates, in per cent.
    """
    model_path = locator.path if locator.name == "appearance" else None
    model = read_face_model(model_path or SHIPPED_MODEL_PATH)
    generator = np.random.default_rng(0)
    patches_by_part = defaultdict(list)
    for face in faces:
        image = face.read_image()
        for part in PATCH_SIZES:
            patches = sample_patches(image, face.landmarks, part, _PATCH_COUNTS, generator)
            patches_by_part[part].append(patches)
    rows = [["EER %", *model.detectors["eye"]]]
    with open_figure(13, 4.2) as figure:
        for axes, part in zip(figure.subplots(1, 2), patches_by_part, strict=True):
            positives, negatives = map(np.concatenate, zip(*patches_by_part[part], strict=True))
            curves = {
                name: compute_det_curve(detector.score(positives), detector.score(negatives))
                for name, detector in model.detectors[part].items()
            }
            plot_det_curves(axes, curves)
            axes.set_title(part)
            rows.append([part, *(f"{100 * c.compute_eer()[0]:.1f}" for c in curves.values())])
        save_figure(figure, output_path)
    return format_table(rows)
