import numpy as np
import pytest
from python_speech_features import mfcc

from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.convert import convert_parameters
from htkav.acoustic.noise import add_noise, generate_noise
from htkav.acoustic.psf import compute_psf_mfcc
from htkav.formats.kinds import Kind
from htkav.formats.parameters import Parameters
from htkav.subspace.neighbours import compute_deltas

DEFAULT_CONFIG = AcousticConfig(targetrate=100000, windowsize=250000)


def extract_features(samples, kind, config=DEFAULT_CONFIG):
    waveform = Parameters(np.asarray(samples, np.float32)[:, None], 625, Kind("WAVEFORM"))
    return convert_parameters(waveform, Kind.parse(kind), config).values


@pytest.mark.parametrize("channel", [3, 10, 17])
def test_a_tone_peaks_in_its_mel_channel(channel):
    hertz = 700 * np.expm1(np.log1p(8000 / 700) * (channel + 1) / 21)
    filterbank = extract_features(
        1000 * np.sin(2 * np.pi * hertz * np.arange(1600) / 16000), "FBANK"
    )
    assert filterbank.shape == (8, 20)
    assert (filterbank.argmax(axis=1) == channel).all()


def test_gain_changes_only_c0():
    samples = np.random.default_rng(0).normal(0, 500, 2000)
    difference = extract_features(4 * samples, "MFCC_0") - extract_features(samples, "MFCC_0")
    np.testing.assert_allclose(difference, [[0] * 12 + [np.sqrt(40) * np.log(4)]] * 11, atol=1e-3)


def test_linear_prediction_recovers_its_filter():
    samples = np.random.default_rng(0).normal(0, 100, 16000)
    for index in range(2, len(samples)):
        samples[index] += 1.2 * samples[index - 1] - 0.5 * samples[index - 2]
    filters = extract_features(
        samples, "LPC", AcousticConfig(100000, 1000000, preemcoef=0, lpcorder=2)
    )
    np.testing.assert_allclose(filters.mean(axis=0), [-1.2, 0.5], atol=0.03)


def test_the_delta_of_a_ramp_is_its_slope():
    slopes = compute_deltas(3 * np.arange(9, dtype=np.float32)[:, None])
    np.testing.assert_allclose(slopes[:, 0], [1.5, 2.4, 3, 3, 3, 3, 3, 2.4, 1.5], rtol=1e-6)


@pytest.mark.parametrize("kind", ["white", "pink", "speech", "babble", "a file"])
@pytest.mark.parametrize("snr", [-5, 20])
def test_added_noise_has_the_requested_snr(kind, snr):
    samples = np.sin(np.arange(5000, dtype=np.float32))
    noise = generate_noise(kind, 5000, np.random.default_rng(0), [samples[:99] ** 3])
    added_noise = add_noise(samples, noise, snr=snr) - samples
    assert 10 * np.log10((samples**2).mean() / (added_noise**2).mean()) == pytest.approx(
        snr, abs=0.01
    )


def test_psf_mfcc_matches_python_speech_features():
    samples = np.random.default_rng(0).normal(0, 500, 3000).astype(np.float32)
    actual = compute_psf_mfcc(samples, 16000, AcousticConfig(100000, 250000, numchans=26))
    np.testing.assert_allclose(actual, mfcc(samples.astype(float))[:17], atol=1e-4)
