import pytest
from support import create_file

from htkav.errors import HtkavError
from htkav.formats.score_tables import read_scores
from htkav.formats.trees import read_trees
from htkav.studies.isolated import read_items


@pytest.mark.parametrize(
    "text",
    [
        "id,label,score\nu,one,-1.5\nu,two,-2\n",
        "\ufeffMy scores\r\n\r\nID;Label;Score\r\nu;one;\N{MINUS SIGN}1,5\r\n;;\r\nu;two;-2",
        "id\tone\ttwo\tframes\nu\t-15\t-20\t10\n",
    ],
)
def test_read_scores_accepts_spreadsheet_exports(text):
    create_file("t.csv", text)
    assert read_scores("t.csv") == {"u": {"one": -1.5, "two": -2}}


def test_read_items_rejects_totals_row(tmp_path):
    create_file("list.csv", "file,word,speaker,take\na.wav,one,ann,1\nTotal,,,1\n")
    with pytest.raises(HtkavError, match='line 3: the column "word" is empty'):
        read_items(tmp_path / "list.csv")


def test_read_scores_rejects_totals_row():
    with pytest.raises(HtkavError, match='line 3: "Total" is not an utterance'):
        read_scores(create_file("t.csv", "id,yes,no\nu,-1,-2\nTotal,-1,-2\n"))


def test_read_trees_rejects_unnamed_question():
    create_file("trees", "QS  { a }\n")
    with pytest.raises(HtkavError, match="line 1"):
        read_trees("trees")
