"""Running totals, diagonals, sums at indices and other ops of attention, memory and output layers."""

import math

import pytest

from tests.readers.torch.compare import Function, check, floats, torch

F = torch.nn.functional
EDGES, ROWS = torch.tensor([-1.0, 0.0, 1.0]), torch.tensor([2, 0])

CASES = {
    "running totals": lambda x: [
        (x.cumprod(dim), x.masked_fill(x > 0, -math.inf).logcumsumexp(dim).exp(), x.round().cummax(dim), x.cummin(dim))
        for x, dim in ((x, 1), (x[..., :7].reshape(len(x), -1, 7), 2))
    ],
    "functions": lambda x: (
        [function(x.tanh() * 0.99) for function in (torch.asin, torch.acos, torch.atanh)],
        (x.frac(), x.round().sinc(), x.sinc(), x.logit(0.1), x.hypot(x + 1), x.relu().xlogy(x.relu())),
    ),
    "distances": lambda x: (torch.cdist(x, x + 1), F.mse_loss(x, x.sin()), F.l1_loss(x, x.sin(), reduction="none")),
    "diagonals": lambda x: (x.diagonal(1, 2, 1), x.diag_embed(-1, 1, 3), x[0].diag(-2), x[0, 0].diag(1)),
    "sums at indices": lambda x: (
        x.scatter_add(1, (x.abs() * 2).long().clamp(max=3), x * 2),
        x.index_add(1, torch.tensor([2, 0, 2]), x[:, :3], alpha=2),
    ),
    "writes at indices": lambda x: (x.index_copy(1, ROWS, x[:, 1:3]), x.index_fill(-1, ROWS, 5)),
    "ranks": lambda x: (x.median(), x.median(1, keepdim=True), x.kthvalue(2).indices, torch.bucketize(x, EDGES)),
    "layouts": lambda x: (
        (x.tensor_split(3, 1), x.tensor_split([1, 3], -1), torch.fft.fftshift(x), torch.fft.ifftshift(x, 1)),
        (F.pixel_shuffle(x.mT[..., None], 2), F.pixel_unshuffle(torch.cat([x, -x], 1)[:, None], 2)),
        torch.tile(x, dims=(2, 1)),
        torch.tensordot(x, x.mT, ([0, 2], [0, 1])),
    ),
    "complex spreads": lambda x: (torch.fft.fft(x).norm(dim=1), torch.fft.fftshift(torch.fft.fft(x), 2).std(1)),
}


@pytest.mark.parametrize("name", CASES)
def test_ops(name):
    check(Function(CASES[name]), (floats(3, 7, 8),), (floats(2, 10, 8),), on="simulate")
