"""Word networks and lattices in HTK's standard lattice format (SLF)."""

import math
import re
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import quote_name, split_fields
from htkav.utils.files import PathLike, read_lines, write_lines

NULL = "!NULL"
LOG_ZERO = -1e10  # The log probability of an impossible arc.
MAX_NODES = 1_000_000
MAX_LINKS = 5_000_000

_FIELD = re.compile(r"""(\w+)\s*=\s*("(?:\\.|[^"\\])*"(?!\S)|'(?:\\.|[^'\\])*'(?!\S)|\S+)""")
_SHORT_NAMES = {
    **{"NODES": "N", "LINKS": "L", "WORD": "W", "START": "S", "END": "E", "SUBLAT": "S"},
    **{"language": "l", "acoustic": "a", "time": "t", "var": "v"},
}


class Node(NamedTuple):
    """A word or None, with its end time (s) and 1-based pronunciation in a decoder's lattice."""

    word: str | None = None
    time: float | None = None
    variant: int | None = None


class Arc(NamedTuple):
    """A link between nodes, with natural log probabilities. `division` is the text of `d=`."""

    start: int
    end: int
    language: float = 0.0
    acoustic: float | None = None
    pronunciation: float | None = None
    division: str = ""


class Lattice(NamedTuple):
    """A directed graph with words on the nodes, one start node and one end node."""

    nodes: list[Node]
    arcs: list[Arc]

    def find_terminals(self) -> tuple[int, int]:
        """Return the indices of the start node and the end node."""
        node_indices = set(range(len(self.nodes)))
        start_nodes = node_indices - {arc.end for arc in self.arcs}
        end_nodes = node_indices - {arc.start for arc in self.arcs}
        if len(start_nodes) != 1 or len(end_nodes) != 1:
            counts = f"{len(start_nodes)} start nodes and {len(end_nodes)} end nodes"
            raise HtkavError(f"the network has {counts}, but needs one of each", 8252)
        return start_nodes.pop(), end_nodes.pop()

    def get_words(self) -> list[str]:
        """Return the distinct words, in node order."""
        return list(dict.fromkeys(node.word for node in self.nodes if node.word is not None))


def create_linear_lattice(words: list[str]) -> Lattice:
    """Create the network that accepts exactly the sequence `words`."""
    nodes = [Node(word) for word in words] or [Node()]
    return Lattice(nodes, [Arc(index, index + 1) for index in range(len(nodes) - 1)])


class _LatticeBuilder:
    """Incremental builder of one lattice or sub-lattice of an SLF file."""

    def __init__(self, header: dict[str, str], line_count: int) -> None:
        self.name = header.get("S")
        self.remaining_link_count = int(header["L"])
        if not 0 < int(header["N"]) <= MAX_NODES:
            raise ValueError(f"N must be from 1 to {MAX_NODES}")
        if int(header["N"]) > line_count:
            raise ValueError(f"N is {header['N']}, but the file has only {line_count} lines")
        self.nodes = [Node()] * int(header["N"])
        self.node_count = len(self.nodes)
        self.arcs: list[Arc] = []
        self.sublattices: dict[int, Lattice] = {}  # By the index of the referring node.
        self.log_base = float(header.get("base", math.e))

    def parse_node_index(self, text: str) -> int:
        if not 0 <= int(text) < self.node_count:
            raise ValueError(f"node index {text} is out of range for N={self.node_count}")
        return int(text)

    def parse_log(self, text: str) -> float:
        return float(text) * math.log(self.log_base) if self.log_base else math.log(float(text))

    def add_arc(self, fields: dict[str, str]) -> None:
        start = self.parse_node_index(fields["S"])
        end = self.parse_node_index(fields["E"])
        language = self.parse_log(fields["l"]) if "l" in fields else 0.0
        acoustic = self.parse_log(fields["a"]) if "a" in fields else None
        pronunciation = self.parse_log(fields["r"]) if "r" in fields else None
        if (node := _parse_node(fields)).word is not None:
            self.arcs.append(Arc(len(self.nodes), end))
            end = len(self.nodes)
            self.nodes.append(node._replace(time=self.nodes[self.arcs[-1].end].time))
        self.arcs.append(Arc(start, end, language, acoustic, pronunciation))
        self.remaining_link_count -= 1

    def build_lattice(self) -> Lattice:
        """Expand each sub-lattice. Its referring node becomes a null node that precedes it."""
        if self.remaining_link_count:
            raise ValueError(f"the link count differs from L by {abs(self.remaining_link_count)}")
        exit_nodes = {}
        added_arcs: list[Arc] = []
        for index, sublattice in self.sublattices.items():
            first, last = sublattice.find_terminals()
            offset = len(self.nodes)
            if (
                offset + len(sublattice.nodes) > MAX_NODES
                or len(added_arcs) + len(sublattice.arcs) > MAX_LINKS
            ):
                raise ValueError(
                    f"the sub-lattices expand to over {MAX_NODES} nodes or {MAX_LINKS} links"
                )
            self.nodes += sublattice.nodes
            added_arcs += [
                arc._replace(start=arc.start + offset, end=arc.end + offset)
                for arc in sublattice.arcs
            ]
            added_arcs.append(Arc(index, offset + first))
            exit_nodes[index] = offset + last
        arcs = [
            arc._replace(start=exit_nodes[arc.start]) if arc.start in exit_nodes else arc
            for arc in self.arcs
        ]
        return Lattice(self.nodes, arcs + added_arcs)


def _parse_node(fields: dict[str, str]) -> Node:
    word = str(split_fields(fields["W"])[0]) if "W" in fields else NULL
    time = float(fields["t"]) if "t" in fields else None
    return Node(None if word == NULL else word, time, int(fields["v"]) if "v" in fields else None)


def read_lattice(path: PathLike) -> Lattice:
    """Read an SLF file. Sub-lattices are expanded, and words on links are moved to nodes."""
    header: dict[str, str] = {}
    lattices: dict[str | None, Lattice] = {}
    builder: _LatticeBuilder | None = None
    location = str(path)
    lines = read_lines(path, 8210)
    try:
        for line_number, line in enumerate(lines, 1):
            if line.lstrip().startswith("#"):
                continue
            location = f"{path} line {line_number}"
            fields = {_SHORT_NAMES.get(key, key): value for key, value in _FIELD.findall(line)}
            if builder is None:
                header |= fields
                if "N" in header and "L" in header:
                    builder = _LatticeBuilder(header, len(lines))
            elif "J" in fields:
                builder.add_arc(fields)
            elif "I" in fields:
                builder.nodes[builder.parse_node_index(fields["I"])] = _parse_node(fields)
                if "L" in fields:
                    builder.sublattices[int(fields["I"])] = lattices[fields["L"]]
            elif line.strip() == ".":
                lattices[builder.name] = builder.build_lattice()
                builder = None
                header = {}
        location = str(path)
        if builder:
            lattices[None] = builder.build_lattice()
        if None not in lattices:
            raise ValueError("is not an SLF network: it has no N= and L= (HParse makes one)")
        lattices[None].find_terminals()
    except KeyError as error:
        raise HtkavError(f"{location}: {error} is missing", 8250) from None
    except (ValueError, HtkavError) as error:
        raise HtkavError(f"{location}: {error}", 8250) from None
    return lattices[None]


def _format_word_fields(node: Node) -> str:
    variant = "" if node.variant is None else f"v={node.variant:<2} "
    return f"W={NULL if node.word is None else quote_name(node.word):<19} {variant}"


def write_lattice(
    path: PathLike,
    lattice: Lattice,
    *,
    header: tuple[str, ...] = (),
    decimals: int | None = 2,
    words_on_arcs: bool = False,
) -> None:
    """Write an SLF file.

    Args:
        path: The output file.
        lattice: The network.
        header: Extra header lines.
        decimals: The precision of the `l=` field, or None to omit it.
        words_on_arcs: Whether to write words on arcs instead of nodes.
    """
    lines = ["VERSION=1.0", *header, f"N={len(lattice.nodes):<4} L={len(lattice.arcs):<5}"]
    for index, node in enumerate(lattice.nodes):
        line = f"I={index:<4} " + ("" if node.time is None else f"t={node.time:<5.2f} ")
        lines.append(line if words_on_arcs else line + _format_word_fields(node))
    for index, arc in enumerate(lattice.arcs):
        line = f"J={index:<5} S={arc.start:<4} E={arc.end:<4} "
        line += _format_word_fields(lattice.nodes[arc.end]) if words_on_arcs else ""
        line += "" if arc.acoustic is None else f"a={arc.acoustic:<9.2f} "
        line += "" if decimals is None else f"l={arc.language + 0.0:<8.{decimals}f} "
        line += "" if arc.pronunciation is None else f"r={arc.pronunciation + 0.0:<6.2f} "
        lines.append(line + (arc.division and f"d={arc.division}"))
    write_lines(path, lines, 8211)
