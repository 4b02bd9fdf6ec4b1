"""Configuration files: `[MODULE:] NAME = VALUE`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import NUMBER, quote_name, split_fields
from htkav.utils.files import PathLike, read_lines, write_lines

MAX_INCLUDE_DEPTH = 15

_SETTING = re.compile(r"\s*(?:(\w+)\s*:\s*)?(\w+)\s*=\s*(\S.*)")
_INCLUDE = re.compile(r"""\s*#\s*include\s+(?:["'](.+?)["']|(\S+))\s*(?:#.*)?""")
_BOOLEANS = {"T": True, "TRUE": True, "F": False, "FALSE": False}


class Setting(NamedTuple):
    """One line of a configuration. `module` is empty when the line has no prefix."""

    module: str
    name: str
    value: str
    origin: str = "the configuration"


class Config:
    """Settings, looked up for HTK modules: a module-prefixed one overrides an unprefixed one."""

    def __init__(self, settings: Iterable[Setting] = (), modules: tuple[str, ...] = ()) -> None:
        self.settings = {(setting.module, setting.name): setting for setting in settings}
        self._modules = (*modules, "")

    def get_view(self, *modules: str) -> Config:
        """Return the view for `modules`, such as HPARM, in decreasing order of precedence."""
        return Config(self.settings.values(), tuple(module.upper() for module in modules))

    def find(self, name: str) -> Setting | None:
        """Return the effective setting for the upper-case `name`, or None."""
        candidates = (self.settings.get((module, name)) for module in self._modules)
        return next(filter(None, candidates), None)

    def get_string(self, name: str, default: str = "") -> str:
        """Return the unparsed value of a setting."""
        setting = self.find(name)
        return setting.value if setting else default

    def get_boolean(self, name: str, default: bool = False) -> bool:
        """Return a setting whose value is T, TRUE, F or FALSE."""
        if not (setting := self.find(name)):
            return default
        if setting.value not in _BOOLEANS:
            raise _create_type_error(setting, "T or F")
        return _BOOLEANS[setting.value]

    def get_float(self, name: str, default: float = 0.0) -> float:
        """Return a numeric setting. As in C, the prefix 0 means octal and 0x hexadecimal."""
        if not (setting := self.find(name)):
            return default
        if re.fullmatch(r"0[0-7]+|0[xX][0-9a-fA-F]+", setting.value):
            return float(int(setting.value, 8 if setting.value.isdigit() else 16))
        if not NUMBER.fullmatch(setting.value):
            raise _create_type_error(setting, "a number")
        return float(setting.value)

    def get_integer(self, name: str, default: int = 0) -> int:
        """Return an integer setting."""
        value = self.get_float(name, float(default))
        if (setting := self.find(name)) and not value.is_integer():
            raise _create_type_error(setting, "an integer")
        return int(value)


def _create_type_error(setting: Setting, expected: str) -> HtkavError:
    message = f'{setting.origin}: {setting.name} is "{setting.value}", but must be {expected}'
    return HtkavError(message, 5072)


def _parse_settings(path: Path, lines: Iterable[str], depth: int) -> list[Setting]:
    if depth > MAX_INCLUDE_DEPTH:
        raise HtkavError(f"{path}: #include depth exceeds {MAX_INCLUDE_DEPTH}", 5050)
    settings = []
    for line_number, line in enumerate(lines, 1):
        if include := _INCLUDE.fullmatch(line):
            included_path = path.parent / (include[1] or include[2])
            settings += _parse_settings(included_path, read_lines(included_path), depth + 1)
        elif line.strip() and not line.lstrip().startswith("#"):
            origin = f"{path} line {line_number}"
            match = _SETTING.fullmatch(line)
            fields = split_fields(match[3]) if match else []
            if not match or (len(fields) > 1 and not fields[1].startswith("#")):
                raise HtkavError(f'{origin}: expected NAME = VALUE, found "{line.strip()}"', 5050)
            value = str(fields[0]) if match[3][0] in "'\"" else fields[0].partition("#")[0]
            settings.append(Setting((match[1] or "").upper(), match[2].upper(), value, origin))
    return settings


def parse_config(path: PathLike, lines: Iterable[str]) -> Config:
    """Parse configuration `lines`. `path` is used in errors and to resolve `#include`."""
    return Config(_parse_settings(Path(path), lines, 0))


def read_config(*paths: PathLike) -> Config:
    """Read configuration files. A later setting overrides one with the same prefix and name."""
    return Config(s for path in paths for s in _parse_settings(Path(path), read_lines(path), 0))


def create_config(values: Mapping[str, str]) -> Config:
    """Create a configuration of unprefixed settings."""
    return Config(Setting("", name, value) for name, value in values.items())


def write_config(path: PathLike, config: Config) -> None:
    """Write a configuration file."""
    lines = []
    for module, name, value, _ in config.settings.values():
        text = value if re.fullmatch(r"[\w.+-]+", value) else quote_name(value, quote='"')
        lines.append(f"{module}: {name} = {text}" if module else f"{name} = {text}")
    write_lines(path, lines)
