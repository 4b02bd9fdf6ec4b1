"""An option that would have no effect is refused."""

import pytest
from support import run_htkav


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("features {corpus}/test.scp --dimensions 5", "--dimensions"),
        ("features {corpus}/test.scp --reduce pca --labels {labels}", "--labels"),
        ("features {corpus}/test.scp --speakers folder", "--speakers"),
        ("features {corpus}/test.scp --deltas-at video", "--deltas-at"),
        ("features {corpus}/test.scp --fps 30", "--fps"),
        ("features {corpus}/test.scp --visual none --mouth none", "--mouth"),
        ("features {corpus}/test.scp --visual none --spoil dark", "--spoil"),
        ("features {corpus}/test.scp --audio none --snr 0", "--snr"),
        ("features {corpus}/test.scp --audio-offset 1", "--audio-offset"),
        ("train {feats}/test --labels {labels} --modality audio --reduce pca", "--reduce"),
        ("train {feats}/test --labels {labels} --modality audio --fusion concat", "--fusion"),
        (
            "train {feats}/test --labels {labels} --modality visual --noisy-copies 2",
            "--noisy-copies",
        ),
        ("decode {model} {corpus}/test.scp --mouth none", "--mouth"),
        ("speaker enrol {feats}/test --speakers folder --states 4", "--states"),
        ("speaker enrol {feats}/test --speakers folder --modality audio --deltas 0", "--deltas"),
        ("fuse a.csv --threshold 1", "--threshold"),
    ],
)
def test_an_option_without_effect_is_refused(corpus, feats, audio_model, command, option):
    paths = {"corpus": corpus, "feats": feats, "labels": corpus / "words.mlf", "model": audio_model}
    arguments = (argument.format(**paths) for argument in command.split())
    assert f"{option} has no effect" in run_htkav(*arguments, "-o", "out", status=1).err
