"""In kernels that reduce, TensorRT-RTX 1.5 took x[t] for x[t - 1] or x[0]. The fault shows in the plan's source."""

import pytest
import torch
from torch.nn.functional import pad

import lstmtrt_direct as lt
from lstmtrt_direct.system.backend import load_backend
from tests.support import RUNNERS, assert_matches, make_runner

# Each with the width of y, and how many of its entries one entry of the result needs.
CASES = {
    "pad, then slice": (lambda y: y * pad(y, (1, 0))[:, :-1], 9, 2),
    "slice, then join": (lambda y: y * torch.cat([torch.zeros_like(y[:, :1]), y[:, :-1]], 1), 9, 2),
    "both sliced": (lambda y: (y[:, 1:] * pad(y, (2, 0))[:, 1:-2]).sum(1), 9, 2),
    "flipped": (lambda y: (y.flip(1) * pad(y[:, 1:].flip(1), (1, 0))).sum(1), 9, 2),
    "one entry, shifted": (lambda y: y * pad(y[:, :1], (8, 0)), 9, 2),
    "shifted along the reduced axis": (lambda y: y * pad(y, (0, 0, 1, 0))[:-1], 9, 2),
    "first entry": (lambda y: y - y[:, :1], 9, 2),
    "first row": (lambda y: y - y[0], 9, 2),
    "first of a slice": (lambda y: (y[:, 1:] - y[:, 1:2]).amax(1), 9, 2),
    "looked up": (lambda y: y - y[:, [0]], 9, 2),
    "short sum": (lambda y: y / y.sum(1, keepdim=True), 3, 4),
    "short softmax": (lambda y: y.softmax(1), 3, 7),
    "short GEMM": (lambda y: y + y @ torch.tensor([[1.0, -2], [0.5, 3]]), 2, 3),
}


class Reduced(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x.sqrt()).amax(0)


def case(name):
    function, width, _ = CASES[name]
    return Reduced(function), torch.rand(20, width, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("name", CASES)
def test_results(name, on):
    module, x = case(name)
    assert_matches(make_runner(on, lt.read(module, (x,)), (x.numpy(),))(x.numpy()), module(x).numpy())


@pytest.mark.parametrize("name", CASES)
def test_the_generated_kernel_computes_every_entry_that_it_needs(name):
    if not load_backend().is_rtx:
        pytest.skip("only TensorRT-RTX keeps its kernels' source in the plan")
    module, x = case(name)
    plan = lt.build_engine(module, (x,), precision="tf32", check=False)._plan.content
    assert plan.count(b"= __myln_sqrt_") >= CASES[name][2]
