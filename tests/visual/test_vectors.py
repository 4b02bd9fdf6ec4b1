import cv2
import numpy as np
import pytest
import pywt
from scipy.fft import dctn

from htkav.errors import HtkavError
from htkav.visual.blocks import SEARCH_FUNCTIONS, compute_block_motion
from htkav.visual.flow import compute_optical_flow
from htkav.visual.kinds import parse_kind
from htkav.visual.timing import interpolate_frames
from htkav.visual.vectors import compute_visual_features, render_basis_image

CROPS = np.random.default_rng(0).integers(100, size=(5, 72, 96), dtype=np.uint8)


def extract_features(kind, crops=CROPS):
    return np.hstack([compute_visual_features(crops, part) for part in parse_kind(kind)])


def create_shifted_textures(x, y):
    noise = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(64, 80)), (0, 0), 4)
    texture = (128 + 40 * noise / noise.std()).clip(0, 255)
    pair = texture, cv2.warpAffine(texture, np.array([[1.0, 0, x], [0, 1, y]]), (80, 64))
    return [np.rint(image[None]).astype(np.uint8) for image in pair]


def test_zigzag_is_the_lowest_diagonals_of_the_dct():
    coefficients = dctn(CROPS / CROPS.mean(), axes=(1, 2), norm="ortho")
    expected = coefficients[:, [0, 1, 0, 2, 1, 0], [0, 0, 1, 0, 1, 2]]
    np.testing.assert_allclose(
        extract_features("dct:6"), expected - expected.mean(axis=0), atol=1e-3
    )


@pytest.mark.parametrize(("band", "band_count"), [(1, 4), (3, 4), (2, 8), (8, 8)])
def test_bands_match_scipy_and_pywavelets(band, band_count):
    height = 72 // band_count
    width = 96 // band_count
    image = CROPS[0].astype(float)
    coefficients = dctn(image, norm="ortho")
    block = coefficients[(band - 1) * height : band * height, (band - 1) * width : band * width]
    np.testing.assert_allclose(
        extract_features(f"dct:{band}/{band_count}")[0], block.ravel(), atol=0.02
    )
    path = f"{band - 1:0{band_count.bit_length() - 1}b}".replace("0", "a").replace("1", "d")
    packet = pywt.WaveletPacket2D(image, "haar")[path].data
    np.testing.assert_allclose(
        extract_features(f"dwt:{band}/{band_count}")[0], packet.ravel(), atol=0.02
    )


@pytest.mark.parametrize("method", SEARCH_FUNCTIONS)
@pytest.mark.parametrize("shift", [(0, 0), (2, -1), (0, 3), (-4, 0)])
def test_block_matching_finds_a_shift(method, shift):
    motion = compute_block_motion(*create_shifted_textures(*shift), size=8, method=method)[
        :, 0, 1:-1, 1:-1
    ]
    assert (shift == motion.reshape(2, -1).T).all(axis=1).mean() > 0.7


@pytest.mark.parametrize("shift", [(0, 0), (0.5, -0.25), (-1, 2)])
def test_flow_finds_a_shift(shift):
    flow = compute_optical_flow(*create_shifted_textures(*shift))[:, 0, 12:-12, 12:-12]
    assert np.median(flow, axis=(1, 2)) == pytest.approx(shift, abs=0.12)


def test_features_are_gain_invariant_and_diff_is_the_first_difference():
    features = extract_features("dct:10+diff:10+pixels")
    np.testing.assert_allclose(
        extract_features("dct:10+diff:10+pixels", 2 * CROPS), features, atol=1e-4
    )
    np.testing.assert_allclose(features[1:, 10:20], np.diff(features[:, :10], axis=0), atol=1e-4)


def test_dimensions_match_ahmad_thesis():
    expected_dimensions = {
        "resized": 432,
        "resized-dwt": 432,
        "energy:2/4": 100,
        "blocks8-y": 108,
        "flow-x:2/4": 432,
    }
    assert {
        kind: extract_features(kind).shape[1] for kind in expected_dimensions
    } == expected_dimensions


def test_motion_is_continuous_across_chunk_boundaries():
    crops = np.arange(600).astype(np.uint8)[:, None, None].repeat(16, 1).repeat(16, 2) // 2 * 2
    assert np.count_nonzero(abs(extract_features("diff:1", crops)) > 1e-3) == 299


def test_basis_image_is_the_adjoint_of_the_feature_transform():
    (part,) = parse_kind("dct:2/4")
    weights = np.random.default_rng(0).normal(size=432).astype("f4")
    response = (render_basis_image(weights, part, (72, 96)) * CROPS[0]).sum()
    assert response == pytest.approx(extract_features("dct:2/4")[0] @ weights, rel=1e-3)


@pytest.mark.parametrize("kind", ["dct:0", "dct:5/4", "dwt", "flow8", "blocks3", ""])
def test_invalid_kinds_are_rejected(kind):
    with pytest.raises(HtkavError, match="is not a visual kind"):
        parse_kind(kind)


def test_interpolation_uses_frame_times():
    frames = np.array([[0], [1], [5]], np.float32)
    times = np.array([0, 0.1, 0.5])
    actual = interpolate_frames(frames, times, np.array([-1, 0.05, 0.3, 9]))[:, 0]
    np.testing.assert_allclose(actual, [0, 0.5, 3, 5])
