"""Decision trees and their questions, as HHEd's ST writes them and LT reads them."""

import re
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import Quoted, quote_name, split_fields, unescape_name
from htkav.utils.files import PathLike, read_lines, write_lines

Branch = int | str  # The index of a node, or the name of a state macro.
Questions = dict[str, list[str]]  # The patterns of the model names that answer yes.


class Split(NamedTuple):
    """A node of a tree."""

    question: str
    no: Branch
    yes: Branch


class Tree(NamedTuple):
    """The tree of one state (numbered as in HTK) of a phone. `root` is 0, or its only leaf."""

    phone: str
    state: int
    root: Branch
    nodes: list[Split]


def write_trees(path: PathLike, questions: Questions, trees: list[Tree]) -> None:
    """Write questions, then trees."""

    def format_branch(target: Branch) -> str:
        return quote_name(target, quote='"') if isinstance(target, str) else f"{-target:6}   "

    lines = []
    for name, patterns in questions.items():
        lines.append(
            "QS {} {{ {} }}".format(
                quote_name(name, quote="'"), ",".join(map(format_branch, patterns))
            )
        )
    lines.append("")
    for tree in trees:
        lines.append(f"{tree.phone}[{tree.state}]")
        rows = [
            " {:3} {:>24}  {}  {} ".format(
                -index, quote_name(question, quote="'"), format_branch(no), format_branch(yes)
            )
            for index, (question, no, yes) in enumerate(tree.nodes)
        ]
        lines += [*(["{", *rows, "}"] if rows else ["   " + format_branch(tree.root)]), ""]
    write_lines(path, lines, 2611)


def _parse_branch(field: str) -> Branch:
    is_node = re.fullmatch(r"-\d{1,9}", field) and type(field) is not Quoted
    return -int(field) if is_node else str(field)


def read_trees(path: PathLike) -> tuple[Questions, list[Tree]]:
    """Read questions and trees."""
    questions: Questions = {}
    trees: list[Tree] = []
    for line_number, line in enumerate(map(str.strip, read_lines(path, 2610)), 1):
        fields = split_fields(line)
        if match := re.fullmatch(r"QS\s+(\S.*?)\s*\{(.*)\}", line):
            patterns = re.findall(r'"((?:\\.|[^"\\])*)"|([^\s,]+)', match[2])
            questions[str(split_fields(match[1])[0])] = [unescape_name(a or b) for a, b in patterns]
        elif match := re.fullmatch(r"(\S+)\[(\d{1,9})\]", line):
            trees.append(Tree(match[1], int(match[2]), 0, []))
        elif trees and len(fields) == 1 and line[0] == '"':
            trees[-1] = trees[-1]._replace(root=str(fields[0]))
        elif trees and len(fields) == 4 and fields[0] == str(-len(trees[-1].nodes)):
            trees[-1].nodes.append(
                Split(str(fields[1]), _parse_branch(fields[2]), _parse_branch(fields[3]))
            )
        elif line not in ("", "{", "}"):
            message = "is not a question or a part of a state tree"
            raise HtkavError(f"{path} line {line_number}: {message}", 2661)
    for tree in trees:
        edges = [(index, b) for index, node in enumerate(tree.nodes) for b in node[1:]]
        if any(node.question not in questions for node in tree.nodes) or any(
            isinstance(target, int) and not index < target < len(tree.nodes)
            for index, target in [(-1, tree.root), *edges]
        ):
            name = f"{tree.phone}[{tree.state}]"
            raise HtkavError(f"{path}: the tree {name} lacks a question or a node", 2661)
    return questions, trees
