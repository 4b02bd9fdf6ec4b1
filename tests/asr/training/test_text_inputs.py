"""Paths, labels and dictionaries as training inputs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import (
    create_file,
    create_mlf,
    read_mlf_words,
    run_htkav,
)

from htkav.formats.labels import Entry, read_mlf, write_mlf
from htkav.formats.names import quote_name

SPECIAL_WORDS = {
    "bada": "'em",
    "mani": "中文",
    "sufo": "ʔa",
    "fine": "12",
    "dosu": "$(touch;hit)",
    "nosu": "{{7*7}}",
    "pemo": 'a"b',
    "bemo": "1e3",
    "sabi": "Sabi",
}
SPECIAL_DIRECTORY = "my 'dätá' $(touch hit) {{ 1 }}"
FAST_OPTIONS = "--modality", "audio", "--mixtures", 1


@pytest.fixture(params=["builtin", "launchers", "htk"])
def engine_options(request):
    if request.param == "builtin":
        return ()
    if request.param == "htk":
        return "--htk-bin", request.getfixturevalue("real_htk")
    return "--htk-bin", run_htkav("bin").out.strip()


def read_reference_labels(corpus):
    return {entry.pattern[2:-4]: entry.alternatives[0] for entry in read_mlf(corpus / "words.mlf")}


def test_special_characters_in_words_and_paths_are_not_interpreted(corpus, engine_options):
    directory = SPECIAL_DIRECTORY
    for name, labels in read_reference_labels(corpus).items():
        text = "\r\n\r\n".join(
            f"{label.start:.0f}\t{label.end:.0f}\t{SPECIAL_WORDS.get(label.name, label.name)}"
            for label in labels
        )
        create_file(f"{directory}/{name} x.LAB", "\ufeff" + text)
        Path(f"{directory}/{name} x.MP4").symlink_to(corpus / f"{name}.mp4")
    model = f"{directory} model"
    hypotheses = f"{directory}.mlf"
    run_htkav(
        "train", directory, "--labels", directory, *FAST_OPTIONS, *engine_options, "-o", model
    )
    run_htkav("decode", model, directory, *engine_options, "-o", hypotheses)
    score = json.loads(run_htkav("score", directory, hypotheses, "--json", *engine_options).out)
    assert score["wer"] < 3
    vocabulary = {word for words in read_mlf_words(hypotheses).values() for word in words}
    assert vocabulary == set(SPECIAL_WORDS.values())
    environment = {"PATH": f"{run_htkav('bin').out.strip()}:{os.defpath}"}
    subprocess.run([f"{model}/work/commands.sh"], env=environment, check=True)
    assert not list(Path().rglob("hit*"))


def test_training_accepts_the_cmudict_format(corpus, feats, engine_options):
    def format_phone(phone):
        return f"{phone.upper()}1" if phone in "aeiou" else phone.upper()

    entries = [line.split() for line in (corpus / "dict").read_text().splitlines()]
    lines = [
        f"{quote_name(word)}  {' '.join(map(format_phone, phones))}" for word, *phones in entries
    ]
    lines += [
        "bada(2)  B A1 N A1 # a name",
        "!EXCLAMATION-POINT  E1 S",
        '"QUOTE  D O1',
        "'EM  E1 M",
        "3-D  D I1",
    ]
    create_file("cmudict", ";;; # CMUdict  --  Major Version: 0.07\n;;; 1 2 3\n" + "\n".join(lines))
    command = "train", feats / "train", "--labels", corpus / "words.mlf"
    run_htkav(*command, "--dict", "cmudict", *FAST_OPTIONS, *engine_options, "-o", "m")
    assert [line.split()[0] for line in Path("m/dict").read_text().splitlines()].count("bada") == 2
    create_file("upper", Path("cmudict").read_text().upper())
    run_htkav(*command, "--dict", "upper", *FAST_OPTIONS, *engine_options, "-o", "n")
    assert Path("n/hmmdefs").read_bytes() == Path("m/hmmdefs").read_bytes()
    assert "BADA" in Path("n/dict").read_text().split()


@pytest.mark.parametrize("unit", [1e7, 625])
def test_training_accepts_label_times_in_seconds_or_samples(corpus, feats, unit):
    for name, labels in read_reference_labels(corpus).items():
        lines = (f"{label.start / unit:g} {label.end / unit:g} {label.name}\n" for label in labels)
        create_file(f"labs/{name}.lab", "".join(lines))
    run_htkav("train", feats / "train", "--labels", "labs", *FAST_OPTIONS, "-o", "m")
    run_htkav("decode", "m", feats / "test", "-o", "out.mlf")
    assert json.loads(run_htkav("score", "labs", "out.mlf", "--json").out)["wer"] == 0


@pytest.mark.parametrize("scale", [0.1, 0.5])
def test_label_times_in_an_unknown_unit_are_ignored(corpus, feats, transcripts, scale):
    def scale_times(label):
        return label._replace(start=label.start * scale, end=label.end * scale)

    entries = [
        Entry(entry.pattern, [list(map(scale_times, labels))])
        for entry in read_mlf(corpus / "words.mlf")
        for labels in entry.alternatives
    ]
    write_mlf("scaled.mlf", entries)
    command = "train", feats / "test/audio.scp", "--mixtures", 1, "--labels"
    assert "are not used" in run_htkav(*command, "scaled.mlf", "-o", "scaled").err
    run_htkav(*command, create_mlf("untimed.mlf", transcripts), "-o", "untimed")
    assert Path("scaled/hmmdefs").read_text() == Path("untimed/hmmdefs").read_text()


def test_all_input_errors_are_listed_before_any_output(train, corpus, transcripts):
    transcripts |= {"speaker1/take01": "bade", "speaker1/take02": ""}
    del transcripts["speaker2/take03"]
    options = "--dict", corpus / "dict", "--grammar", create_file("g", "(bada zulu)")
    stderr = train(*options, labels=create_mlf("bad.mlf", transcripts), status=1).err
    for fragment in ("speaker2/take03", "holds no labels", '(did you mean "bada"?)', '"zulu"'):
        assert fragment in stderr
    assert not Path("m").exists()
