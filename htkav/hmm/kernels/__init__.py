"""The recursions that NumPy cannot vectorise, compiled by Cython and run without the GIL."""

from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from types import ModuleType

from numpy._core._multiarray_umath import __cpu_features__

from htkav.errors import HtkavError

# Builds of the Gaussian kernel, widest first, with the CPU features that each requires.
VARIANTS = {
    "gaussians_avx512": ("AVX512F", "AVX512DQ", "AVX512VL", "FMA3"),
    "gaussians_avx2": ("AVX2", "FMA3"),
    "gaussians": (),
}


def _is_compiled(name: str) -> bool:
    spec = find_spec(f"{__name__}.{name}")
    return bool(spec and spec.origin and spec.origin.endswith(tuple(EXTENSION_SUFFIXES)))


def list_supported_variants() -> list[str]:
    """Return the builds of the Gaussian kernel that this CPU supports, fastest first."""
    return [
        name
        for name, features in VARIANTS.items()
        if all(__cpu_features__.get(feature) for feature in features) and _is_compiled(name)
    ]


def load_kernel(name: str) -> ModuleType:
    """Import the kernel `name`. Raise `HtkavError` rather than run it uncompiled."""
    if not _is_compiled(name):
        raise HtkavError(f"the kernel {name} is not compiled: install htkav with pip")
    return import_module(f"{__name__}.{name}")
