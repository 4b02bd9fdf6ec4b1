import csv
import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from support import create_file, measure_wer, run_htkav

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def test_grid_scripts_and_transcripts_are_derived_from_file_names():
    for name in ("s1/bbaf2n", "s1/lgiz9s", "s2/bbaf2n", "s2/swwvzp", "s2/prbx1a", "s2/notes"):
        create_file(f"my grid/{name}.mpg", "")
    subprocess.run(["sh", files("htkav.recipes") / "grid/prepare.sh", "my grid", "."], check=True)
    assert Path("test.scp").read_text() == "my grid/s2/swwvzp.mpg\n"
    assert len(Path("train.scp").read_text().splitlines()) == 4
    assert Path("words.txt").read_text().splitlines()[1::2] == [
        "lgiz9s lay green in z nine soon",
        "swwvzp set white with v zero please",
    ]


def test_grid_recipe_meets_its_wer_limits(shared, monkeypatch):
    monkeypatch.setenv("QUICK", "1")
    subprocess.run(
        [sys.executable, "-m", "htkav", "recipe", "grid", shared / "corpora/grid", "my out"],
        check=True,
    )
    rows = list(csv.DictReader(Path("my out/results.csv").read_text().splitlines()))
    wer = {(row["system"], row["snr"]): float(row["wer"]) for row in rows}
    assert {row["words"] for row in rows} == {"900"}
    assert wer["audio", "clean"] <= 1.5
    assert wer["visual", "clean"] <= 8
    assert wer["av", "10"] <= 3.8
    for system, condition in (key for key in wer if key[0].startswith("av")):
        unimodal_wers = (wer[name + system[2:], condition] for name in ("audio", "visual"))
        assert wer[system, condition] <= min(unimodal_wers) + 1
    assert wer["av", "10"] < min(wer["audio", "10"], wer["visual", "10"])


def test_spoken_digits_wer_with_default_options(shared):
    paths = sorted((shared / "corpora/fsdd").glob("*.wav"))
    create_file("words", "".join(f"{path.stem} {DIGITS[int(path.name[0])]}\n" for path in paths))
    for name, is_test in (("train.scp", False), ("test.scp", True)):
        create_file(
            name,
            "".join(f"{path}\n" for path in paths if (int(path.stem.split("_")[2]) < 5) == is_test),
        )
    run_htkav("train", "train.scp", "--labels", "words", "-o", "model")
    assert measure_wer("model", "test.scp", "words") <= 1


def test_spoken_digits_speaker_recognition_and_adaptation(shared):
    rows = [
        (path, *path.stem.split("_")) for path in sorted((shared / "corpora/fsdd").glob("*.wav"))
    ]
    create_file(
        "words", "".join(f"{path.stem} {DIGITS[int(digit)]}\n" for path, digit, _, _ in rows)
    )
    create_file("utt2spk", "".join(f"{path.stem} {speaker}\n" for path, _, speaker, _ in rows))
    for name, takes in (("enrol.scp", range(5, 8)), ("test.scp", range(5))):
        create_file(name, "".join(f"{path}\n" for path, *_, take in rows if int(take) in takes))
    run_htkav(
        "speaker", "enrol", "enrol.scp", "--speakers", "utt2spk", "--labels", "words", "-o", "s"
    )
    for command, metric in (("identify", "error"), ("verify", "eer")):
        stdout = run_htkav(
            "speaker", command, "s", "test.scp", "--speakers", "utt2spk", "--json"
        ).out
        assert json.loads(stdout)[metric] <= 3

    scripts = {
        "train": (False, range(5, 15)),
        "adaptation": (True, (5, 6)),
        "target": (True, range(7, 27)),
    }
    for name, (is_target, takes) in scripts.items():
        paths = (
            path
            for path, _, speaker, take in rows
            if (speaker == "george") == is_target and int(take) in takes
        )
        create_file(f"{name}.scp", "".join(f"{path}\n" for path in paths))
    run_htkav("train", "train.scp", "--labels", "words", "-o", "model")
    run_htkav("adapt", "model", "adaptation.scp", "--labels", "words", "-o", "adapted")
    baseline_wer = measure_wer("model", "target.scp", "words")
    assert measure_wer("adapted", "target.scp", "words") < baseline_wer


def test_grid_speaker_identification_by_each_modality(shared):
    scripts = {"enrol.scp": [], "test.scp": []}
    for speaker, enrolment_count in (("s1", 6), ("s2", 2), ("s26", 6), ("s31", 6)):
        clips = sorted((shared / "corpora/grid" / speaker).glob("*.mp[4g]"))[:11]
        scripts["enrol.scp"] += clips[:enrolment_count]
        scripts["test.scp"] += clips[enrolment_count:]
    for name, clips in scripts.items():
        create_file(name, "".join(f"{clip}\n" for clip in clips))
    run_htkav("speaker", "enrol", "enrol.scp", "--speakers", "folder", "-o", "s")
    for modality in ("audio", "visual", "av"):
        options = "--speakers", "folder", "--modality", modality, "--json"
        result = run_htkav("speaker", "identify", "s", "test.scp", *options)
        assert json.loads(result.out)["errors"] <= 1
