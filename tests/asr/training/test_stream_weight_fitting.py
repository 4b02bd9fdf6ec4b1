"""Fitting the stream weight predictor on held-out utterances."""

import json
import shutil
from collections import Counter
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import create_file, run_htkav

import htkav
from htkav.asr.training.degraded_copies import create_degraded_copies
from htkav.asr.training.held_out import select_held_out_indices
from htkav.asr.training.held_out_densities import reestimate_mixtures
from htkav.asr.training.segment_margins import score_linear_models
from htkav.formats.models import Array, Gaussian, Mixture
from htkav.formats.parameters import Parameters
from htkav.utils.choices import Modality

WORD_COUNT = 6
STATE_MEANS = np.random.default_rng(0).normal(size=(WORD_COUNT, 3, 2, 24))


def create_corpus(count, seed, audio_noise=0.6, is_video_permuted=False):
    """Return isolated words as parameters, with 24 values in each stream and no recordings."""
    rng = np.random.default_rng(seed)
    utterances = []
    for index in range(count):
        means = STATE_MEANS[index % WORD_COUNT].repeat(5, axis=0)
        means = np.pad(means, ((4, 4), (0, 0), (0, 0)))
        audio = rng.normal(means[:, 0], audio_noise)
        audio *= np.hypot(1, 0.6) / np.hypot(1, audio_noise)
        video = rng.normal(means[:, 1], 0.6)
        if is_video_permuted:  # The dispersion hardly changes.
            video = -video[:, ::-1]
        features = {
            modality: Parameters(values.astype(np.float32), 100_000)
            for modality, values in zip(Modality.AV.streams, (audio, video), strict=True)
        }
        labelled = htkav.Utterance.from_paths("u", audio="u", text=f"w{index % WORD_COUNT}")
        utterances.append(
            htkav.Utterance(f"u{index}", features=features, transcript=labelled.transcript)
        )
    return htkav.Corpus(utterances)


def train_on_parameters(**options):
    return htkav.train_recogniser(create_corpus(150, 1), state_count=3, mixture_count=1, **options)


def measure_wer(recogniser, corpus, weight):
    result = recogniser.decode(corpus, htkav.DecodingConfig(audio_weight=weight))
    return htkav.compute_wer(corpus, result).wer


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fitted") / "model"
    train_on_parameters(output_directory=directory)
    return directory


@pytest.mark.parametrize(
    ("degradation", "good_weight"), [({"is_video_permuted": True}, 1), ({"audio_noise": 30}, 0)]
)
def test_the_fitted_weight_follows_the_usable_stream(model_directory, degradation, good_weight):
    recogniser = htkav.Recogniser.load(model_directory)
    corpus = create_corpus(30, 2, **degradation)
    best_wer = measure_wer(recogniser, corpus, good_weight)
    assert measure_wer(recogniser, corpus, 1 - good_weight) > best_wer + 50
    assert measure_wer(recogniser, corpus, "auto") <= best_wer + 4


def test_the_predictor_is_deterministic_and_survives_saving_and_adaptation(model_directory):
    recogniser = htkav.Recogniser.load(model_directory)
    predictor = recogniser.model.weight_predictor
    assert any(predictor.curves["visual likelihood"])
    assert train_on_parameters().model.weight_predictor == predictor
    adapted = recogniser.adapt(create_corpus(12, 3), method="map")
    assert adapted.model.weight_predictor == predictor
    assert measure_wer(adapted, create_corpus(12, 4, is_video_permuted=True), "auto") == 0


@pytest.mark.parametrize(
    "change",
    [{"bias": float("nan")}, {"curves": {"agreement": [0]}}, {"score_references": {}}],
)
def test_a_damaged_predictor_is_one_error(model_directory, change):
    shutil.copytree(model_directory, "m", ignore=shutil.ignore_patterns("work"))
    index = json.loads(Path("m/model.json").read_text())
    index["weight_predictor"] |= change
    create_file("m/model.json", json.dumps(index))
    result = run_htkav("decode", "m", create_file("a.wav", ""), "-o", "rec.mlf", status=1)
    assert "m/model.json: is damaged: weight_predictor" in result.err


def select_from_speakers(speakers):
    corpus = [htkav.Utterance(str(index), speaker=name) for index, name in enumerate(speakers)]
    return select_held_out_indices(SimpleNamespace(feature_set=SimpleNamespace(corpus=corpus)))


@pytest.mark.parametrize(
    ("speakers", "expected_count"),
    [([None] * 49, 0), ([None] * 50, 5), (["a", "b"] * 100, 20), (["a"] * 2000, 60)],
)
def test_few_speakers_give_a_tenth_of_the_utterances(speakers, expected_count):
    indices = select_from_speakers(speakers)
    assert len(set(indices)) == expected_count
    assert indices == select_from_speakers(speakers)


def test_many_speakers_are_held_out_whole():
    speakers = [f"s{index % 20}" for index in range(300)]
    counts = Counter(speakers[index] for index in select_from_speakers(speakers))
    assert list(counts.values()) == [15, 15]


@pytest.mark.parametrize("seed", range(5))
def test_linear_model_scores_equal_the_best_enumerated_path(seed):
    scores = np.random.default_rng(seed).normal(size=(6, 11))
    actual = score_linear_models(scores, np.array([1, 3, 7]))
    best = max(
        scores[:i, 1].sum() + scores[i:j, 2].sum() + scores[j:, 3].sum()
        for i, j in combinations(range(1, 6), 2)
    )
    assert actual[:2] == pytest.approx([scores[:, 0].sum(), best])
    assert actual[2] < -1e9


def test_reestimation_uses_only_the_given_frames_in_the_target_space():
    components = [Gaussian(Array(np.array([mean])), Array(np.ones(1))) for mean in (-9.0, 9, 90)]
    mixture = Mixture([0.2, 0.2, 0.6], components)
    source = np.random.default_rng(0).normal([-9] * 300 + [9] * 100)[:, None]
    target = np.hstack([2 * source, source + 1])
    estimates = reestimate_mixtures([mixture] * 2, [(np.ones(400, int), source, target)])
    assert list(estimates) == [1]
    assert estimates[1].weights == pytest.approx([0.75, 0.25])
    for gaussian, rows in zip(estimates[1].components, np.split(target, [300]), strict=True):
        np.testing.assert_allclose(gaussian.mean.values, rows.mean(axis=0))
        np.testing.assert_allclose(gaussian.variance.values, rows.var(axis=0), rtol=0.05)


@pytest.mark.parametrize("has_recordings", [True, False])
def test_copies_are_degraded_with_or_without_recordings(av_model, feats, tmp_path, has_recordings):
    pipeline = htkav.Recogniser.load(av_model).pipeline
    feature_set = htkav.FeatureSet.load(feats / "test")
    utterances = dict(feature_set.iterate_streams(pipeline, pytest.fail, [0, 1]))
    if not has_recordings:
        missing = [htkav.Utterance.from_paths(name, video=f"{name}.mp4") for name in "ab"]
        feature_set = htkav.FeatureSet(htkav.Corpus(missing), feature_set.pipeline)
    runtime = htkav.Runtime()
    workspace = runtime.create_workspace(tmp_path / "workspace")
    run = SimpleNamespace(workspace=workspace, templates=runtime.templates, feature_set=feature_set)
    for index, copies in create_degraded_copies(run, pipeline, utterances).items():
        assert len(copies[Modality.AUDIO]) in ((7, 8) if has_recordings else (6, 7))
        assert len(copies[Modality.VISUAL]) == (6 if has_recordings else 7)
        for modality, (clean, *degraded) in copies.items():
            assert clean is utterances[index][modality]
            for frames in degraded:
                assert frames.shape == clean.shape
                assert abs(frames - clean).mean() > 0.05 * clean.std()
