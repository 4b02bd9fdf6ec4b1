"""Speaker adaptation with `htkav adapt`."""

from pathlib import Path

import numpy as np
import pytest
from support import create_file, measure_wer, run_htkav

from htkav.formats.model_reader import read_models
from htkav.formats.parameters import read_parameters, write_parameters
from htkav.formats.script import read_script


@pytest.mark.parametrize("method", ["mllr+map", "mllr", "cmllr", "map"])
def test_adaptation_compensates_for_an_affine_distortion(monophone_model, corpus, feats, method):
    labels = corpus / "words.mlf"
    shift = np.random.default_rng(0).normal(0, 1.5, 39)
    for subset in ("train", "test"):
        for name in read_script(feats / subset / "audio.scp"):
            parameters = read_parameters(name)
            target = create_file(Path(subset, *Path(name).parts[-2:]), "")
            distorted = 0.5 * parameters.values + shift * parameters.values.std(0)
            write_parameters(target, parameters._replace(values=distorted))
    baseline_wer = measure_wer(monophone_model, "test", labels)
    run_htkav(
        "adapt", monophone_model, "train", "--labels", labels, "--method", method, "-o", "adapted"
    )
    assert measure_wer("adapted", "test", labels) < baseline_wer - 10


@pytest.mark.parametrize("method", ["mllr+map", "cmllr"])
def test_adaptation_wer_matches_real_htk(monophone_model, corpus, feats, real_htk, method):
    labels = corpus / "words.mlf"
    error_rates = []
    for engine_options in ((), ("--htk-bin", real_htk)):
        options = "--labels", labels, "--method", method, *engine_options
        run_htkav("adapt", monophone_model, feats / "train/audio.scp", *options, "-o", "adapted")
        error_rates.append(
            measure_wer("adapted", feats / "test/audio.scp", labels, *engine_options)
        )
    assert error_rates[0] == error_rates[1] < 10


def test_unsupervised_adaptation_updates_only_the_audio_stream(av_model, feats):
    run_htkav("adapt", av_model, feats / "test", "-o", "adapted")
    original = read_models(av_model / "hmmdefs").gaussians()
    adapted = read_models("adapted/hmmdefs").gaussians()
    unchanged_by_stream = {
        (stream_index, np.allclose(old.mean.values, new.mean.values))
        for (stream_index, old), (_, new) in zip(original, adapted, strict=True)
    }
    assert unchanged_by_stream == {(0, False), (1, True)}
