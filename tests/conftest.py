import os
from pathlib import Path

import pytest

from htkav.utils.parallel import prepare_process

prepare_process()  # As the commands do, before NumPy is imported: idle BLAS threads would spin.

from support import create_shared_directory, run_htkav  # noqa: E402

from htkav.synthetic.corpus import write_corpus  # noqa: E402


def pytest_collection_modifyitems(items):
    """Start with the recipes, which take longest, so that no worker waits for them at the end."""
    items.sort(key=lambda item: item.path.parent.name != "recipes")


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path):
    """Run each test in its own directory, without the user's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.delenv("HCONFIG", raising=False)  # Real HTK would try to open an empty name.
    for name in ("HTKAV_ENGINE", "HTKAV_JOBS", "HTKAV_SCHEDULER"):
        monkeypatch.setenv(name, "")  # Teardown also reverts a value that a command sets.


@pytest.fixture(scope="session")
def shared():
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "corpora").is_dir():
        pytest.skip("needs the real corpora in ../shared")
    return directory


@pytest.fixture(scope="session")
def real_htk():
    if not os.environ.get("HTK_BIN"):
        pytest.skip("needs real HTK: set HTK_BIN")
    return Path(os.environ["HTK_BIN"])


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    def write_clips(directory):
        write_corpus(directory, speakers=2, train=20, test=4)

    return create_shared_directory(tmp_path_factory, "corpus", write_clips)


@pytest.fixture(scope="session")
def feats(corpus, tmp_path_factory):
    def extract_features(directory):
        for subset in ("train", "test"):
            run_htkav("features", corpus / f"{subset}.scp", "-o", directory / subset)

    return create_shared_directory(tmp_path_factory, "feats", extract_features)


@pytest.fixture(scope="session")
def train_shared_model(corpus, tmp_path_factory):
    """A function that trains the model `name` on `source` once, and returns its directory."""

    def train_model(name, source, *options):
        labels = "--labels", corpus / "words.mlf", "--grammar", corpus / "grammar"

        def run_training(directory):
            run_htkav("train", source, *labels, *options, "-o", directory / "model")

        return create_shared_directory(tmp_path_factory, name, run_training) / "model"

    return train_model


@pytest.fixture(scope="session")
def av_model(feats, train_shared_model):
    return train_shared_model("av", feats / "train")


@pytest.fixture(scope="session")
def audio_model(feats, train_shared_model):
    return train_shared_model("audio", feats / "train/audio.scp", "--mixtures", 2)
