"""The trained parameters of the `appearance` locator and the lip model, stored in one .npz file."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from htkav.formats.arrays import open_arrays, write_arrays
from htkav.hmm.gmm import Gmm
from htkav.mouth.lips import LipModel
from htkav.mouth.locators.appearance import PATCH_SIZES
from htkav.mouth.locators.detectors import SCORE_NAMES, Detector
from htkav.utils.files import FileType
from htkav.visual.kinds import COLOURS

FACE_MODEL_FILE_TYPE = FileType("a model from htkav locator train", rb"PK.{28}skin\.mean\.npy")
SHIPPED_MODEL_PATH = Path(str(files("htkav.mouth") / "face_model.npz"))

_SHAPE_FIELDS = LipModel._fields[1:]


class FaceModel(NamedTuple):
    """The parameters that `htkav locator train` estimates.

    Attributes:
        skin: Detector of skin pixels.
        detectors: Patch detectors, by part ("eye" or "mouth") and then by score name.
        threshold: Minimum score of a pair of eyes.
        lips: Lip model, or None if the training data had no lip contours.
    """

    skin: Detector
    detectors: dict[str, dict[str, Detector]]
    threshold: float
    lips: LipModel | None

    def write(self, path: Path) -> None:
        """Write the model to the .npz file `path`."""
        arrays: dict[str, Any] = self.skin.to_arrays("skin") | {"threshold": self.threshold}
        for part, part_detectors in self.detectors.items():
            for score_name, detector in part_detectors.items():
                arrays |= detector.to_arrays(f"{part}.{score_name}")
        if self.lips:
            arrays |= {f"lips.{field}": getattr(self.lips, field) for field in _SHAPE_FIELDS}
            for colour_feature, (axes, gmm) in self.lips.colour_models.items():
                parameters = gmm._asdict() | {"axes": axes}
                arrays |= {f"{colour_feature}.{key}": array for key, array in parameters.items()}
        write_arrays(path, arrays)


@cache
def read_face_model(path: Path = SHIPPED_MODEL_PATH) -> FaceModel:
    """Read a file written by `FaceModel.write`. The result is cached by `path`."""
    with open_arrays(path, FACE_MODEL_FILE_TYPE.description) as arrays:
        lips = None
        if "lips.mean" in arrays:
            colour_models = {}
            for colour_feature in COLOURS:
                gmm = Gmm(*(arrays[f"{colour_feature}.{field}"] for field in Gmm._fields))
                colour_models[colour_feature] = arrays[f"{colour_feature}.axes"], gmm
            lips = LipModel(colour_models, *(arrays[f"lips.{field}"] for field in _SHAPE_FIELDS))
        detectors = {
            part: {name: Detector.from_arrays(arrays, f"{part}.{name}") for name in SCORE_NAMES}
            for part in PATCH_SIZES
        }
        skin = Detector.from_arrays(arrays, "skin")
        return FaceModel(skin, detectors, float(arrays["threshold"]), lips)


def load_lip_model(locator: str) -> LipModel:
    """Return the lip model in the FILE of `appearance:FILE`, if any, or else the shipped one."""
    name, _, filename = locator.partition(":")
    if name == "appearance" and filename and (lips := read_face_model(Path(filename)).lips):
        return lips
    default_lips = read_face_model().lips
    assert default_lips
    return default_lips
