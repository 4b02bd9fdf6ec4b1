"""The small graphs of models that a word network is assembled from.

A piece is built once and serves every word that needs it. With cross-word contexts, a word has one
for its first phone, one for its middle and one for its last phone.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal

from htkav.formats.models import Hmm
from htkav.hmm.decoding.contexts import Context, ContextExpander

WORD_END: Literal["word end"] = "word end"

Contexts = tuple[Context, ...]
# A word boundary is the phone before it and the phone after it. None joins the pieces of a word.
Boundary = tuple[Context, Context] | None

_MAX_CACHED_PIECES = 200_000


@dataclass(eq=False, slots=True)
class Piece:
    """Vertices, which are models, word ends or None for null nodes, and the links between them.

    `links` holds pairs of vertices, and the ports hold pairs of a boundary's number and a vertex.
    """

    vertices: list[Hmm | Literal["word end"] | None] = field(default_factory=list)
    links: list[int] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    starts_word: bool = False

    def add_chain(
        self, contents: tuple[Hmm | Literal["word end"] | None, ...], predecessor: int = -1
    ) -> tuple[int, int]:
        """Add vertices in sequence, after any `predecessor`. Return the first and the last."""
        first = len(self.vertices)
        for vertex, content in enumerate(contents, first):
            if predecessor >= 0:
                self.links += predecessor, vertex
            self.vertices.append(content)
            predecessor = vertex
        return first, predecessor


class PieceFactory:
    """Builds and keeps the pieces of one model set. Threads can share it.

    Attributes:
        contexts: Selects the models.
    """

    def __init__(self, contexts: ContextExpander) -> None:
        self.contexts = contexts
        self._pieces: dict[Hashable, Piece] = {}
        phones = [None, *contexts.list_context_phones()]
        self._context_numbers = {phone: number for number, phone in enumerate(phones)}
        self.boundary_count = len(phones) ** 2 + 1

    def get_boundary_number(self, boundary: Boundary) -> int:
        """Return a number below `boundary_count`."""
        if boundary is None:
            return 0
        numbers = self._context_numbers
        return 1 + numbers[boundary[0]] * len(numbers) + numbers[boundary[1]]

    def _build_terminal(self, _: str, is_start: bool) -> Piece:
        piece = Piece([None])
        for context in self._context_numbers:
            number = self.get_boundary_number((None, context) if is_start else (context, None))
            (piece.outputs if is_start else piece.inputs).extend((number, 0))
        return piece

    def get_terminal(self, *, is_start: bool) -> Piece:
        """Return the start or the end of a network: a null vertex with no context outside."""
        return self._get_piece(self._build_terminal, "", is_start)

    def _get_piece(self, build: Callable[..., Piece], word: str, *arguments: Hashable) -> Piece:
        """Return `build(word, *arguments)`, in which `word` serves only for errors."""
        key = build.__name__, *arguments
        if not (piece := self._pieces.get(key)):
            if len(self._pieces) > _MAX_CACHED_PIECES:
                self._pieces.clear()
            piece = self._pieces[key] = build(word, *arguments)
        return piece

    def _get_models(
        self,
        word: str,
        phones: tuple[str, ...],
        indices: range,
        left: Context = None,
        right: Context = None,
    ) -> tuple[Hmm, ...]:
        return tuple([self.contexts.get_model(word, phones, i, left, right) for i in indices])

    def _build_transparent(
        self, word: str, phones: tuple[str, ...] | None, lefts: Contexts, rights: Contexts
    ) -> Piece:
        """Build a word that takes no contexts, or a null node, with a copy for each boundary."""
        piece = Piece(starts_word=phones is not None)
        models = self._get_models(word, phones, range(len(phones))) if phones else (None,)
        for left in lefts:
            for right in rights:
                first, last = piece.add_chain(models if phones is None else (*models, WORD_END))
                piece.inputs += self.get_boundary_number((left, right)), first
                piece.outputs += self.get_boundary_number((left, right)), last
        return piece

    def _build_heads(self, word: str, phones: tuple[str, ...], head: int, lefts: Contexts) -> Piece:
        """Build `phones[: head + 1]`, with a copy for each distinct sequence of models."""
        piece = Piece(starts_word=True)
        firsts: dict[tuple[Hmm, ...], int] = {}
        for left in lefts:
            models = self._get_models(word, phones, range(head + 1), left)
            if models not in firsts:
                firsts[models], last = piece.add_chain(models)
                piece.outputs += self.get_boundary_number(None), last
            piece.inputs += self.get_boundary_number((left, phones[head])), firsts[models]
        return piece

    def _build_body(self, word: str, phones: tuple[str, ...], indices: range) -> Piece:
        piece = Piece()
        first, last = piece.add_chain(self._get_models(word, phones, indices))
        piece.inputs += self.get_boundary_number(None), first
        piece.outputs += self.get_boundary_number(None), last
        return piece

    def _add_tails(
        self,
        piece: Piece,
        word: str,
        phones: tuple[str, ...],
        tail: int,
        contexts: tuple[Context, Contexts],
        predecessor: int = -1,
    ) -> None:
        """Add `phones[tail:]` and a word end, after one left context and before many right ones."""
        left, rights = contexts
        lasts: dict[tuple[Hmm, ...], int] = {}
        for right in rights:
            models = self._get_models(word, phones, range(tail, len(phones)), left, right)
            if models not in lasts:
                first, lasts[models] = piece.add_chain((*models, WORD_END), predecessor)
                if predecessor < 0:
                    piece.inputs += self.get_boundary_number(None), first
            piece.outputs += self.get_boundary_number((phones[tail], right)), lasts[models]

    def _build_tails(
        self, word: str, phones: tuple[str, ...], tail: int, rights: Contexts
    ) -> Piece:
        self._add_tails(piece := Piece(), word, phones, tail, (None, rights))
        return piece

    def _build_short_word(
        self, word: str, phones: tuple[str, ...], index: int, lefts: Contexts, rights: Contexts
    ) -> Piece:
        """Build a word whose one phone at `index` depends on both contexts at once."""
        piece = Piece(starts_word=True)
        for left in lefts:
            first, last = piece.add_chain(self._get_models(word, phones, range(index)) or (None,))
            piece.inputs += self.get_boundary_number((left, phones[index])), first
            self._add_tails(piece, word, phones, index, (left, rights), last)
        return piece

    def list_pieces(
        self, word: str, phones: tuple[str, ...] | None, lefts: Contexts, rights: Contexts
    ) -> list[Piece]:
        """Return the consecutive pieces of a pronunciation or, for None, of a null node."""
        if not (indices := self.contexts.find_context_phones(phones or ())):
            return [self._get_piece(self._build_transparent, word, phones, lefts, rights)]
        assert phones
        head = indices[0]
        tail = indices[-1]
        if head == tail:
            return [self._get_piece(self._build_short_word, word, phones, head, lefts, rights)]
        pieces = [self._get_piece(self._build_heads, word, phones[: indices[1] + 1], head, lefts)]
        if body := range(head + 1, tail):
            pieces.append(self._get_piece(self._build_body, word, phones, body))
        start = indices[-2]
        pieces.append(
            self._get_piece(self._build_tails, word, phones[start:], tail - start, rights)
        )
        return pieces
