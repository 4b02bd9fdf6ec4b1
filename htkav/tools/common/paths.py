"""Deriving file names by HTK's rules."""

from htkav.errors import HtkavError
from htkav.formats.names import apply_mask


def get_base_name(path: str) -> str:
    """Return `path` without its directory."""
    return path.rpartition("/")[2]


def get_stem(path: str) -> str:
    """Return `path` without its directory and extension."""
    name = get_base_name(path)
    return name.rpartition(".")[0] if "." in name else name


def derive_path(path: str, directory: str = "", extension: str = "") -> str:
    """Replace the directory and extension of `path`. An empty argument keeps that part."""
    name = f"{get_stem(path)}.{extension}" if extension else get_base_name(path)
    if directory:
        return f"{directory.removesuffix('/')}/{name}"
    return path.removesuffix(get_base_name(path)) + name


def extract_speaker(mask: str, path: str, error_code: int | None = None) -> str:
    """Return the characters of `path` that the `%` signs of `mask` match."""
    if not (speaker := apply_mask(mask, path)):
        raise HtkavError(f"{path}: does not match the speaker mask {mask}", error_code)
    return speaker
