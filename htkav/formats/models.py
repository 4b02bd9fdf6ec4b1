"""Continuous-density HMMs with diagonal covariances, as plain objects.

Tied parts are the same object. A tied part's `name` is its macro name.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from htkav.formats.kinds import Kind
from htkav.formats.names import compute_name_hash

FloatArray = NDArray[np.float64]

MIN_WEIGHT = 1e-5  # A mixture component at or below this is defunct.
MAX_STATES = 2000
MAX_MIXTURES = 8192
MAX_STREAMS = 16


@dataclass(eq=False, slots=True)
class Array:
    """A mean (~u), a variance (~v), stream weights (~w) or a transition matrix (~t)."""

    values: FloatArray
    name: str = ""


@dataclass(eq=False, slots=True)
class Gaussian:
    """A mixture component (~m)."""

    mean: Array
    variance: Array
    name: str = ""

    @property
    def gconst(self) -> float:
        """The log of the determinant of 2π times the covariance."""
        values = self.variance.values
        return float(len(values) * math.log(2 * math.pi) + np.add.reduce(np.log(values)))


@dataclass(eq=False, slots=True)
class Mixture:
    """The output density of one stream. A component that the file omits is None."""

    weights: list[float]
    components: list[Gaussian | None]

    def get_active_components(self) -> list[tuple[int, Gaussian]]:
        """Return the (index, component) pairs that are not defunct."""
        pairs = enumerate(self.components)
        return [(index, g) for index, g in pairs if g and self.weights[index] > MIN_WEIGHT]


@dataclass(eq=False, slots=True)
class State:
    """An emitting state (~s). Without `weights`, every stream has the weight 1."""

    streams: list[Mixture]
    weights: Array | None = None
    name: str = ""


@dataclass(eq=False, slots=True)
class Hmm:
    """A model (~h). `states[0]` is HTK's state 2; `transitions` include entry and exit."""

    states: list[State]
    transitions: Array
    name: str = ""


Part = Array | Gaussian | State | Hmm
MacroKey = tuple[str, str]  # The type letter and the name, such as ("s", "silst").


@dataclass(eq=False)
class ModelSet:
    """Global options, and macros in the order of their definition. Models are `~h` macros."""

    kind: Kind | None = None
    widths: tuple[int, ...] = ()
    set_id: str = ""
    macros: dict[MacroKey, Part] = field(default_factory=dict)
    logical: dict[str, Hmm] = field(default_factory=dict)  # By logical name, from an HMM list.
    adaptation: dict[MacroKey, object] = field(default_factory=dict)  # ~a, ~b and ~r macros.

    def get_hmms(self) -> list[Hmm]:
        """Return the physical models in HTK's order."""
        hmms = [part for part in reversed(self.macros.values()) if isinstance(part, Hmm)]
        return sorted(hmms, key=lambda hmm: compute_name_hash(hmm.name))

    def get_states(self) -> list[State]:
        """Return each distinct state of the models."""
        return list(dict.fromkeys(state for hmm in self.get_hmms() for state in hmm.states))

    def gaussians(self) -> Iterator[tuple[int, Gaussian]]:
        """Return an iterator over the distinct (stream index, component) pairs."""
        pairs = (
            (stream, gaussian)
            for state in self.get_states()
            for stream, mixture in enumerate(state.streams)
            for gaussian in mixture.components
            if gaussian
        )
        return iter(dict.fromkeys(pairs))

    def define_macro(self, letter: str, name: str, part: Part) -> None:
        """Register `part` as the macro `name` of the type `letter`."""
        part.name = name
        self.macros[letter, name] = part

    def get_variance_floor(self, stream: int) -> FloatArray | None:
        """Return the `varFloorN` macro of the 0-based `stream`, or None."""
        floor = self.macros.get(("v", f"varFloor{stream + 1}"))
        return floor.values if isinstance(floor, Array) else None


def get_child_parts(part: Part) -> list[tuple[str, Part]]:
    """Return the (macro letter, part) pairs of the direct children of `part`."""
    if isinstance(part, Hmm):
        return [*(("s", state) for state in part.states), ("t", part.transitions)]
    if isinstance(part, State):
        weights: list[tuple[str, Part]] = [("w", part.weights)] if part.weights else []
        return weights + [("m", g) for mixture in part.streams for g in mixture.components if g]
    if isinstance(part, Gaussian):
        return [("u", part.mean), ("v", part.variance)]
    return []


# The byte codes of keywords in binary files.
KEYWORD_CODES = {
    **{"BEGINHMM": 0, "USE": 1, "ENDHMM": 2, "NUMMIXES": 3, "NUMSTATES": 4, "STREAMINFO": 5},
    **{"VECSIZE": 6, "NULLD": 7, "POISSOND": 8, "GAMMAD": 9, "RELD": 10, "GEND": 11, "DIAGC": 12},
    **{"FULLC": 13, "XFORMC": 14, "STATE": 15, "TMIX": 16, "MIXTURE": 17, "STREAM": 18},
    **{"SWEIGHTS": 19, "MEAN": 20, "VARIANCE": 21, "INVCOVAR": 22, "XFORM": 23, "GCONST": 24},
    **{"DURATION": 25, "INVDIAGC": 26, "TRANSP": 27, "DPROB": 28, "LLTC": 29, "LLTCOVAR": 30},
    **{"PROJSIZE": 31, "RCLASS": 110, "HMMSETID": 119},
}
ARRAY_KEYWORDS = {"u": "MEAN", "v": "VARIANCE", "w": "SWEIGHTS", "t": "TRANSP"}
