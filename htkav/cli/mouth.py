"""`htkav mouth` and `htkav locator`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from htkav.cli.groups import create_local_runtime, exit_on_failures, with_option_groups
from htkav.cli.options import (
    Crop,
    Fps,
    Mouth,
    Overwrite,
    Sources,
    create_option,
    create_output_option,
)
from htkav.utils.choices import CropFormat
lazy from htkav.corpus.corpus import Corpus
lazy from htkav.engine.runtime import Runtime
lazy from htkav.mouth.face_model import FACE_MODEL_FILE_TYPE
lazy from htkav.mouth.labelled import read_labelled_faces
lazy from htkav.mouth.training import train_face_model
lazy from htkav.report.charts import get_image_type
lazy from htkav.report.locator_accuracy import plot_detector_curves, tabulate_landmark_errors
lazy from htkav.report.mouth_tracks import MouthTrackingConfig, write_mouth_report
lazy from htkav.utils.output_guard import OutputGuard, create_parent

LandmarkTables = Annotated[
    list[Path],
    Argument(metavar="TABLE...", help="CSV files of images with their eye and mouth positions."),
]
Contour = Annotated[
    str | None, create_option("KIND", "Also fit the lip contour: shape, supervised or green.")
]


@with_option_groups(runtime=create_local_runtime)
def run_mouth(
    sources: Sources,
    output: Annotated[Path, create_output_option("DIR", "The output directory.")],
    mouth: Mouth = None,
    crop: Crop = None,
    fps: Fps = None,
    contour: Contour = None,
    video: Annotated[
        bool, Option("--video", help="Also write ID.mp4, annotated with the mouth box.")
    ] = False,
    export: Annotated[
        CropFormat | None,
        create_option(None, "Also write the greyscale mouth crops, as ID.npy or ID.mp4."),
    ] = None,
    *,
    runtime: "Runtime",
) -> None:
    """Track the mouth, write ID.csv and ID.png, and list the suspect tracks."""
    config = MouthTrackingConfig.parse(locator=mouth, crop=crop, frame_rate=fps, contour=contour)
    report = write_mouth_report(
        Corpus.from_paths(*sources),
        output,
        config,
        runtime,
        include_video=video,
        crop_format=export,
    )
    for line in report.warning_lines:
        print(line)
    exit_on_failures(report.failures)


def run_locator_train(
    tables: LandmarkTables,
    output: Annotated[Path, create_output_option("FILE", "The .npz file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Train the appearance locator and the lip contour model, for --mouth appearance:FILE."""
    faces = [face for table in tables for face in read_labelled_faces(table)]
    guard = OutputGuard([*tables, *(face.path for face in faces)], overwrite=overwrite)
    guard.check_file(output, FACE_MODEL_FILE_TYPE)
    train_face_model(faces).write(create_parent(output))


@with_option_groups(runtime=create_local_runtime)
def run_locator_evaluate(
    tables: LandmarkTables,
    mouth: Mouth = None,
    contour: Contour = None,
    det: Annotated[
        Path | None, create_option("IMAGE", "Plot the DET curves of the six patch scores.")
    ] = None,
    *,
    runtime: "Runtime",
) -> None:
    """Measure a locator's eye and mouth errors, in interocular distances, by speaker."""
    faces = [face for table in tables for face in read_labelled_faces(table)]
    config = MouthTrackingConfig.parse(locator=mouth, contour=contour)
    if det:
        image_paths = (face.path for face in faces)
        guard = runtime.create_guard(tables, image_paths, config.locator.list_files())
        guard.check_file(det, get_image_type(det))
    print(tabulate_landmark_errors(faces, config, runtime))
    if det:
        print(plot_detector_curves(faces, config.locator, det))
