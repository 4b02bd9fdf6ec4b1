from functools import cache

import numpy as np
import pytest
from support import create_file, create_mlf, run_tool_line

from htkav.formats.results import Counts, parse_report
from htkav.scoring.alignment import compute_edits, count_edits, pair_labels


@pytest.mark.parametrize("seed", range(30))
def test_alignment_has_minimum_cost(seed):
    rng = np.random.default_rng(seed)
    reference, hypothesis = (rng.choice(list("abc"), rng.integers(8)).tolist() for _ in range(2))

    @cache
    def compute_min_cost(i, j):
        if not (i and j):
            return 7 * (i + j)
        diagonal = compute_min_cost(i - 1, j - 1) + (
            0 if reference[i - 1] == hypothesis[j - 1] else 10
        )
        return min(diagonal, compute_min_cost(i - 1, j) + 7, compute_min_cost(i, j - 1) + 7)

    edits = compute_edits(reference, hypothesis)
    pairs = pair_labels(reference, hypothesis, edits)
    counts = count_edits([edits])
    assert [label for label, _ in pairs if label] == reference
    assert [label for _, label in pairs if label] == hypothesis
    expected_cost = compute_min_cost(len(reference), len(hypothesis))
    assert 7 * counts.errors + 3 * counts.substitutions == expected_cost


def test_parse_report_reads_all_sections():
    create_mlf("ref", {"a1": "one two six", "b1": "two"})
    create_mlf("rec", {"a1": "two two", "b1": "two one"}, "rec")
    create_file("list", "one\ntwo\nsix\n")
    report = parse_report(run_tool_line("HResults -f -t -p -k %* -I ref list rec").out)
    assert report.total == Counts(2, 1, 1, 1, 2, 0)
    assert report.speakers == {"a": Counts(1, 1, 1, 0, 1, 0), "b": Counts(1, 0, 0, 1, 1, 0)}
    assert [name for name, _ in report.files] == ["a1.rec", "b1.rec"]
    assert report.alignments[1] == ("b1.rec", [("two", "two"), (None, "one")])
    pairs = [pair for _, alignment in report.alignments for pair in alignment]
    assert report.confusions == {pair: pairs.count(pair) for pair in pairs}
