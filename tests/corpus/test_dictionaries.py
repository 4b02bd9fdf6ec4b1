import gzip

import pytest
from support import create_file

from htkav.corpus.dictionaries import read_pronunciations
from htkav.errors import HtkavError
from htkav.formats.bigram import read_bigram


def read_phones(content):
    dictionary = read_pronunciations(create_file("dict", content))
    return {
        word: [" ".join(entry.phones) for entry in entries] for word, entries in dictionary.items()
    }


@pytest.mark.parametrize(
    "content",
    [
        "one\t0.99\t0.04\t2.14\t1.15\tw ah n\ntwo\tt uw\n",
        "one\t1\t0.0\t0\t0\tw ah n\ntwo\t1\t0\t0\t0\tt uw\n",
        "one 1.0 w ah n\ntwo 1 t uw\n",
        "; TIMIT\n;comment\none  /w ah n/\ntwo~adj  /t uw/\n",
        ";;; CMUdict\none(1) w ah n # a number\ntwo [TWO] t uw sp\n",
    ],
)
def test_probabilities_and_comments_are_not_parsed_as_phones(content):
    assert read_phones(content) == {"one": ["w ah n"], "two": ["t uw"]}


def test_x_sampa_keeps_its_backslashes_quotes_and_digits():
    assert read_phones("red r\\ \"E d\neux 2\ny 1 r\\` t'\n\\'em @ m\n") == {
        "red": ['r\\ "E d'],
        "eux": ["2"],
        "y": ["1 r\\` t'"],
        "'em": ["@ m"],
    }


def test_words_are_normalised_and_must_be_utf_8():
    assert read_phones("cafe\u0301 k a f e\u0301\n") == {"caf\u00e9": ["k a f \u00e9"]}
    with pytest.raises(HtkavError, match="dict line 2: is not UTF-8"):
        read_phones("a b\ncafé k\n".encode("latin-1"))


ARPA = "\\data\\\nngram 1=2\nngram 2=2\n\\1-grams:\n-1 a -0.5\n-1 b\n"
ARPA += "\\2-grams:\n-1 a a\n-2 a b\n\\end\\"


def test_gzipped_and_uncompressed_arpa_files_are_equivalent():
    assert read_bigram(create_file("lm.gz", gzip.compress(ARPA.encode()))) == read_bigram(
        create_file("lm", ARPA)
    )


def test_a_truncated_arpa_file_is_refused():
    contents = [ARPA[:length] for length in range(len(ARPA))]
    for content in [*contents, ARPA.replace("-2 a b\n", ""), gzip.compress(ARPA.encode())[:-9]]:
        with pytest.raises(HtkavError, match=r"^lm: "):
            read_bigram(create_file("lm", content))
