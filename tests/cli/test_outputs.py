"""Which files each command may replace, and that model directories execute no commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import create_file, read_mlf_words, run_htkav

from htkav.utils.output_directory import open_output_directory
from htkav.utils.output_guard import OutputGuard


@pytest.fixture
def project(corpus, feats, audio_model):
    """A model, features, two recordings and labels in the working directory."""
    shutil.copytree(audio_model, "model")
    shutil.copytree(feats / "test", "feats")
    for name in ("take20", "take21"):
        create_file(f"speaker1/{name}.mp4", (corpus / f"speaker1/{name}.mp4").read_bytes())
    for name in ("words.mlf", "dict", "train.scp"):
        shutil.copy(corpus / name, name)
    create_file("notes.txt", "user data")
    create_file("scores.csv", "id,label,score\nu,a,-1\n")


def take_snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_locked_and_unmanaged_directories_are_refused(corpus):
    with open_output_directory(Path("f"), "features", OutputGuard()):
        result = run_htkav("features", corpus / "test.scp", "-o", "f", status=1)
        assert "another htkav" in result.err
    create_file("thesis/chapter1.tex", "words")
    options = "--labels", corpus / "words.mlf", "--mixtures", 1, "--noisy-copies", 1
    result = run_htkav("train", corpus / "train.scp", *options, "-o", "thesis", status=1)
    assert "holds other files" in result.err
    assert [path.name for path in Path("thesis").iterdir()] == ["chapter1.tex"]


def test_features_refuses_an_unmanaged_directory(corpus):
    create_file("user/audio.scp", "user data")
    result = run_htkav("features", corpus / "test.scp", "-o", "user", status=1)
    assert "holds other files" in result.err
    assert Path("user/audio.scp").read_text() == "user data"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("decode model -o speaker1/take20.mp4 speaker1/take21.mp4", "is not an MLF"),
        ("decode model speaker1 -o speaker1/take20.mp4 --overwrite", "is an input"),
        ("decode model feats -o model/dict --overwrite", "is an input"),
        ("decode model feats -o feats/audio/speaker1/take20.htk --overwrite", "is an input"),
        ("decode model feats -o rec.mlf --scores notes.txt", "is not a table of scores"),
        ("decode model feats -o same --scores same", "two outputs"),
        ("decode model feats -o notes.txt/rec.mlf", "is not a directory"),
        ("align model feats --labels words.mlf -o words.mlf", "is an input"),
        ("align model feats --labels words.mlf --format lab -o speaker1", "holds other files"),
        ("fuse scores.csv -o scores.csv", "is an input"),
        ("fuse scores.csv -o notes.txt", "is not an MLF"),
        ("adapt model feats -o speaker1", "holds other files"),
        ("train feats --labels words.mlf --guide model -o model", "is an input"),
        ("import model --dict dict -o model --overwrite", "is an input"),
        ("features feats --snr 0 -o feats", "is an input"),
        ("demo speaker1", "holds other files"),
    ],
)
def test_a_refused_output_changes_no_file(project, command, reason):
    before = take_snapshot()
    assert reason in run_htkav(*command.split(), status=1).err
    assert take_snapshot() == before


def test_images_and_reports_replace_only_files_of_their_type(project):
    create_file("take20.png", "a text")
    assert "not a PNG" in run_htkav("show", "feats/av/speaker1/take20.htk", status=1).err
    run_htkav("show", "feats/av/speaker1/take20.htk", "--overwrite")
    run_htkav("show", "feats/av/speaker1/take20.htk")
    create_file(
        "out/scores/clean/a.json", run_htkav("score", "words.mlf", "words.mlf", "--json").out
    )
    run_htkav("report", "out")
    run_htkav("report", "out")
    for name in ("out/report.html", "out/results.csv"):
        create_file(name, "user data")
        assert "--overwrite" in run_htkav("report", "out", status=1).err
        assert Path(name).read_text() == "user data"
        run_htkav("report", "out", "--overwrite")


def test_an_edited_launcher_is_kept():
    run_htkav("bin", "tools")
    edited = create_file(
        "tools/HVite", Path("tools/HVite").read_text() + "# user edit\n"
    ).read_text()
    assert "edited launcher" in run_htkav("bin", "tools", status=1).err
    assert Path("tools/HVite").read_text() == edited


def test_success_leaves_no_work_directory(project):
    before = set(Path().iterdir())
    run_htkav("decode", "model", "speaker1", "-o", "rec.mlf")
    run_htkav("decode", "model", "speaker1", "-o", "rec.mlf")
    run_htkav(
        "align", "model", "speaker1", "--labels", "words.mlf", "--dict", "dict", "-o", "a.mlf"
    )
    assert set(Path().iterdir()) - before == {Path("rec.mlf"), Path("a.mlf")}


@pytest.mark.parametrize("name", ["model.json", "features.json", "speakers.json"])
def test_an_unrelated_index_file_does_not_mark_an_output_directory(project, name):
    create_file(f"user/{name}", '{"format": 1}')
    shutil.copytree("speaker1", "user/audio/speaker1")
    for command in ("train --labels words.mlf", "features"):
        result = run_htkav(*command.split(), "user", "-o", "user", status=1)
        assert "holds other files" in result.err
    run_htkav("decode", "model", "user/audio", "-o", "rec.mlf")
    assert len(read_mlf_words("rec.mlf")) == 2


def test_retraining_keeps_the_users_files(project):
    command = "train", "feats", "--labels", "words.mlf", "--modality", "audio", "-o", "model"
    create_file("model/work/notes.txt", "user")
    create_file("model/notes.txt", "user")
    edited = create_file("model/dict", Path("model/dict").read_text() + "extra bada\n").read_text()
    assert "model/dict: has been edited" in run_htkav(*command, status=1).err
    assert Path("model/dict").read_text() == edited
    run_htkav(*command, "--overwrite")
    assert "extra" not in Path("model/dict").read_text()
    assert Path("model/work/notes.txt").read_text() == Path("model/notes.txt").read_text() == "user"


def test_a_rerun_preserves_edited_tracks_and_textgrids(project):
    align_command = "align", "model", "speaker1", "--labels", "words.mlf", "--format", "textgrid"
    for command, name, correction in (
        (("mouth", "speaker1"), "take20.csv", "frame,x,y\n0,90,100\n"),
        (align_command, "take20.TextGrid", "corrected"),
    ):
        run_htkav(*command, "-o", output_directory := Path(command[0]))
        create_file(output_directory / name, correction)
        assert "is kept" in run_htkav(*command, "-o", output_directory).err
        assert (output_directory / name).read_text() == correction


def test_recordings_inside_an_output_directory_are_discovered(project):
    run_htkav("features", "speaker1", "--visual", "none", "-o", "speaker1/feats")
    shutil.move("speaker1/take21.mp4", "speaker1/feats")
    run_htkav("decode", "model", "speaker1", "-o", "rec.mlf")
    assert list(read_mlf_words("rec.mlf")) == ["*/take20.rec", "*/feats/take21.rec"]


@pytest.mark.parametrize("key", ["expansion", "conversion", "front_end", "hcopy.conf"])
def test_a_model_runs_no_shell_command(project, key):
    metadata = json.loads(Path("model/model.json").read_text())
    command = f"touch {Path.cwd()}/ran; cat $"
    if key == "hcopy.conf":
        create_file(
            "model/hcopy.conf", Path("model/hcopy.conf").read_text() + f'HWAVEFILTER="{command}"'
        )
    else:
        settings = metadata[key]["settings"] if key == "front_end" else metadata[key]
        settings |= {"HPARMFILTER": command, "HWAVEFILTER": command}
    create_file("model/model.json", json.dumps(metadata))
    assert "FILTER is refused" in run_htkav("decode", "model", "speaker1", "-o", "r", status=1).err
    assert not Path("ran").exists()


def test_a_recipe_preserves_user_files_in_its_output_directory(corpus):
    for name in ("bbaf2n", "lgiz9s", "swwvzp", "prbx1a", "bbaf3n"):
        create_file(f"grid/s1/{name}.mpg", "")
    create_file("out/words.txt", "user")
    command = [sys.executable, "-m", "htkav", "recipe", "grid", "grid", "out"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "words.txt: is not listed" in process.stderr
    assert Path("out/words.txt").read_text() == "user"
