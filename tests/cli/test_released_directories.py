"""Compatibility with the directories and results of version 0.1.0 on the synthetic corpus."""

import tarfile
from pathlib import Path

import pytest
from support import create_file, read_mlf_words, run_htkav

from htkav.formats.score_tables import read_scores


@pytest.fixture(autouse=True)
def _extract_archive():
    with tarfile.open(Path(__file__).parents[1] / "released/format1.tar.xz") as archive:
        archive.extractall()


@pytest.mark.parametrize("source", ["recordings", "features", "features/av.scp"])
@pytest.mark.parametrize("model", ["av", "triphones", "adapted", "imported"])
def test_a_model_gives_the_same_words(model, source):
    run_htkav("decode", model, source, "-o", "rec.mlf")
    assert read_mlf_words("rec.mlf") == read_mlf_words(f"expected/{model}.mlf")


def test_speakers_get_the_same_scores():
    run_htkav("speaker", "identify", "speakers", "recordings", "--scores", "scores.csv")
    expected = read_scores("expected/speakers.csv")
    assert read_scores("scores.csv") == {
        utterance_id: pytest.approx(scores, abs=0.02) for utterance_id, scores in expected.items()
    }


def test_features_can_be_extracted_again_in_the_same_directory():
    create_file("features/audio/notes.txt", "user data")
    run_htkav("features", "recordings", "--like", "av", "-o", "features")
    assert Path("features/audio/notes.txt").read_text() == "user data"
    assert all(map(Path.is_file, map(Path, Path("features/av.scp").read_text().split())))


def test_a_model_is_replaced_unless_it_was_edited():
    command = "train", "features", "--labels", "expected/av.mlf", "--modality", "audio", "-o"
    run_htkav(*command, "av")
    create_file("triphones/dict", "edited")
    assert "triphones/dict: has been edited" in run_htkav(*command, "triphones", status=1).err


def test_a_model_that_names_no_locator_uses_the_cascade():
    index_path = Path("av/model.json")
    index_path.write_text(index_path.read_text().replace('"mouth": "cascade",', ""))
    assert "mouth" not in index_path.read_text()
    run_htkav("features", "recordings", "--like", "av", "-o", "new")
    assert '"mouth": "cascade"' in Path("new/features.json").read_text()
