"""The options of speaker enrolment."""

import json

import numpy as np
from support import run_htkav

from htkav.formats.model_reader import read_models


def test_reestimation_updates_variances_and_map_does_not(feats):
    command = "speaker", "enrol", feats / "train/audio.scp", "--speakers", "folder"
    for method in ("map", "reestimate"):
        result = run_htkav(*command, "--mixtures", 2, "--method", method, "-o", method)
        assert "speaker1 (20), speaker2 (20)" in result.err
        ubm_variances, speaker_variances = (
            [gaussian.variance.values for _, gaussian in read_models(path).gaussians()]
            for path in (f"{method}/audio/0", f"{method}/audio/1")
        )
        assert np.allclose(ubm_variances, speaker_variances) == (method == "map")
    identification = run_htkav("speaker", "identify", "reestimate", feats / "test", "--json").out
    assert all(name.startswith(speaker) for name, speaker in json.loads(identification).items())


def test_enrolment_applies_zero_deltas(feats):
    command = "speaker", "enrol", feats / "test", "--speakers", "folder", "--modality", "visual"
    run_htkav(*command, "--deltas", 0, "-o", "speakers")
    assert np.load("speakers/projection.npz")["deltas"] == 0
