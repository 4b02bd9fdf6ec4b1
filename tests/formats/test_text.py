import math

import numpy as np
import pytest
from support import create_file

from htkav.corpus.transcripts import read_label_file
from htkav.errors import HtkavError
from htkav.formats.bigram import read_bigram
from htkav.formats.config import read_config
from htkav.formats.dictionary import Pronunciation, read_dictionary, write_dictionary
from htkav.formats.grammar import read_grammar
from htkav.formats.labels import Entry, Label, LabelStore, read_mlf, write_mlf
from htkav.formats.lattice import Arc, Lattice, Node, read_lattice, write_lattice
from htkav.formats.names import apply_mask
from htkav.formats.script import DataFile, parse_data_file, read_script, write_script
from htkav.formats.textgrid import read_textgrid, write_textgrid


def generate_special_names(seed, count=12):
    rng = np.random.default_rng(seed)
    characters = list("ab1.é日'\"\\ -#/")
    return ["".join(rng.choice(characters, rng.integers(1, 5))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(30))
def test_special_names_round_trip_in_every_format(seed):
    names = generate_special_names(seed)
    labels = [
        Label(name, index, index + 1, -1.5, ((names[0], 0.0),)) for index, name in enumerate(names)
    ]
    alternatives = [labels, list(map(Label, names))]
    write_mlf("mlf", [Entry("*/x y.lab", alternatives)], octal=seed % 2)
    assert read_mlf("mlf")[0][:2] == ("*/x y.lab", alternatives)

    words = {name: [Pronunciation(tuple(names[:3]), "out", 0.5)] for name in names}
    write_dictionary("dict", words)
    assert read_dictionary("dict") == words

    lattice = Lattice(list(map(Node, names)), [Arc(n, n + 1, -0.25) for n in range(len(names) - 1)])
    write_lattice("slf", lattice)
    assert read_lattice("slf") == lattice

    tier = [
        Label(n.strip() or "x", index * 1e6, index * 1e6 + 5e5) for index, n in enumerate(names)
    ]
    write_textgrid("grid", {"words": tier}, 2e7)
    assert read_textgrid("grid") == {"words": tier}


SAMPLES = [
    (read_mlf, '#!MLF!#\n"*/a.lab"\n0 5 é -1.0\nb\n.\n'),
    (read_dictionary, "é [x] 0.5 a b\nA c\n"),
    (read_script, 'a.wav "b c.mfc"\nd\n'),
    (read_grammar, "$d = é | b;\n( [sil] <$d> )\n"),
    (read_lattice, "N=2 L=1\nI=0 W=é\nI=1 W=b\nJ=0 S=0 E=1 l=-1\n"),
    (read_bigram, "\\data\\\n\\1-grams:\n-1 é -0.5\n\\2-grams:\n-1 é é\n\\end\\\n"),
    (read_label_file, "0 5000000 é\n5000000 9000000 b\n"),
    (lambda path: read_config(path).get_string("A"), "A = é # comment\nB = 2\n"),
]
TEXT_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "trailing whitespace": lambda text: text.replace("\n", " \t\n") + "\n\n",
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize(("read", "text"), SAMPLES)
def test_readers_ignore_bom_line_endings_and_trailing_whitespace(read, text, variant):
    expected = read(create_file("file", text))
    assert expected
    assert read(create_file("file", TEXT_VARIANTS[variant](text))) == expected


@pytest.mark.parametrize(("read", "text"), SAMPLES)
def test_utf_16_error_names_the_encoding(read, text):
    with pytest.raises(HtkavError, match=r"file: .*UTF-16"):
        read(create_file("file", text.encode("utf-16")))


def list_sentences(lattice, max_word_count):
    start_node, end_node = lattice.find_terminals()
    accepted = set()
    queue = [(start_node, ())]
    for node, words in queue:
        if word := lattice.nodes[node].word:
            words += (word,)
        if len(words) <= max_word_count:
            if node == end_node:
                accepted.add(" ".join(words))
            queue += [(arc.end, words) for arc in lattice.arcs if arc.start == node]
    return accepted


@pytest.mark.parametrize(
    ("grammar", "expected"),
    [
        ("(a [b] c)", {"a c", "a b c"}),
        ("(<a> b)", {"a b", "a a b"}),
        ("(a {b | c})", {"a", "a b", "a c", "a b b", "a b c", "a c b", "a c c"}),
        ("$x = a | b c; ($x d) /* note */", {"a d", "b c d"}),
        ("(a {[b]})", {"a", "a b", "a b b"}),
    ],
)
def test_grammars_accept_their_sentences(grammar, expected):
    assert list_sentences(read_grammar(create_file("g", grammar)), 3) == expected


def test_grammar_error_reports_line_number():
    with pytest.raises(HtkavError, match=r"g line 2: .*digit"):
        read_grammar(create_file("g", "$digit = a;\n( $digt )"))


def test_prefixed_setting_overrides_later_unprefixed_setting():
    config = read_config(
        create_file("a", "hparm: numchans = 030\n"), create_file("b", "NUMCHANS = 40\n")
    )
    assert config.get_view("HPARM").get_integer("NUMCHANS") == 24
    assert config.get_integer("NUMCHANS") == 40


def test_scripts_and_masks():
    write_script("s", [("a b", "c")])
    assert read_script("s") == ["a b", "c"]
    assert parse_data_file("x=y.mfc[3,9]") == DataFile("x", "y.mfc", slice(3, 10))
    assert (apply_mask("*/%%_*", "a/s1_x.mfc"), apply_mask("%/*", "ab")) == ("s1", None)


def test_label_store_searches_mlf_entries_then_directories():
    create_file("labs/b.lab", "two\n")
    store = LabelStore([create_file("m", '#!MLF!#\n"*/a.lab"\none\n.\n"*" -> "labs"\n')])
    assert [store.find(f"x/{name}.lab")[0][0].name for name in "ab"] == ["one", "two"]


@pytest.mark.parametrize(
    ("name", "text", "expected_end"),
    [
        ("a.align", "0 12500 one\r\n12500 25000 two\r\n", 1e7),
        ("a.wrd", "0 8000 one\n8000 16000 two\n", 1e7),
        ("a.lab", "0.0\t0.5\tone\n0.5\t1.0\ttwo\n", 1e7),
        ("a.lab", "0 4000000 w -1 one\n4000000 5000000 n -1\n5000000 10000000 t -1 two\n", 1e7),
        ("a.lab", "one two\n", None),
        ("a.txt", "0 16000 one two\n", None),
    ],
)
def test_read_label_file_accepts_each_format(name, text, expected_end):
    labels = read_label_file(create_file(name, text))
    assert [label.name for label in labels] == ["one", "two"]
    assert labels[-1].end == expected_end


def test_lattice_scores_are_converted_from_the_declared_log_base():
    lattice = read_lattice(create_file("l", "base=10\nN=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 W=a l=-1\n"))
    assert lattice.get_words() == ["a"]
    assert sum(arc.language for arc in lattice.arcs) == pytest.approx(-math.log(10))
