import ast
from pathlib import Path

import numpy as np
import pytest
from support import create_file, run_htkav

import htkav.studies
from htkav import HtkavError
from htkav.media.audio import write_wav
from htkav.studies.lucey_features import load_noisy_feature_sets

PRIVATE_PACKAGES = {
    "asr",
    "speaker",
    "evaluation",
    "steps",
    "frontend",
    "corpus",
    "engine",
    "tools",
}


def extract_features(name, *options):
    write_wav(Path("a.wav"), np.random.default_rng(0).normal(0, 1000, 8000), 16_000)
    run_htkav("features", "a.wav", "--visual", "none", "-o", f"features/{name}", *options)


def test_conditions_come_from_recorded_snr_not_directory_name():
    extract_features("clean")
    extract_features("40dB", "--snr", -5)
    extract_features("other", "--snr", 20)
    assert list(load_noisy_feature_sets(Path("features"))) == ["20dB", "-5dB"]
    extract_features("duplicate", "--snr", 20)
    with pytest.raises(HtkavError, match="both have snr=20 dB"):
        load_noisy_feature_sets(Path("features"))


def test_lists_option_writes_recordings_of_selected_takes():
    rows = ["file,word,speaker,take", "a.wav,one,ann,1", "b.mp4,one,ann,4", "c.wav,one,ann,9"]
    create_file("list.csv", "\n".join(rows))
    run_htkav("study", "lucey", "list.csv", "out", "--lists")
    names = {
        path.name: [Path(line).name for line in path.read_text().splitlines()]
        for path in Path("out").glob("*.scp")
    }
    assert names == {"all.scp": ["a.wav", "b.mp4"], "test.scp": ["b.mp4"], "video.scp": ["b.mp4"]}


def test_overlapping_takes_are_rejected():
    create_file("list.csv", "file,word,speaker,take\na.wav,one,ann,1\nb.wav,one,ann,2\n")
    result = run_htkav("study", "lucey", "list.csv", "out", "--train=1,2", "--test=2", status=1)
    assert "train=1,2 and test=2" in result.err


def test_studies_import_no_private_package():
    modules = set()
    for path in Path(htkav.studies.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                modules |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
    packages = {name.split(".")[1] for name in modules if name.startswith("htkav.")}
    assert not packages & PRIVATE_PACKAGES
