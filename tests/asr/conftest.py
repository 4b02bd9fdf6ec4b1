"""Fixtures that the training and decoding tests share."""

import pytest
from support import create_file, read_mlf_words, run_htkav


@pytest.fixture(scope="session")
def monophone_model(corpus, feats, train_shared_model):
    options = "--dict", corpus / "dict", "--mixtures", 1
    return train_shared_model("monophones", feats / "train/audio.scp", *options)


@pytest.fixture
def transcripts(corpus):
    return {
        name[2:-4]: " ".join(words) for name, words in read_mlf_words(corpus / "words.mlf").items()
    }


@pytest.fixture(scope="session")
def triphone_model(corpus, feats, tmp_path_factory):
    directory = tmp_path_factory.mktemp("triphones")
    dictionary = create_file(directory / "dict", (corpus / "dict").read_text() + "beige b e zh\n")
    options = "--labels", corpus / "words.mlf", "--dict", dictionary, "--units", "triphone"
    result = run_htkav(
        "train", feats / "train/audio.scp", *options, "--mixtures", 1, "-o", directory / "m"
    )
    assert '"zh" (in beige)' in result.err
    return directory / "m"


@pytest.fixture
def train(corpus, feats):
    """A function that runs `htkav train` with the output directory `m`."""

    def run_training(*options, labels=corpus / "words.mlf", source=feats / "train", status=0):
        return run_htkav("train", source, "--labels", labels, "-o", "m", *options, status=status)

    return run_training
