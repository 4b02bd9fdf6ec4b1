import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import create_file

from htkav.corpus.transcripts import read_label_file, read_transcripts
from htkav.errors import HtkavError


def read_words(name, content, **options):
    """Return {ID: text} of the labels `content`, saved as `name`."""
    return {
        transcript.id: " ".join(label.name for label in transcript.read_labels(**options))
        for transcript in read_transcripts(create_file(name, content), **options)
    }


def create_textgrid(tiers, duration=3):
    """Return a short TextGrid of (name, intervals) pairs."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, duration]
    lines += ["<exists>", len(tiers)]
    for name, intervals in tiers:
        lines += ['"IntervalTier"', f'"{name}"', 0, duration, len(intervals)]
        lines += [value for start, end, text in intervals for value in (start, end, f'"{text}"')]
    return "\n".join(map(str, lines))


LABEL_LINES = [
    ("one two\nthree four", "one two three four"),
    ("one\ntwo three", "one two three"),
    ("0 5000000 7", "7"),
    ("0 5000000 7\n5000000 9000000 8", "7 8"),
    ("10 15 people came", "10 15 people came"),
    ("one two\n10 15 people came", "one two 10 15 people came"),
    ("0 1 2 3", "0 1 2 3"),
    ("3 people\n4 cats", "3 people 4 cats"),
    ("0 5000000 one two\n5000000 9000000 three four", "one two three four"),
    ("0 5000000 one\n5000000 9000000 three four", "one three four"),
    ("0 5000000 room 101", "room 101"),
    ("0 5000000 one -12.5\n5000000 9000000 two -3", "one two"),
    ("one -12.5\ntwo -3.25", "one two"),
    ("0 one\n5000000 two", "one two"),
    ("0 100000 sil\n100000 200000 w one\n200000 300000 ah\n300000 400000 n", "one"),
    ("0 100000 s2 -1.5 w -2.5 one\n100000 200000 s3 -1.5\n200000 300000 s2 -1.5 n -2.5", "one"),
    ("0.000000\t0.500000\tone 2\n\\\t100.0\t900.0\n0.6\t0.7\t\n0.8\t0.9\tthree", "one 2 three"),
    ("0,000000\t0,500000\tone\n0,600000\t0,900000\ttwo", "one two"),
    ("separator ;\nnfields 1\n#\n0.25 125 one\n0.5 125 two ; stress 1", "one two"),
    ("0.25 125 one\n0.5 125 two", "one two"),
    ("'em and the dogs' bowls", "'em and the dogs' bowls"),
    ("caf\\303\\251", "café"),
    (unicodedata.normalize("NFD", "café"), "café"),
]


@pytest.mark.parametrize(("lines", "expected"), LABEL_LINES)
def test_label_files_and_mlf_entries_keep_every_word(lines, expected):
    assert read_words("a.lab", lines) == {"a": expected}
    assert read_words("words.mlf", f'#!MLF!#\n"*/a.lab"\n{lines}\n.\n') == {"a": expected}


@pytest.mark.parametrize("seed", range(20))
def test_line_breaks_do_not_change_untimed_words(seed):
    random = np.random.default_rng(seed)
    words = ["start", *random.choice(["one", "to", "7", "42", "é", "it's"], 12)]
    text = "".join(word + random.choice([" ", "\n", "\t"]) for word in words)
    assert read_words("a.lab", text) == {"a": " ".join(words)}


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("0 5000000 one two\n5000000 9000000 three", "may be several words"),
        ("0 5000000 go up", "may be several words"),
        ("0 5000000 one\ntwo", "some lines have times"),
        ("1914 1918 was the war", "may be times or words"),
        ("caf\\351", "not UTF-8"),
        ("one\ncafé".encode("latin-1"), "line 2: is not UTF-8"),
    ],
)
def test_ambiguous_label_files_are_refused(lines, reason):
    with pytest.raises(HtkavError, match=rf"a\.lab.*{reason}"):
        read_words("a.lab", lines)


def test_festival_times_are_end_times_in_seconds():
    labels = read_label_file(create_file("a.lab", "#\n0.25 125 one\n0.5 125 two\n"))
    assert [label[:3] for label in labels] == [("one", 0, 2.5e6), ("two", 2.5e6, 5e6)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "id\tspeaker\ttranscript\ns1/a\tann\tone two\nb\tbob\tthree\n"),
        ("t.csv", 'File,Text,Speaker\ns1/a.wav,"one\ntwo",ann\nb.wav,three,bob\n'),
        ("t.csv", "Corpus\n\nID;Start (s);End (s);Text\ns1/a;0,5;1;two\ns1/a;0;0,5;one\nb;;;three"),
        ("t.csv", "file,start,text\ns1\\a.wav,0:01.5,two\ns1\\a.wav,0:00,one\nb,0:00,three\n"),
        ("t.txt", "client_id\tpath\tsentence\nx\ts1/a.mp3\tone two\ny\tb.mp3\tthree\n"),
        ("t.tsv", "s1/a\tone two\nb\tthree\n"),
        ("text", "s1\\a.wav one two\nb three\n"),
    ],
)
def test_only_the_text_column_of_a_table_is_read(name, content):
    assert read_words(name, content) == {"s1/a": "one two", "b": "three"}


def test_an_unbalanced_quote_does_not_merge_rows():
    table = 'id\ttext\na\t"one\nb\ttwo"\n'
    assert read_words("t.tsv", table) == {"a": '"one', "b": 'two"'}
    with pytest.raises(HtkavError, match="unbalanced"):
        read_words("t.csv", 'id,text\na,"one\nb,two\n')


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.tsv", "a\tann\tone\n"), ("text", "a\tann\tone two\n"), ("text", "id speaker text\na b c")],
)
def test_columns_without_a_usable_header_are_refused(name, content):
    with pytest.raises(HtkavError, match="needs a header"):
        read_words(name, content)


WORDS = [(0, 1, "café"), (1, 2, ""), (2, 3, "two")]
PHONES = [(0, 0.5, "k"), (0.5, 1, "e"), (1, 2, ""), (2, 3, "t")]
FIRST_WORD = [(0, 1, "café")]
SECOND_WORD = [(2, 3, "two")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "tiers",
    [
        [("words", WORDS), ("phones", PHONES), ("notes", [(1, 2, "cough")])],
        [("Mary", SECOND_WORD), ("Wordsworth", FIRST_WORD), ("Microphone", [])],
        [("words", FIRST_WORD), ("words", SECOND_WORD)],
        [("A - words", FIRST_WORD), ("A - phones", PHONES[:2]), ("B - words", SECOND_WORD)],
        [("A - words", FIRST_WORD), ("B", SECOND_WORD)],
        [("ORT-MAU", WORDS), ("KAN-MAU", [(0, 1, "k a f e")]), ("MAU", PHONES)],
        [("sentence", [(0, 3, "café two")]), ("word", WORDS)],
        [("transcript", [(0, 3, "café two")]), ("phones", PHONES)],
    ],
)
def test_textgrid_tiers_are_merged_in_order_of_time(tiers, encoding):
    assert read_words("a.TextGrid", create_textgrid(tiers).encode(encoding)) == {"a": "café two"}


def test_a_phone_tier_is_read_only_as_phones():
    content = create_textgrid([("phones", PHONES)])
    assert read_words("a.TextGrid", content, phones=True) == {"a": "k e t"}
    with pytest.raises(HtkavError, match="holds words"):
        read_words("a.TextGrid", content)


def test_parallel_tiers_of_unknown_kinds_are_refused():
    with pytest.raises(HtkavError, match="share boundaries"):
        read_words("a.TextGrid", create_textgrid([("x", WORDS), ("y", PHONES)]))


def test_a_truncated_textgrid_is_refused():
    lines = create_textgrid([("words", WORDS), ("phones", PHONES)]).split("\n")
    for line_count in range(len(lines)):
        with pytest.raises(HtkavError, match="not a whole TextGrid"):
            read_label_file(create_file("a.TextGrid", "\n".join(lines[:line_count])))


def test_a_readme_in_a_label_directory_is_ignored():
    create_file("labels/README.txt", "read me")
    create_file("labels/s1/a.lab", "one")
    assert [transcript.id for transcript in read_transcripts(Path("labels"))] == ["s1/a"]
