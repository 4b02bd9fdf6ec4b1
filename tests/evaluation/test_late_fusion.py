"""Fusing score tables with `htkav fuse`."""

import pytest
from support import create_file, read_mlf_words, run_htkav

from htkav.formats.score_tables import read_scores


def test_weight_search_requires_held_out_tables_or_oracle():
    for subset, start in (("held", 0), ("test", 2)):
        create_file(f"good-{subset}.csv", f"id;A;b\nu{start};-1,5;-2\nu{start + 1};-2;-1,5\n")
        rows = (
            f"u{start},A,-90,10\nu{start},b,-10,10\nu{start + 1},A,-10,10\nu{start + 1},b,-90,10\n"
        )
        create_file(f"bad-{subset}.csv", "id,label,score,frames\n" + rows)
    create_file("references", "u0 A\nu1 b\nu2 A\nu3 b\n")
    command = "fuse", "good-test.csv", "bad-test.csv", "--labels", "references", "-o", "f.mlf"
    run_htkav(*command, "--held-out", "good-held.csv", "--held-out", "bad-held.csv")
    assert read_mlf_words("f.mlf") == {"*/u2.rec": ["A"], "*/u3.rec": ["b"]}
    assert "oracle" in run_htkav(*command, "--oracle").err
    test_tables = "--held-out", "good-test.csv", "--held-out", "bad-test.csv"
    assert "--oracle" in run_htkav(*command, *test_tables, status=1).err


def test_by_spread_lowers_the_weight_of_a_table_with_low_dispersion():
    create_file("held-a.csv", "id,yes,no\nh,-1,-11\n")
    create_file("held-b.csv", "id,yes,no\nh,-1,-2\n")
    create_file("a.csv", "id,yes,no\nu,-1,-3\n")
    create_file("b.csv", "id,yes,no\nu,-2,-1\n")
    run_htkav("fuse", "a.csv", "b.csv", "-o", "equal.mlf")
    held_out = "--held-out", "held-a.csv", "--held-out", "held-b.csv"
    run_htkav("fuse", "a.csv", "b.csv", *held_out, "--by-spread", "-o", "weighted.csv")
    assert read_mlf_words("equal.mlf") == {"*/u.rec": ["yes"]}
    scores = read_scores("weighted.csv")["u"]
    assert scores["no"] - scores["yes"] == pytest.approx(5 / 6 * 1 - 1 / 6 * 2, abs=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "column"),
    [
        ("id,yes,no\nu,-1,-2\n", "id,fold,yes,no\nu,3,-1,-2\n", "fold"),
        ("id,run,yes,no\nu,1,-1,-2\n", "id,run,yes,no\nu,1,-1,-2\n", "run"),
        ("id,yes,no\nu,-1,-2\n", "id,yes,no,seconds\nu,-1,-2,1.5\n", "seconds"),
    ],
)
def test_a_metadata_column_is_refused(first, second, column):
    tables = create_file("a.csv", first), create_file("b.csv", second)
    assert f'column "{column}"' in run_htkav("fuse", *tables, "-o", "out.mlf", status=1).err


def test_class_names_are_case_insensitive():
    tables = (
        create_file("a.csv", "id,yes,no\nu,-1,-2\n"),
        create_file("b.csv", "id,YES,NO\nu,-9,-1\n"),
    )
    run_htkav("fuse", *tables, "-o", "out.mlf")
    assert read_mlf_words("out.mlf") == {"*/u.rec": ["no"]}
