"""The settings of HTK's front end."""

from dataclasses import dataclass, fields
from typing import Any

from htkav.errors import HtkavError
from htkav.formats.config import Config


@dataclass(frozen=True)
class AcousticConfig:
    """HTK's settings under their own names, with its defaults. Times are in 100 ns."""

    targetrate: float = 0.0
    windowsize: float = 256000.0
    adddither: float = 0.0
    zmeansource: bool = False
    preemcoef: float = 0.97
    usehamming: bool = True
    doublefft: bool = False
    usepower: bool = False
    numchans: int = 20
    lofreq: float = -1.0
    hifreq: float = -1.0
    warpfreq: float = 1.0
    warplcutoff: float = 0.0
    warpucutoff: float = 0.0
    numceps: int = 12
    ceplifter: int = 22
    cepscale: float = 1.0
    lpcorder: int = 12
    compressfact: float = 0.33
    rawenergy: bool = True
    enormalise: bool = True
    escale: float = 0.1
    silfloor: float = 50.0
    deltawindow: int = 2
    accwindow: int = 2
    thirdwindow: int = 2
    simplediffs: bool = False

    def __post_init__(self) -> None:
        for name in ("numchans", "numceps", "lpcorder", "deltawindow", "accwindow", "thirdwindow"):
            if not 1 <= getattr(self, name) <= 1000:
                message = f"{name.upper()} is {getattr(self, name)}, but must be from 1 to 1000"
                raise HtkavError(message, 6371)

    @classmethod
    def from_config(cls, config: Config) -> AcousticConfig:
        """Create an instance from the settings in `config`, with defaults for the others."""
        getters = {bool: config.get_boolean, int: config.get_integer, float: config.get_float}
        values: dict[str, Any] = {
            field.name: getters[type(field.default)](field.name.upper())
            for field in fields(cls)
            if config.find(field.name.upper())
        }
        return cls(**values)
