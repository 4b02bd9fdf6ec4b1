"""Discovers the packages and compiles the kernels. The metadata is in setup.cfg."""

import os
import platform
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup

# Top-level directories that `package_dir` in setup.cfg maps into the package.
MAPPED_PACKAGES = ["htkav.bin", "htkav.recipes", "htkav.templates"]

KERNELS = "htkav.hmm.kernels"
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
# Sums over a vector may be reordered only where no infinities are involved.
VECTOR_FLAGS = ["-fassociative-math", "-fno-signed-zeros"]
# The Gaussian kernel is also built for each of these instruction sets, and selected at import.
X86_VARIANTS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"],
}


def create_extension(module: str, flags: list[str], source: str = "") -> Extension:
    """Return the extension for `module`, compiled from `source` or from its own .py file."""
    source = source or module.replace(".", "/") + ".py"
    return Extension(module, [source], extra_compile_args=FLAGS + flags)


def create_gaussian_variant(name: str, flags: list[str]) -> Extension:
    """Return an extension for a copy of the Gaussian kernel: Cython names a module by its file."""
    source_copy = Path("build", "variants", f"gaussians_{name}.py")
    source_copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2("htkav/hmm/kernels/gaussians.py", source_copy)
    return create_extension(f"{KERNELS}.{source_copy.stem}", VECTOR_FLAGS + flags, str(source_copy))


extensions = [
    create_extension(f"{KERNELS}.scores", []),
    create_extension(f"{KERNELS}.gaussians", VECTOR_FLAGS),
    create_extension(f"{KERNELS}.trellis", []),
    create_extension(f"{KERNELS}.tokens", []),
    create_extension(f"{KERNELS}.tree_search", []),
    create_extension("htkav.scoring.kernel", []),
    create_extension("htkav.formats.digits", []),
    create_extension("htkav.formats.ngrams.kernel", []),
]
if platform.machine().lower() in ("x86_64", "amd64"):
    extensions += [create_gaussian_variant(name, flags) for name, flags in X86_VARIANTS.items()]

setup(
    packages=[*find_namespace_packages(include=["htkav", "htkav.*"]), *MAPPED_PACKAGES],
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
