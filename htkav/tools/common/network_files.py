"""A tool's networks and lattices, through the filters HNETFILTER and HNETOFILTER."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from htkav.formats.lattice import Lattice, read_lattice, write_lattice
from htkav.tools.common.filters import read_filtered, write_filtered
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.paths import derive_path


def get_filter(invocation: ToolInvocation, name: str) -> str:
    """Return the command of the filter setting `name`, or an empty string."""
    return invocation.config.get_view("HSHELL").get_string(name)


def get_sentence_boundaries(invocation: ToolInvocation) -> tuple[str, str]:
    """Return the words of STARTWORD and ENDWORD."""
    config = invocation.config
    return config.get_string("STARTWORD", "<s>"), config.get_string("ENDWORD", "</s>")


def read_network(invocation: ToolInvocation, path: str) -> Lattice:
    """Read an SLF file."""
    return read_filtered(get_filter(invocation, "HNETFILTER"), path, read_lattice)


def write_network(invocation: ToolInvocation, path: str, lattice: Lattice, **layout: Any) -> None:
    """Write an SLF file. `layout` holds the keyword arguments of `write_lattice`."""
    write_file = partial(write_lattice, lattice=lattice, **layout)
    write_filtered(get_filter(invocation, "HNETOFILTER"), path, write_file)


def get_input_lattice_path(invocation: ToolInvocation, data_path: str) -> str:
    """Return the path of the lattice of `data_path`, according to -L and -X."""
    return derive_path(data_path, invocation.get_string("L"), invocation.get_string("X", "lat"))


class LatticeWriter:
    """Writes lattices to the directory of -l, with the fields that -q selects."""

    def __init__(self, invocation: ToolInvocation, default_fields: str) -> None:
        self._invocation = invocation
        self.fields = invocation.get_string("q", default_fields)
        if unknown := set(self.fields) - set("Atvaldmnr"):
            raise invocation.usage.create_error(f"-q {min(unknown)} is not supported")

    def _format_header(self, data_path: str, lm_path: str, scales: Sequence[float]) -> list[str]:
        language_scale, pronunciation_scale, word_penalty = scales
        lines = [f"UTTERANCE={data_path}"]
        if lm_path:
            lines.append(f"lmname={lm_path}")
        lines.append(f"lmscale={language_scale:<6.2f} wdpenalty={word_penalty:<6.2f}")
        if "r" in self.fields:
            lines.append(f"prscale={pronunciation_scale:<6.2f}")
        return [*lines, "acscale=1.00  ", f"vocab={self._invocation.arguments[0]}"]

    def write_lattice(self, data_path: str, extension: str, lattice: Lattice, lm_path: str) -> None:
        """Write the lattice of `data_path`. Its header names the language model `lm_path`."""
        invocation = self._invocation
        fields = self.fields
        nodes, arcs = lattice
        if "t" not in fields:
            nodes = [node._replace(time=None) for node in nodes]
        if "v" not in fields:
            nodes = [node._replace(variant=None) for node in nodes]
        if "a" not in fields:
            arcs = [arc._replace(acoustic=None) for arc in arcs]
        if "r" not in fields:
            arcs = [arc._replace(pronunciation=None) for arc in arcs]
        scales = (
            invocation.get_float("s", 1),
            invocation.get_float("r", 1),
            invocation.get_float("p"),
        )
        write_network(
            invocation,
            derive_path(data_path, invocation.get_string("l").replace("*", "."), extension),
            Lattice(nodes, arcs),
            header=tuple(self._format_header(data_path, lm_path, scales)),
            decimals=3 if "l" in fields else None,
            words_on_arcs="A" in fields,
        )
