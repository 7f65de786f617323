"""TensorRT-RTX 1.5 took x[t] for x[t - 1] in kernels that reduce, which made greedy CTC decoding drop labels."""

import pytest
import torch
from torch.nn.functional import pad

import lstmtrt_direct as lt
from lstmtrt_direct.system.backend import load_backend
from tests.support import RUNNERS, assert_matches, make_runner

SHIFTS = {
    "pad, then slice": lambda y: y * pad(y, (1, 0))[:, :-1],
    "slice, then join": lambda y: y * torch.cat([torch.zeros_like(y[:, :1]), y[:, :-1]], 1),
    "both sliced": lambda y: y[:, 1:] * pad(y, (2, 0))[:, 1:-2],
    "flipped": lambda y: y.flip(1) * pad(y[:, 1:].flip(1), (1, 0)),
    "one entry": lambda y: y * pad(y[:, :1], (8, 0)),
    "along the other axis": lambda y: y * pad(y, (0, 0, 1, 0))[:-1],
}
X = torch.randn(9, 9, generator=torch.Generator().manual_seed(0))


class Neighbours(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.shift = SHIFTS[name]

    def forward(self, x):
        return self.shift(x.tanh().T).sum(1)


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("name", SHIFTS)
def test_neighbours_are_multiplied(name, on):
    module = Neighbours(name)
    assert_matches(make_runner(on, lt.read(module, (X,)), (X.numpy(),))(X.numpy()), module(X).numpy())


@pytest.mark.parametrize("name", SHIFTS)
def test_the_generated_kernel_computes_each_neighbour(name):
    if not load_backend().is_rtx:
        pytest.skip("only TensorRT-RTX keeps its kernels' source in the plan")
    plan = lt.build_engine(Neighbours(name), (X,), check=False)._plan.content
    assert plan.count(b"= __myln_tanh_") == 2
