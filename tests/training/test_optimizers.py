"""The optimisers."""

import torch

from modsed_cli.training.optimizers import orthogonalised


def test_muon_evens_out_singular_values_and_keeps_directions():
    matrix = torch.randn(8, 30, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, 8)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-4, rtol=0)
    assert inner.diag().min() > 0.6 and inner.diag().max() < 1.25
