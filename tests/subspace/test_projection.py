import numpy as np
import pytest
from scipy.linalg import eigh

from htkav.subspace.neighbours import compute_deltas, splice_frames
from htkav.subspace.projection import Projection, read_projection
from htkav.subspace.scatter import Scatter
from htkav.visual.timing import interpolate_frames


def test_splicing_repeats_edge_frames():
    spliced = splice_frames(np.arange(4, dtype=np.float32)[:, None], context=1, step=2)
    assert spliced.tolist() == [[0, 0, 2], [0, 1, 3], [0, 2, 3], [1, 3, 3]]


@pytest.mark.parametrize("seed", range(4))
def test_lda_and_pca_agree_with_eigensolvers(seed):
    rng = np.random.default_rng(seed)
    scatter = Scatter(4)
    classes = rng.integers(4, size=3000)
    mixing = rng.normal(size=(5, 5)) + 4 * np.eye(5)
    frames = (rng.normal(size=(3000, 5)) @ mixing + rng.normal(50, 3, (4, 5))[classes]).astype("f4")
    for indices in np.split(np.arange(3000), 3):
        scatter.add(frames[indices], classes[indices])
    scatter.add(9 * frames, np.full(3000, -1))
    means = np.array([frames[classes == k].mean(axis=0) for k in range(4)])[classes]
    expected = eigh(np.cov(means.T, ddof=0), np.cov((frames - means).T, ddof=0))[1][:, :1:-1]
    np.testing.assert_allclose(abs(scatter.fit_lda(9)), abs(expected), atol=0.01)
    np.testing.assert_allclose(
        abs(scatter.fit_pca(1)[:, 0]), abs(eigh(np.cov(frames.T))[1][:, -1]), atol=1e-3
    )


def test_mllt_decorrelates_classes_with_a_shared_mixing_matrix():
    rng = np.random.default_rng(0)
    classes = rng.integers(6, size=20_000)
    mixing = rng.normal(size=(3, 3))
    frames = (rng.normal(size=(20_000, 3)) * rng.uniform(0.3, 3, (6, 3))[classes]) @ mixing
    transformed = frames @ Scatter(6, per_class=True).add(frames.astype("f4"), classes).fit_mllt()
    assert (
        max(abs(np.corrcoef(transformed[classes == k].T) - np.eye(3)).max() for k in range(6))
        < 0.08
    )


def test_strided_deltas_equal_deltas_before_upsampling():
    frames = np.random.default_rng(0).normal(size=(20, 2)).astype("f4")
    times = np.arange(20.0)
    target_times = np.arange(0, 19.1, 0.25)
    expected = interpolate_frames(compute_deltas(frames), times, target_times)
    np.testing.assert_allclose(
        compute_deltas(interpolate_frames(frames, times, target_times), step=4), expected, atol=1e-5
    )


def test_saved_projection_applies_across_chunk_boundaries():
    rng = np.random.default_rng(0)
    frames, matrix = (rng.normal(size=shape).astype("f4") for shape in ((9000, 2), (6, 2)))
    Projection(np.ones(6, "f4"), matrix, 1, 4, centred=True, deltas=1).write("p.npz")
    expected = (splice_frames(frames - frames.mean(axis=0), context=1, step=4) - 1) @ matrix
    actual = read_projection("p.npz").apply(frames)
    np.testing.assert_allclose(actual, np.hstack([expected, compute_deltas(expected)]), atol=1e-4)
