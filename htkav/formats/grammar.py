"""HParse grammars: extended Backus-Naur form, compiled to a word network."""

import math
import re
from typing import NamedTuple

from htkav.errors import HtkavError, prefix_errors, suggest_name
from htkav.formats.lattice import MAX_LINKS, Arc, Lattice, Node
from htkav.formats.names import split_context, unescape_name
from htkav.utils.files import PathLike, read_lines

MAX_NESTING = 100
MAX_WORDS = 500_000

_TOKEN = re.compile(
    r"(?P<skip>\s+|/\*.*?\*/)|(?P<mark><<|>>|[{}\[\]<>|=();])"
    r"|(?P<name>\$?(?:\\.|[^\s{}\[\]<>|=$();\\/*])+)|.",
    re.DOTALL | re.ASCII,
)
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">", "<<": ">>"}


class _Rule(NamedTuple):
    """A syntax tree node. `kind` is "word", "sequence", "|" or an opening bracket."""

    kind: str
    parts: tuple[_Rule, ...] = ()
    word: str = ""
    depth: int = 0
    size: int = 1


class _Parser:
    def __init__(self, path: PathLike, text: str) -> None:
        self.path = path
        self.text = text
        self.tokens = [m for m in _TOKEN.finditer(text) if m.lastgroup != "skip"]
        self.token_index = 0
        self.variables: dict[str, _Rule] = {}

    def peek(self) -> str:
        return self.tokens[self.token_index][0] if self.token_index < len(self.tokens) else ""

    def create_error(self, message: str, code: int = 3150) -> HtkavError:
        index = min(self.token_index, len(self.tokens) - 1)
        offset = self.tokens[index].start() if self.tokens else 0
        line = self.text.count("\n", 0, offset) + 1
        return HtkavError(f"{self.path} line {line}: {message}", code)

    def expect(self, expected: str) -> None:
        if self.peek() != expected:
            expected_text, actual_text = (
                f'"{token}"' if token else "the end of the file"
                for token in (expected, self.peek())
            )
            raise self.create_error(f"expected {expected_text}, found {actual_text}")
        self.token_index += 1

    def parse_network(self) -> _Rule:
        while (name := self.peek()).startswith("$"):
            self.token_index += 1
            self.expect("=")
            self.variables[name] = self.parse_expression(0)
            self.expect(";")
        self.expect("(")
        rule = self.parse_expression(0)
        self.expect(")")
        if self.peek() == ";":
            self.token_index += 1
        self.expect("")
        return rule

    def combine_rules(self, kind: str, parts: list[_Rule]) -> _Rule:
        if len(parts) == 1 and kind in ("sequence", "|", "("):
            return parts[0]
        depth = 1 + max(part.depth for part in parts)
        size = sum(part.size for part in parts)
        if depth > MAX_NESTING or size > MAX_WORDS:
            raise self.create_error(
                f"the grammar has over {MAX_NESTING} nesting levels or {MAX_WORDS} words"
            )
        return _Rule(kind, tuple(parts), "", depth, size)

    def parse_expression(self, depth: int) -> _Rule:
        if depth > MAX_NESTING:
            raise self.create_error(f"brackets are nested over {MAX_NESTING} deep")
        alternatives = []
        factors = [self.parse_factor(depth)]
        while (token := self.peek()) not in ("", ";", "=", *_CLOSING_BRACKETS.values()):
            if token == "|":
                self.token_index += 1
                alternatives.append(self.combine_rules("sequence", factors))
                factors = []
            factors.append(self.parse_factor(depth))
        return self.combine_rules("|", [*alternatives, self.combine_rules("sequence", factors)])

    def parse_factor(self, depth: int) -> _Rule:
        token = self.peek()
        if token in _CLOSING_BRACKETS:
            self.token_index += 1
            inner = self.parse_expression(depth + 1)
            if token == "<<" and any(p.kind != "word" for p in _list_alternatives(inner)):
                raise self.create_error("<< >> must contain only names separated by |", 3131)
            self.expect(_CLOSING_BRACKETS[token])
            return self.combine_rules(token, [inner])
        if not token or self.tokens[self.token_index].lastgroup != "name":
            raise self.create_error(f'expected a word or a bracket, found "{token}"')
        if token.startswith("$") and token not in self.variables:
            hint = suggest_name(token, self.variables)
            raise self.create_error(f"{token} is not defined{hint}", 3130)
        self.token_index += 1
        word = unescape_name(re.split(r"(?<!\\)%", token)[0] or token)
        return self.variables[token] if token.startswith("$") else _Rule("word", word=word)


def _list_alternatives(rule: _Rule) -> list[_Rule]:
    if rule.kind != "|":
        return [rule]
    return [alternative for part in rule.parts for alternative in _list_alternatives(part)]


class _Span(NamedTuple):
    """The FIRST and LAST position sets of a rule, and whether it accepts the empty sequence."""

    first: tuple[int, ...]
    last: tuple[int, ...]
    optional: bool


class _Compiler:
    """Glushkov construction: assigns each word a position and computes its FOLLOW set."""

    def __init__(self, variables: dict[str, _Rule]) -> None:
        self.variables = variables
        self._link_count = 0
        self.words: list[str | None] = []
        self.groups: dict[tuple[int, ...], int] = {}  # The index of each distinct successor set.
        self.follow: list[set[int]] = []

    def reserve_links(self, link_count: int) -> None:
        self._link_count += link_count
        if self._link_count > MAX_LINKS:
            raise HtkavError(f"the grammar needs over {MAX_LINKS} links", 3131)

    def add_position(self, word: str | None) -> _Span:
        self.words.append(word)
        self.follow.append(set())
        return _Span((len(self.words) - 1,), (len(self.words) - 1,), False)

    def link_positions(self, sources: tuple[int, ...], targets: tuple[int, ...]) -> None:
        self.reserve_links(len(sources) + len(targets))
        group = self.groups.setdefault(targets, len(self.groups))
        for source in sources:
            self.follow[source].add(group)

    def join_spans(self, spans: list[_Span]) -> _Span:
        first, last, optional = spans[0]
        for span in spans[1:]:
            self.link_positions(last, span.first)
            first += span.first if optional else ()
            last = span.last + (last if span.optional else ())
            optional &= span.optional
        return _Span(first, last, optional)

    def compile_rule(self, rule: _Rule) -> _Span:
        if rule.kind == "word":
            return self.add_position(rule.word)
        if rule.kind == "<<":
            return self.compile_context_loop(
                [part.word for part in _list_alternatives(rule.parts[0])]
            )
        spans = [self.compile_rule(part) for part in rule.parts]
        if rule.kind == "sequence":
            return self.join_spans(spans)
        first = tuple(position for span in spans for position in span.first)
        last = tuple(position for span in spans for position in span.last)
        if rule.kind in "{<":
            self.link_positions(last, first)
        return _Span(first, last, rule.kind in "{[" or any(span.optional for span in spans))

    def compile_context_loop(self, names: list[str]) -> _Span:
        """Loop over `left-word+right`, where a context is a word or a variable without its $."""

        def matches_context(context: str | None, word: str) -> bool:
            rule = self.variables.get(f"${context}", _Rule("word", word=context or word))
            return any(part.word == word for part in _list_alternatives(rule))

        def can_follow(previous: str, following: str) -> bool:
            _, previous_word, right = split_context(previous)
            left, following_word, _ = split_context(following)
            return matches_context(right, following_word) and matches_context(left, previous_word)

        names_by_word = {split_context(name)[1]: name for name in names}
        begin = names_by_word.get("TLOOP_BEGIN")
        end = names_by_word.get("TLOOP_END")
        loop_names = [name for name in names if name not in (begin, end)]
        self.reserve_links(len(loop_names) ** 2)
        names_by_position = {
            self.add_position(split_context(name)[1]).first[0]: name for name in loop_names
        }
        for position, name in names_by_position.items():
            self.link_positions(
                (position,),
                tuple(p for p, other in names_by_position.items() if can_follow(name, other)),
            )
        first = tuple(
            p for p, name in names_by_position.items() if not begin or can_follow(begin, name)
        )
        last = tuple(p for p, name in names_by_position.items() if not end or can_follow(name, end))
        return _Span(first, last, False)


def parse_grammar(text: str, *, path: PathLike = "grammar", weighted: bool = False) -> Lattice:
    """Compile a grammar. If `weighted` is true, a word's successors are equiprobable."""
    parser = _Parser(path, text)
    rule = parser.parse_network()
    with prefix_errors(path):
        return _compile_lattice(rule, _Compiler(parser.variables), weighted)


def _compile_lattice(rule: _Rule, compiler: _Compiler, weighted: bool) -> Lattice:
    compiler.join_spans(
        [compiler.add_position(None), compiler.compile_rule(rule), compiler.add_position(None)]
    )

    groups = list(compiler.groups)
    positions_by_follow: dict[frozenset[int], list[int]] = {}
    for position, follow in enumerate(compiler.follow):
        positions_by_follow.setdefault(frozenset(follow), []).append(position)
    nodes = [Node(word) for word in compiler.words]
    arcs = []
    for group_indices, sources in positions_by_follow.items():
        compiler.reserve_links(sum(len(groups[group]) for group in group_indices))
        targets = sorted({target for group in group_indices for target in groups[group]})
        if len(sources) > 1 and len(targets) > 1:  # A null node needs m + n arcs, not m * n.
            arcs += [Arc(source, len(nodes)) for source in sources]
            sources = [len(nodes)]
            nodes.append(Node())
        weight = -math.log(len(targets)) if weighted and targets else 0.0
        arcs += [Arc(source, target, weight) for source in sources for target in targets]
    lattice = Lattice(nodes, arcs)
    try:
        lattice.find_terminals()
    except HtkavError:
        raise HtkavError("a << >> loop has unreachable or dead-end words", 3131) from None
    return lattice


def read_grammar(path: PathLike, *, weighted: bool = False) -> Lattice:
    """Read and compile a grammar file."""
    return parse_grammar("\n".join(read_lines(path, 3110)), path=path, weighted=weighted)
