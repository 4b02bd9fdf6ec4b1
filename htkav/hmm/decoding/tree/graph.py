"""A lexical prefix tree with cross-word contexts, in arrays.

A word runs from a junction to a junction, through these nodes:

- A junction is a null node for a pair of contexts: the last phone before it and the first after it.
- Heads are the distinct models of the first phone after a junction.
- The trie holds the other phones but the last, and is shared by all left contexts.
- A labelled arc identifies the word, and leads to the null node of its last two phones.
- Tails are the models of the last phone, one for each right context that selects another model.
  All words that end alike share them, so the graph grows only by the trie with each new word.
- A pause model follows, if any.

Pronunciations are numbered in the order of the trie, so those below a node form a range.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from htkav.errors import HtkavError
from htkav.formats.dictionary import Dictionary
from htkav.formats.ngrams.model import IndexArray
from htkav.hmm.decoding.indexing import expand_ranges, find_distinct, list_group_members, list_pairs
from htkav.hmm.decoding.tree.lexicon import SHORT_PAUSE, SILENCE, Lexicon, Pause, build_lexicon
from htkav.hmm.decoding.tree.phones import SILENCE_CONTEXT, PhoneModels, PhoneTable
from htkav.hmm.topology import IntArray

START_NODE = 0
NULL_MODEL = -1
_END_NODE = 1
_NO_LOOKAHEAD = -1
_SAME_LOOKAHEAD = -2  # That of the arc's source.


class TreeGraph(NamedTuple):
    """The static part of the search space. It does not depend on the values of HMM parameters.

    Attributes:
        lexicon: The pronunciations, which are the labels. The sentence boundaries come last.
        model_names: The physical models.
        node_model: Each node's index into `model_names`, or `NULL_MODEL`.
        arc_ranges: Each node's range of `arcs`, of shape (node_count, 2). Nodes may share one.
        arcs: Rows of a target, a look-ahead node, a label and a `Pause`; negative for none.
        lookahead_ranges: The range of labels that each look-ahead node leads to, and itself.
            If the range has gaps, the last is instead the first of consecutive rows that copy those
            of its parts.
        optional_arcs: Rows of a node and a number of arcs after its range, which skip the silence
            at the start or the end of the sentence.
    """

    lexicon: Lexicon
    model_names: NDArray[np.str_]
    node_model: IntArray
    arc_ranges: IntArray
    arcs: IntArray
    lookahead_ranges: IntArray
    optional_arcs: IntArray

    @property
    def start_label(self) -> int:
        """The label of the word that starts each sentence."""
        return len(self.lexicon.word) - 1


class _Trie(NamedTuple):
    """Trie nodes, level by level: the parent (-1 at the top), first label and last label + 1."""

    parent: IndexArray
    first_label: IndexArray
    last_label: IndexArray
    symbol: IndexArray
    leaf: IndexArray  # The deepest node of each label, or -1.


def _build_trie(symbols: IndexArray) -> _Trie:
    """Build the trie of the sorted rows of `symbols`, which are padded with -1."""
    row_count = len(symbols)
    leaf = np.full(row_count, -1)
    starts_prefix = np.zeros(row_count, bool)
    levels = []
    node_count = 0
    for column in symbols.T:
        starts_prefix |= np.diff(column, prepend=-2) != 0
        bounds = np.flatnonzero(np.append(starts_prefix, True))
        is_node = column[bounds[:-1]] >= 0
        first_rows = bounds[:-1][is_node]
        levels.append((leaf[first_rows], first_rows, bounds[1:][is_node], column[first_rows]))
        is_present = column >= 0
        leaf[is_present] = node_count - 1 + np.cumsum(starts_prefix[is_present])
        node_count += len(first_rows)
    parent, first_label, last_label, symbol = map(np.concatenate, zip(*levels, strict=True))
    return _Trie(parent, first_label, last_label, symbol, leaf)


class _Sets(NamedTuple):
    """Set i is `members[offsets[i] : offsets[i + 1]]`. Group j has the set `numbers[j]`."""

    numbers: IndexArray
    offsets: IndexArray
    members: IndexArray

    def select_sets(self, numbers: IndexArray) -> _Sets:
        """Return the sets `numbers`, in that order."""
        sizes = np.diff(self.offsets)[numbers]
        _, positions = expand_ranges(self.offsets[numbers], sizes)
        return _Sets(numbers, np.pad(np.cumsum(sizes), (1, 0)), self.members[positions])


def _find_sets(groups: IndexArray, members: IndexArray) -> _Sets:
    """Find the groups that have the same members, from pairs of a group and a member."""
    # Equal sets have equal sums of their members' random codes.
    codes = np.random.default_rng(0).integers(1 << 63, size=members.max(initial=0) + 1)
    signatures = np.zeros(groups.max(initial=-1) + 1, np.uint64)
    np.add.at(signatures, groups, codes[members].astype(np.uint64))
    _, first_groups, numbers = np.unique(signatures, return_index=True, return_inverse=True)
    rows, pairs = list_group_members(groups, first_groups)
    return _Sets(numbers, np.searchsorted(rows, np.arange(len(first_groups) + 1)), members[pairs])


class _GraphBuilder:
    """Adds nodes and arcs in bulk. The arcs of a node are those of its owner, usually itself."""

    def __init__(self, models: PhoneModels, phones: PhoneTable) -> None:
        self.models = models
        self.phones = phones
        self.node_count = 0
        self.node_models: list[IndexArray] = []
        self.node_owners: list[IndexArray] = []
        self.arc_blocks: list[NDArray[np.intp]] = []
        self.lookahead_blocks: list[NDArray[np.intp]] = []
        self.add_null_nodes(_END_NODE + 1)

        # The end word is the last label here. It has junctions of its own.
        word_count = len(phones.first_context) - 1
        self.left_contexts = np.union1d(phones.last_context[:word_count], [SILENCE_CONTEXT])
        self.right_contexts, first_labels = np.unique(
            phones.first_context[:word_count], return_index=True
        )
        last_labels = np.append(first_labels[1:], word_count)
        self.junction_lookahead = self.add_lookahead_nodes(first_labels, last_labels)
        shape = len(self.left_contexts), len(self.right_contexts)
        self.junctions = self.add_null_nodes(shape[0] * shape[1]).reshape(shape)
        self.junction_column = np.searchsorted(self.right_contexts, phones.first_context)
        self.end_label = word_count

    def add_nodes(self, models: ArrayLike, owners: IndexArray | None = None) -> IndexArray:
        models = np.atleast_1d(models)
        nodes = self.node_count + np.arange(len(models))
        self.node_count += len(models)
        self.node_models.append(models)
        self.node_owners.append(nodes if owners is None else owners)
        return nodes

    def add_null_nodes(self, count: int) -> IndexArray:
        return self.add_nodes(np.full(count, NULL_MODEL))

    def add_arcs(
        self,
        sources: ArrayLike,
        targets: ArrayLike,
        *,
        lookahead: ArrayLike = _NO_LOOKAHEAD,
        label: ArrayLike = -1,
        pause: ArrayLike = -1,
    ) -> None:
        columns = np.broadcast_arrays(sources, targets, lookahead, label, pause)
        self.arc_blocks.append(np.stack([column.ravel() for column in columns], axis=1))

    def add_lookahead_nodes(
        self, first_labels: IndexArray, last_labels: IndexArray, parts: IndexArray | None = None
    ) -> IndexArray:
        nodes = sum(map(len, self.lookahead_blocks)) + np.arange(len(first_labels))
        columns = [first_labels, last_labels, nodes if parts is None else parts]
        self.lookahead_blocks.append(np.column_stack(columns))
        return nodes

    def add_set_lookahead(self, sets: _Sets, member_nodes: IndexArray) -> IndexArray:
        """Add a look-ahead node for each set of `member_nodes`, whose ranges of labels ascend."""
        rows = np.concatenate(self.lookahead_blocks)[member_nodes[sets.members]]
        parts = self.add_lookahead_nodes(*rows.T)
        starts = sets.offsets[:-1]
        return self.add_lookahead_nodes(
            rows[starts, 0], rows[sets.offsets[1:] - 1, 1], parts[starts]
        )

    def add_narrower_lookahead(
        self, first_labels: IndexArray, last_labels: IndexArray, source_sizes: IndexArray
    ) -> IndexArray:
        """Return the look-ahead nodes of arcs whose sources lead to `source_sizes` labels."""
        lookahead = np.full(len(first_labels), _SAME_LOOKAHEAD)
        is_new = last_labels - first_labels < source_sizes
        lookahead[is_new] = self.add_lookahead_nodes(first_labels[is_new], last_labels[is_new])
        return lookahead

    def add_junction_arcs(
        self, sources: ArrayLike, rows: ArrayLike, columns: IndexArray, pause: Pause
    ) -> None:
        targets = self.junctions[np.asarray(rows), columns]
        self.add_arcs(sources, targets, lookahead=self.junction_lookahead[columns], pause=pause)

    def add_silence(self, pause: Pause) -> int:
        """Add a silence model that any word may follow."""
        (node,) = self.add_nodes(self.models.get_index(SILENCE))
        self.add_junction_arcs(node, 0, np.arange(len(self.right_contexts)), pause)
        return int(node)

    def add_sentence_boundaries(self) -> tuple[int, IntArray]:
        """Return the junction before the end word, and the graph's `optional_arcs`."""
        end_junction, end_entry = self.add_null_nodes(2)
        label = np.array([self.end_label])
        self.end_lookahead = self.add_lookahead_nodes(label, label + 1)
        start_silence = self.add_silence(Pause.SENTENCE_END)
        (end_silence,) = self.add_nodes(self.models.get_index(SILENCE))
        self.add_arcs(START_NODE, start_silence)
        self.add_junction_arcs(
            START_NODE, 0, np.arange(len(self.right_contexts)), Pause.SENTENCE_END
        )
        self.add_arcs(
            start_silence, end_junction, lookahead=self.end_lookahead, pause=Pause.SENTENCE_END
        )
        self.add_arcs(end_junction, end_entry, lookahead=_SAME_LOOKAHEAD, label=label)
        self.add_arcs(end_entry, end_silence)
        self.add_arcs([end_silence, end_entry], _END_NODE, pause=Pause.SENTENCE_END)
        optional_arcs = [(START_NODE, len(self.right_contexts)), (end_entry, 1), (start_silence, 1)]
        return int(end_junction), np.array(optional_arcs, np.intc)

    def add_heads(self, top_nodes: IndexArray, first_labels: IndexArray, sizes: IndexArray) -> None:
        """Link each junction to the trie's `top_nodes`, through one head per distinct model."""
        phones = self.phones
        top_lookahead = self.add_lookahead_nodes(first_labels, first_labels + sizes)
        rows, tops = list_pairs(len(self.left_contexts), len(top_nodes))
        positions = phones.first_position[first_labels[tops]]
        models = self.models.find_models(
            phones, positions, self.left_contexts[rows], phones.right_context[positions]
        )
        junctions = self.junctions[rows, self.junction_column[first_labels[tops]]]
        arc_pairs, pair_arcs = find_distinct(junctions, models)

        sets = _find_sets(pair_arcs, tops)
        set_lookahead = self.add_set_lookahead(sets, top_lookahead)
        owners = self.add_null_nodes(len(set_lookahead))
        self.add_arcs(
            np.repeat(owners, np.diff(sets.offsets)),
            top_nodes[sets.members],
            lookahead=top_lookahead[sets.members],
        )
        first_members = sets.members[sets.offsets[:-1]]
        owners = np.where(np.diff(sets.offsets) == 1, top_nodes[first_members], owners)
        arc_sets = sets.numbers

        head_arcs, arc_heads = find_distinct(arc_sets, models[arc_pairs])
        heads = self.add_nodes(models[arc_pairs[head_arcs]], owners[arc_sets[head_arcs]])
        self.add_arcs(junctions[arc_pairs], heads[arc_heads], lookahead=set_lookahead[arc_sets])

    def add_stems(self, symbols: IndexArray) -> tuple[IndexArray, ...]:
        """Add the heads and the trie. Return each labelled arc's source, label and look-ahead."""
        trie = _build_trie(symbols)
        head_count = int((trie.parent < 0).sum())
        sizes = trie.last_label - trie.first_label
        # A top node of the trie stands for the first two phones, whose model is a head.
        nodes = self.add_nodes(np.where(trie.parent < 0, NULL_MODEL, trie.symbol))
        parents = trie.parent[head_count:]
        lookahead = self.add_narrower_lookahead(
            trie.first_label[head_count:], trie.last_label[head_count:], sizes[parents]
        )
        self.add_arcs(nodes[parents], nodes[head_count:], lookahead=lookahead)

        self.add_heads(nodes[:head_count], trie.first_label[:head_count], sizes[:head_count])
        labels = np.flatnonzero(trie.leaf >= 0)
        leaves = trie.leaf[labels]
        return nodes[leaves], labels, self.add_narrower_lookahead(labels, labels + 1, sizes[leaves])

    def add_tails(self, positions: IndexArray, lefts: IndexArray, end_junction: int) -> IndexArray:
        """Add the last phones at `positions` after contexts `lefts`. Return their entry nodes."""
        phones = self.phones
        first_rows, entry_numbers = find_distinct(lefts, phones.phone[positions])
        entries = self.add_null_nodes(len(first_rows))
        rights = np.append(self.right_contexts, SILENCE_CONTEXT)
        pair_entries, columns = list_pairs(len(entries), len(rights))
        positions = positions[first_rows][pair_entries]
        models = self.models.find_models(
            phones, positions, lefts[first_rows][pair_entries], rights[columns]
        )
        first_pairs, numbers = find_distinct(pair_entries, models)
        sets = _find_sets(numbers, columns)
        rows = np.searchsorted(self.left_contexts, phones.context[positions[first_pairs]])
        exit_arcs, arc_exits = find_distinct(rows, sets.numbers)
        owners, lookahead = self.add_exits(
            rows[exit_arcs], sets.select_sets(sets.numbers[exit_arcs]), end_junction
        )
        tail_arcs, arc_tails = find_distinct(arc_exits, models[first_pairs])
        tails = self.add_nodes(models[first_pairs[tail_arcs]], owners[arc_exits[tail_arcs]])
        sources = entries[pair_entries[first_pairs]]
        self.add_arcs(sources, tails[arc_tails], lookahead=lookahead[arc_exits])
        return entries[entry_numbers]

    def add_exits(
        self, rows: IndexArray, sets: _Sets, end_junction: int
    ) -> tuple[IndexArray, IndexArray]:
        """Add the arcs of tails, to junctions in `rows` and a set of columns, the last for silence.

        Returns:
            For each row, the owner of the arcs and the look-ahead node of its tails.
        """
        owners = self.add_null_nodes(len(rows))
        exits = np.repeat(np.arange(len(rows)), np.diff(sets.offsets))
        is_speech = sets.members < len(self.right_contexts)
        before_silence = exits[~is_speech]
        silence = self.add_silence(Pause.SILENCE)
        self.add_arcs(owners[before_silence], silence, pause=Pause.SILENCE)
        self.add_arcs(
            owners[before_silence],
            end_junction,
            lookahead=self.end_lookahead,
            pause=Pause.SENTENCE_END,
        )
        exits = exits[is_speech]
        columns = sets.members[is_speech]
        self.add_junction_arcs(owners[exits], rows[exits], columns, Pause.NONE)
        if self.models.has_short_pause:
            before_pause, numbers = np.unique(exits, return_inverse=True)
            pauses = self.add_nodes(np.full(len(before_pause), self.models.get_index(SHORT_PAUSE)))
            self.add_arcs(
                owners[before_pause], pauses, lookahead=_SAME_LOOKAHEAD, pause=Pause.SHORT
            )
            self.add_junction_arcs(pauses[numbers], rows[exits], columns, Pause.SHORT)

        # A tail anticipates the words that can follow it, unless silence can, and so any word.
        lookahead = np.full(len(rows), _NO_LOOKAHEAD)
        anticipating = np.setdiff1d(np.arange(len(rows)), before_silence)
        lookahead[anticipating] = self.add_set_lookahead(
            sets.select_sets(anticipating), self.junction_lookahead
        )
        return owners, lookahead

    def build(self, lexicon: Lexicon, symbols: IndexArray) -> TreeGraph:
        phones = self.phones
        end_junction, optional_arcs = self.add_sentence_boundaries()
        sources, labels, lookahead = self.add_stems(symbols)
        lefts = phones.left_context[phones.last_position[labels]]

        # A word of one phone has no stem, and its tail depends on the junction's left context.
        short_labels = np.setdiff1d(np.arange(self.end_label), labels)
        short_lookahead = self.add_lookahead_nodes(short_labels, short_labels + 1)
        rows, indices = list_pairs(len(self.left_contexts), len(short_labels))
        junctions = self.junctions[rows, self.junction_column[short_labels[indices]]]
        labels = np.append(labels, short_labels[indices])
        entries = self.add_tails(
            phones.last_position[labels], np.append(lefts, self.left_contexts[rows]), end_junction
        )
        lookahead = np.append(lookahead, short_lookahead[indices])
        self.add_arcs(np.append(sources, junctions), entries, lookahead=lookahead, label=labels)

        arcs = np.concatenate(self.arc_blocks)
        arcs = arcs[np.argsort(arcs[:, 0], kind="stable")]
        offsets = np.searchsorted(arcs[:, 0], np.arange(self.node_count + 1))
        owners = np.concatenate(self.node_owners)
        arc_ranges = np.column_stack([offsets[owners], offsets[owners + 1]]).astype(np.intc)
        arc_ranges[optional_arcs[:, 0], 1] -= optional_arcs[:, 1]
        return TreeGraph(
            lexicon,
            np.array(self.models.names),
            np.concatenate(self.node_models).astype(np.intc),
            arc_ranges,
            np.ascontiguousarray(arcs[:, 1:], np.intc),
            np.concatenate(self.lookahead_blocks).astype(np.intc),
            optional_arcs,
        )


def _list_stem_symbols(models: PhoneModels, phones: PhoneTable) -> IndexArray:
    """Return a row for each pronunciation, with a symbol for each phone but the last.

    The first symbol stands for the phone and its right context, and the others are models.
    """
    columns = np.arange(len(phones.phone)) - phones.first_position[phones.row]
    is_stem = np.ones(len(columns), bool)
    is_stem[phones.last_position] = False
    symbols = np.full((len(phones.first_position), max(int(columns.max()), 1)), -1)
    heads = np.flatnonzero(is_stem & (columns == 0))
    _, symbols[phones.row[heads], 0] = find_distinct(
        phones.phone[heads], phones.right_context[heads]
    )
    inner = np.flatnonzero(is_stem & (columns > 0))
    symbols[phones.row[inner], columns[inner]] = models.find_models(
        phones, inner, phones.left_context[inner], phones.right_context[inner]
    )
    return symbols


def build_tree_graph(
    dictionary: Dictionary, words: Iterable[str], boundaries: Sequence[str], models: PhoneModels
) -> TreeGraph:
    """Build the graph of `words`, between the start word and the end word in `boundaries`."""
    for word in boundaries:
        if [entry.phones for entry in dictionary.get(word, [])] != [(SILENCE,)]:
            reason = f'must be in the dictionary, with the one pronunciation "{SILENCE}"'
            raise HtkavError(f'the sentence boundary "{word}" {reason}', 8251)
    if not (words := [word for word in words if word not in boundaries]):
        raise HtkavError("no word of the language model is in the dictionary", 8251)
    lexicon, spellings = build_lexicon(
        dictionary, [*words, *reversed(boundaries)], has_short_pause=models.has_short_pause
    )
    phones = models.tabulate_phones(spellings[:-1], lexicon.word[:-1])
    symbols = _list_stem_symbols(models, phones)[:-1]
    order = np.lexsort([*symbols.T[::-1], phones.first_context[:-1]])
    rows = np.append(order, [len(order), len(order) + 1])
    builder = _GraphBuilder(models, phones.select_rows(rows[:-1]))
    return builder.build(lexicon.select_rows(rows), symbols[order])
