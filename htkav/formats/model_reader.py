"""Reading model files (MMFs), text or binary."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from htkav.formats.kinds import BASES, Kind
from htkav.formats.models import (
    ARRAY_KEYWORDS,
    MAX_MIXTURES,
    MAX_STATES,
    MAX_STREAMS,
    Array,
    Gaussian,
    Hmm,
    MacroKey,
    Mixture,
    ModelSet,
    Part,
    State,
)
from htkav.formats.symbols import Scanner
from htkav.formats.transforms import read_definition
from htkav.utils.files import PathLike


def _get_component_layout(width: int) -> list[tuple[bytes, int]]:
    """Return the layout in which HTK writes an untied component, for the table fast path."""
    rows = [(b"<%s> %d\n" % (keyword, width), width) for keyword in (b"MEAN", b"VARIANCE")]
    return [(b"<MIXTURE>", 2), *rows, (b"<GCONST>", 1)]


class _Reader(Scanner):
    """A recursive-descent parser."""

    def __init__(self, path: PathLike, models: ModelSet) -> None:
        super().__init__(path)
        self.models = models

    def read_options(self) -> None:
        models = self.models
        vector_size = 0
        widths: tuple[int, ...] = ()
        while True:
            if self.symbol == "STREAMINFO":
                widths = tuple(self.read_integer() for _ in range(self.read_integer(MAX_STREAMS)))
            elif self.symbol == "VECSIZE":
                vector_size = self.read_integer()
            elif self.symbol == "HMMSETID":
                models.set_id = self.read_word()
            elif self.symbol.partition("_")[0] in BASES and self.symbol != "DISCRETE":
                kind = Kind.parse(self.symbol).remove_qualifiers("CK")
                if models.kind not in (None, kind):
                    raise self.create_error(f"the kind {kind} contradicts {models.kind}", 7032)
                models.kind = kind
            elif self.symbol not in ("NULLD", "DIAGC"):
                break
            self.advance()
        if widths and models.widths and len(models.widths) > 1 and widths != models.widths:
            raise self.create_error(f"the stream widths {widths} contradict {models.widths}", 7032)
        if len({vector_size, sum(widths), sum(models.widths)} - {0}) > 1:
            message = (
                f"<VECSIZE> {vector_size}, <STREAMINFO> {widths} and the earlier {models.widths}"
            )
            raise self.create_error(f"the vector sizes are inconsistent: {message}", 7032)
        models.widths = widths or models.widths or ((vector_size,) if vector_size else ())

    def resolve_macro(self, letter: str) -> Part | None:
        """Resolve a macro reference if the current symbol is one."""
        if self.symbol != "~" + letter:
            return None
        name = self.read_word()
        if (letter, name) not in self.models.macros:
            raise self.create_error(f'~{letter} "{name}" is used before it is defined', 7035)
        self.advance()
        return self.models.macros[letter, name]

    def read_array(self, letter: str) -> Array:
        if isinstance(part := self.resolve_macro(letter), Array):
            return part
        self.expect(ARRAY_KEYWORDS[letter])
        if letter != "t":
            return Array(self.read_floats(self.read_integer()))
        size = self.read_integer(MAX_STATES)
        matrix = self.read_floats(size * size).reshape(size, size)
        matrix[-1] = 0
        sums = matrix[:-1].sum(axis=1)
        if not ((abs(sums - 1) <= 0.0101).all() and (matrix >= 0).all()):
            row = int(np.argmax(abs(sums - 1)))
            message = f"row {row + 1} of <TRANSP> is not a distribution: it sums to {sums[row]:g}"
            raise self.create_error(message, 7031)
        return Array(matrix)

    def read_gaussian(self) -> Gaussian:
        if isinstance(part := self.resolve_macro("m"), Gaussian):
            return part
        if self.symbol == "RCLASS":
            self.read_integer()
            self.advance()
        gaussian = Gaussian(self.read_array("u"), self.read_array("v"))
        if self.symbol == "GCONST":  # Ignored: it is recomputed from the variances.
            self.read_floats(1)
        return gaussian

    def read_mixture(self, component_count: int, width: int) -> Mixture:
        mixture = Mixture([0.0] * component_count, [None] * component_count)
        if self.symbol != "MIXTURE":
            mixture.weights[0] = 1.0
            mixture.components[0] = self.read_gaussian()
        elif (table := self.read_table(_get_component_layout(width), component_count)) is not None:
            table = table[table[:, 0].argsort()]
            component_numbers, mixture.weights = table[:, :2].T.tolist()
            if component_numbers != list(range(1, component_count + 1)):
                raise self.create_error(
                    f"the components are not numbered from 1 to {component_count}"
                )
            means = map(Array, table[:, 2 : 2 + width])
            variances = map(Array, table[:, 2 + width : -1])
            mixture.components = list(map(Gaussian, means, variances, strict=True))
        while self.symbol == "MIXTURE":
            index = self.read_integer(component_count) - 1
            mixture.weights[index] = float(self.read_floats(1)[0])
            mixture.components[index] = self.read_gaussian()
        if not abs(sum(mixture.weights) - 1) <= 0.0101:
            raise self.create_error(f"the mixture weights sum to {sum(mixture.weights):g}", 7031)
        for gaussian in filter(None, mixture.components):
            if not len(gaussian.mean.values) == len(gaussian.variance.values) == width:
                raise self.create_error(
                    f"a mean or variance does not match the stream width {width}", 7031
                )
        return mixture

    def read_state(self) -> State:
        if isinstance(part := self.resolve_macro("s"), State):
            return part
        if not (widths := self.models.widths):
            raise self.create_error(
                "a state comes before <VECSIZE>; is the file with ~o loaded?", 7032
            )
        component_counts = [1] * len(widths)
        if self.symbol == "NUMMIXES":
            component_counts = [self.read_integer(MAX_MIXTURES) for _ in widths]
            self.advance()
        weights = self.read_array("w") if self.symbol in ("SWEIGHTS", "~w") else None
        if weights and len(weights.values) != len(widths):
            raise self.create_error(f"<SWEIGHTS> needs {len(widths)} weights", 7031)
        streams: dict[int, Mixture] = {}
        for stream in range(len(widths)):
            if self.symbol == "STREAM":
                stream = self.read_integer(len(widths)) - 1
                self.advance()
            if stream in streams:
                raise self.create_error(f"stream {stream + 1} is defined twice")
            streams[stream] = self.read_mixture(component_counts[stream], widths[stream])
        return State([streams[stream] for stream in range(len(widths))], weights)

    def read_hmm(self) -> Hmm:
        self.expect("BEGINHMM")
        self.advance()
        self.read_options()
        self.expect("NUMSTATES")
        state_count = self.read_integer(MAX_STATES)
        self.advance()
        self.read_options()
        states: dict[int, State] = {}
        while self.symbol == "STATE":
            index = self.read_integer(state_count)
            self.advance()
            states[index] = self.read_state()
        transitions = self.read_array("t")
        self.expect("ENDHMM")
        if (
            state_count < 3
            or sorted(states) != list(range(2, state_count))
            or len(transitions.values) != state_count
        ):
            raise self.create_error(
                f"the states or the transitions do not match <NUMSTATES> {state_count}", 7031
            )
        self.advance()
        return Hmm([states[index] for index in range(2, state_count)], transitions)

    def read_macros(self) -> list[MacroKey]:
        keys = []
        readers: dict[str, Callable[[], Part]] = {
            "h": self.read_hmm,
            "s": self.read_state,
            "m": self.read_gaussian,
        }
        while self.symbol:
            letter = self.symbol[1:] if self.symbol.startswith("~") else ""
            if letter == "o":
                self.advance()
                self.read_options()
                continue
            if letter and letter in "abr":
                keys.append(key := (letter, self.read_word()))
                self.models.adaptation[key] = read_definition(self, letter)
                continue
            if self.symbol == "BEGINHMM":
                letter = "h"
                name = Path(self.path).name
            elif letter and letter in "hsmuvwt":
                name = self.read_word()
                self.advance()
            else:
                raise self.create_symbol_error("a macro")
            if (letter, name) in self.models.macros:
                raise self.create_error(f'~{letter} "{name}" is defined twice', 7036)
            self.models.define_macro(
                letter, name, readers.get(letter, partial(self.read_array, letter))()
            )
            keys.append((letter, name))
        return keys


def load_macros(path: PathLike, models: ModelSet) -> list[MacroKey]:
    """Add a file's options and macros to `models`. Return the keys of the new macros."""
    return _Reader(path, models).read_macros()


def read_models(*paths: PathLike) -> ModelSet:
    """Read model files into one set, in which logical and physical names are the same."""
    models = ModelSet()
    for path in paths:
        load_macros(path, models)
    models.logical = {hmm.name: hmm for hmm in models.get_hmms()}
    return models
