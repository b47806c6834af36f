"""The optimisers."""

import pytest
import torch

from modsed_cli.training.optimizers import orthogonalised


def test_muon_evens_out_singular_values_and_keeps_directions():
    matrix = torch.randn(8, 30, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, 8)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-4, rtol=0)
    assert inner.diag().min() > 0.6 and inner.diag().max() < 1.25


@pytest.mark.parametrize("shape", [(64, 576), (96, 20)])
def test_muon_maps_each_singular_value_as_the_plain_iteration_does(shape):
    """Even where most are next to zero, as in a real gradient."""
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -6, shape[0])[:, None]
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(orthogonalised(matrix).double(), left * values @ right, atol=1e-3, rtol=0)
