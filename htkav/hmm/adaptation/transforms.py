"""Applying adaptation transforms to packed models."""

import copy
from collections.abc import Sequence

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import Gaussian
from htkav.formats.names import compile_wildcard
from htkav.formats.transforms import AffineMap, BaseClasses, Transform
from htkav.hmm.editing.items import NameIndex, find_items
from htkav.hmm.packed import PackedModels, StreamTransform
from htkav.hmm.topology import IntArray

_ADAPTED_ATTRIBUTES = (
    "means",
    "precisions",
    "log_normalisers",
    "constants",
    "column",
    "stream_transforms",
)


def get_base_classes(packed: PackedModels, classes: BaseClasses) -> IntArray:
    """Return the zero-based base class of each packed component, of shape (component_count,)."""
    models = packed.models
    if not compile_wildcard(classes.mask).fullmatch(models.set_id):
        raise HtkavError(
            f'the mask {classes.mask} does not match the model set ID "{models.set_id}"', 7035
        )
    logical = {hmm.name: hmm for hmm in packed.hmms} | models.logical
    names = NameIndex(logical)
    class_indices: dict[Gaussian, int] = {}
    for class_index, item_list in enumerate(classes.members):
        for item in find_items(item_list, logical, names):
            if item.macro_type not in "mp":
                raise HtkavError(f"base class {class_index + 1} must list mixture components", 7231)
            members = [item.get()] if item.macro_type == "m" else item.get().components
            class_indices |= dict.fromkeys(members, class_index)
    if missing_count := sum(gaussian not in class_indices for gaussian in packed.gaussians):
        raise HtkavError(f"{missing_count} components of the models are in no base class", 7035)
    return np.array([class_indices[gaussian] for gaussian in packed.gaussians], np.intc)


def _add_stream_transforms(packed: PackedModels, rows: IntArray, linear: AffineMap) -> None:
    """Compose `linear` with the feature transforms of the components `rows`."""
    width = len(linear.matrix)
    dimension = len(packed.column_order)
    transforms = packed.stream_transforms
    for column in np.unique(packed.column[rows]).tolist():
        offsets = np.cumsum([dimension, *(len(other.matrix) for other in transforms)]).tolist()
        identity = StreamTransform(slice(column, column + width), np.eye(width), np.zeros(width))
        parent = identity if column < dimension else transforms[offsets.index(column)]
        bias = linear.matrix @ parent.bias + (0 if linear.bias is None else linear.bias)
        transforms.append(StreamTransform(parent.columns, linear.matrix @ parent.matrix, bias))
        packed.column[rows[packed.column[rows] == column]] = offsets[-1]


def apply_transforms(
    packed: PackedModels, chain: Sequence[tuple[Transform, IntArray]]
) -> PackedModels:
    """Adapt a copy of packed models.

    Args:
        packed: The unadapted models, which are not modified.
        chain: Transforms, parents first, each with the result of `get_base_classes` for it.

    Returns:
        The adapted copy.
    """
    adapted = copy.copy(packed)
    vars(adapted).pop("distance_terms", None)  # Invalidate the cached property.
    for name in _ADAPTED_ATTRIBUTES:
        setattr(adapted, name, getattr(packed, name).copy())
    for transform, classes in chain:
        if classes.max() >= len(transform.class_to_linear):
            raise HtkavError(
                f"the transform covers {len(transform.class_to_linear)} base classes, "
                f'but "{transform.base}" has {classes.max() + 1}',
                7035,
            )
        linear_numbers = np.array(transform.class_to_linear)[classes]
        for number, linear in enumerate(transform.affine_maps, 1):
            rows = np.flatnonzero(linear_numbers == number).astype(np.intc)
            width = len(linear.matrix)
            if (packed.width[rows] != width).any():
                raise HtkavError(
                    f"the transform's vector size {width} does not match the stream widths "
                    f"{packed.models.widths}",
                    7035,
                )
            sign, log_determinant = np.linalg.slogdet(linear.matrix)
            if transform.kind == "MLLRMEAN":
                means = adapted.means[rows, :width] @ linear.matrix.T
                adapted.means[rows, :width] = means + (0 if linear.bias is None else linear.bias)
                continue
            if not sign or (transform.kind == "MLLRVAR" and linear.matrix.diagonal().min() <= 0):
                raise HtkavError(f"matrix {number} of the transform is singular", 7035)
            if transform.kind == "CMLLR":
                _add_stream_transforms(adapted, rows, linear)
                log_scale = log_determinant
            else:
                adapted.precisions[rows, :width] /= linear.matrix.diagonal()
                log_scale = -0.5 * log_determinant
            adapted.log_normalisers[rows] += log_scale
            adapted.constants[rows] += log_scale
    return adapted
