import pytest

torch = pytest.importorskip("torch", reason="needs the extra neural")

from htkav.neural.muon import Muon, orthogonalise_matrix  # noqa: E402


@pytest.mark.parametrize("shape", [(8, 30), (30, 8), (40, 128)])
def test_orthogonalisation_normalises_singular_values_and_preserves_singular_vectors(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    rotated = left.T @ orthogonalise_matrix(1000 * matrix) @ right.T
    torch.testing.assert_close(rotated, torch.diag(rotated.diag()), atol=1e-3, rtol=0)
    assert (abs(rotated.diag() - 1) < 0.35).all()


def test_convolution_kernel_converges_to_the_minimum():
    expected = torch.randn((4, 3, 3, 3), generator=torch.Generator().manual_seed(0))
    kernel = torch.zeros_like(expected, memory_format=torch.channels_last, requires_grad=True)
    optimiser = Muon([kernel], weight_decay=0)
    for rate in torch.linspace(0.2, 0, 200).tolist():
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (kernel - expected).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(kernel.detach(), expected, atol=0.05, rtol=0)
