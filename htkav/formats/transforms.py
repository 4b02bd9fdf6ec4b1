"""Adaptation's macros: base classes (~b), regression trees (~r) and transforms (~a)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from htkav.formats.digits import format_row
from htkav.formats.models import FloatArray, MacroKey
from htkav.formats.names import quote_name
from htkav.formats.symbols import Scanner
from htkav.utils.files import PathLike, write_lines

KINDS = ("MLLRMEAN", "MLLRVAR", "CMLLR")
MAX_PARENTS = 20


class BaseClasses(NamedTuple):
    """An item list of components for each class, for model sets whose ID matches `mask`."""

    members: list[str]
    mask: str = "*"


class RegressionTree(NamedTuple):
    """The children of each inner node, and the base classes of each leaf. Node 1 is the root."""

    base: str
    children: dict[int, list[int]]
    leaves: dict[int, list[int]]


class AffineMap(NamedTuple):
    """An affine map: a block-diagonal matrix, an optional bias, and the block sizes."""

    matrix: FloatArray
    bias: FloatArray | None
    blocks: tuple[int, ...]


class Transform(NamedTuple):
    """Affine maps, and each base class's 1-based map number (0: none). `parent` applies first."""

    kind: str
    base: str
    affine_maps: list[AffineMap]
    class_to_linear: list[int]
    from_tree: bool = False
    parent: Transform | str | None = None


def _read_macro_name(scanner: Scanner, letter: str) -> str:
    """Read the macro name after the current keyword."""
    scanner.advance()
    if scanner.symbol != "~" + letter:
        raise scanner.create_symbol_error(f"~{letter}")
    name = scanner.read_word()
    scanner.advance()
    return name


def _read_keyword_string(scanner: Scanner, keyword: str) -> str:
    scanner.expect(keyword)
    word = scanner.read_word()
    scanner.advance()
    return word


def _read_keyword_integer(scanner: Scanner, keyword: str, min_value: int = 1) -> int:
    scanner.expect(keyword)
    count = scanner.read_integer(min_value=min_value)
    scanner.advance()
    return count


def _read_base_classes(scanner: Scanner) -> BaseClasses:
    mask = _read_keyword_string(scanner, "MMFIDMASK")
    if (kind := _read_keyword_string(scanner, "PARAMETERS").upper()) != "MIXBASE":
        raise scanner.create_error(f"base classes of the kind {kind} are not supported")
    if scanner.symbol == "STREAMINFO":
        scanner.read_floats(scanner.read_integer())
    members = [""] * _read_keyword_integer(scanner, "NUMCLASSES")
    for _ in members:
        scanner.expect("CLASS")
        class_number = scanner.read_integer(len(members))
        members[class_number - 1] = scanner.read_item_list()
    return BaseClasses(members, mask)


def _read_regression_tree(scanner: Scanner) -> RegressionTree:
    scanner.expect("BASECLASS")
    tree = RegressionTree(_read_macro_name(scanner, "b"), {}, {})
    while scanner.symbol in ("NODE", "TNODE"):
        nodes = tree.children if scanner.symbol == "NODE" else tree.leaves
        node_number = scanner.read_integer()
        nodes[node_number] = [scanner.read_integer() for _ in range(scanner.read_integer())]
        scanner.advance()
    referenced_nodes = [1, *(child for children in tree.children.values() for child in children)]
    if sorted(referenced_nodes) != sorted([*tree.children, *tree.leaves]):
        raise scanner.create_error("the nodes do not form a tree")
    return tree


def _read_linear(scanner: Scanner) -> AffineMap:
    size = _read_keyword_integer(scanner, "VECSIZE")
    bias = None
    if scanner.symbol == "OFFSET":
        scanner.advance()
        scanner.expect("BIAS")
        bias = scanner.read_floats(scanner.read_integer(size, size))
    if scanner.symbol == "LOGDET":
        scanner.read_floats(1)
    scanner.expect("BLOCKINFO")
    blocks = tuple(scanner.read_integer() for _ in range(scanner.read_integer()))
    if sum(blocks) != size:
        raise scanner.create_error(f"the block sizes {blocks} do not sum to {size}")
    scanner.advance()
    matrix = np.zeros((size, size))
    offset = 0
    for width in blocks:
        _read_keyword_integer(scanner, "BLOCK")
        scanner.expect("XFORM")
        values = scanner.read_floats(
            scanner.read_integer(width, width) * scanner.read_integer(width, width)
        )
        matrix[offset : offset + width, offset : offset + width] = values.reshape(width, width)
        offset += width
    if not np.isfinite(matrix + (0 if bias is None else bias)).all():
        raise scanner.create_error("a transform holds NaN or infinity")
    return AffineMap(matrix, bias, blocks)


def _read_transform(scanner: Scanner, depth: int = 0) -> Transform:
    from_tree = _read_keyword_string(scanner, "ADAPTKIND").upper() == "TREE"
    parent: Transform | str | None = None
    if scanner.symbol != "BASECLASSES":
        scanner.expect("BASECLASS")
    base = _read_macro_name(scanner, "b")
    if scanner.symbol == "PARENTXFORM" and depth < MAX_PARENTS:
        scanner.advance()
        if scanner.symbol == "~a":
            parent = scanner.read_word()
            scanner.advance()
        else:
            parent = _read_transform(scanner, depth + 1)
    scanner.expect("XFORMSET")
    scanner.advance()
    if (kind := _read_keyword_string(scanner, "XFORMKIND").upper()) not in KINDS:
        raise scanner.create_error(f"transforms of the kind {kind} are not supported")
    affine_maps = []
    for _ in range(_read_keyword_integer(scanner, "NUMXFORMS", 0)):
        _read_keyword_integer(scanner, "LINXFORM")
        affine_maps.append(_read_linear(scanner))
    scanner.expect("XFORMWGTSET")
    scanner.advance()
    assignments = {}
    while scanner.symbol == "CLASSXFORM":
        class_number = scanner.read_integer()
        assignments[class_number] = scanner.read_integer(len(affine_maps), 0)
        scanner.advance()
    class_to_linear = [
        assignments.get(class_number + 1, 0) for class_number in range(max(assignments, default=0))
    ]
    return Transform(kind, base, affine_maps, class_to_linear, from_tree, parent)


def read_definition(scanner: Scanner, letter: str) -> object:
    """Read the body of a ~a, ~b or ~r macro, after its name."""
    scanner.advance()
    if letter == "a":
        return _read_transform(scanner)
    return _read_base_classes(scanner) if letter == "b" else _read_regression_tree(scanner)


def _format_vector(values: FloatArray) -> str:
    return format_row(np.asarray(values, float)).decode()


def _format_macro_name(letter: str, name: str) -> str:
    return f"~{letter} " + quote_name(name, quote='"', octal=True)


def _format_transform(transform: Transform) -> list[str]:
    kind, base, affine_maps, class_to_linear, from_tree, parent = transform
    lines = [
        f"<ADAPTKIND>{'TREE' if from_tree else 'BASE'}",
        "<BASECLASS>" + _format_macro_name("b", base),
    ]
    if parent:
        first, *rest = (
            [_format_macro_name("a", parent)]
            if isinstance(parent, str)
            else _format_transform(parent)
        )
        lines += ["<PARENTXFORM>" + first, *rest]
    lines += ["<XFORMSET>", f"<XFORMKIND>{kind}", f"<NUMXFORMS> {len(affine_maps)}"]
    for number, (matrix, bias, blocks) in enumerate(affine_maps, 1):
        lines += [f"<LINXFORM> {number}", f"<VECSIZE> {len(matrix)}"]
        lines += [] if bias is None else ["<OFFSET>", f"<BIAS> {len(bias)}", _format_vector(bias)]
        if kind != "MLLRMEAN":
            lines.append(f"<LOGDET> {2 * np.linalg.slogdet(matrix)[1]:e}")
        lines.append(f"<BLOCKINFO> {len(blocks)} {' '.join(map(str, blocks))}")
        for block, end in enumerate(np.cumsum(blocks).tolist()):
            block_slice = slice(end - blocks[block], end)
            lines += [f"<BLOCK> {block + 1}", f"<XFORM> {blocks[block]} {blocks[block]}"]
            lines += map(_format_vector, matrix[block_slice, block_slice])
    return [
        *lines,
        "<XFORMWGTSET>",
        *(f"<CLASSXFORM> {n} {k}" for n, k in enumerate(class_to_linear, 1)),
    ]


def format_definitions(macros: Mapping[MacroKey, object]) -> list[str]:
    """Return the lines that define the ~a, ~b and ~r `macros`."""
    lines = []
    for key, value in macros.items():
        lines.append(_format_macro_name(*key))
        if isinstance(value, Transform):
            lines += _format_transform(value)
        elif isinstance(value, BaseClasses):
            lines += [f"<MMFIDMASK> {value.mask}", "<PARAMETERS> MIXBASE"]
            lines.append(f"<NUMCLASSES> {len(value.members)}")
            lines += [f"<CLASS> {n} {{{text}}}" for n, text in enumerate(value.members, 1)]
        elif isinstance(value, RegressionTree):
            lines.append("<BASECLASS>" + _format_macro_name("b", value.base))
            for node, children in sorted((value.children | value.leaves).items()):
                keyword = "NODE" if node in value.children else "TNODE"
                lines.append(f"<{keyword}> {node} {len(children)} {' '.join(map(str, children))}")
    return lines


def write_definitions(path: PathLike, macros: Mapping[MacroKey, object]) -> None:
    """Write ~a, ~b and ~r `macros`, which `read_models` loads into `ModelSet.adaptation`."""
    write_lines(path, format_definitions(macros), 7011)
