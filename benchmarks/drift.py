"""Measures each precision's error over 1,000 steps, against PyTorch in float64. It needs a GPU."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import torch
from torch import nn

import lstmtrt_direct as lt

STEPS, WIDTH = 1000, 128


def long_memory(kind):
    """A layer whose units remember from 1 to 1,000 steps: a forgetful one would hide any drift."""
    torch.manual_seed(0)
    layer = kind(WIDTH, WIDTH).requires_grad_(False)
    keep = torch.linspace(1, STEPS, WIDTH).log()
    layer.bias_ih_l0[WIDTH : 2 * WIDTH] = keep  # the LSTM's forget gate, the GRU's update gate
    if kind is nn.LSTM:
        layer.bias_ih_l0[:WIDTH] = -keep / 2
    return layer


def row(kind, batch, precision, layer):
    x = torch.randn(STEPS, batch, WIDTH, generator=torch.Generator().manual_seed(1))
    y = lt.build_engine(layer, (x,), precision=precision)(x)[0]
    exact = kind(WIDTH, WIDTH).double().requires_grad_(False)
    exact.load_state_dict(layer.state_dict())
    errors = (torch.from_numpy(y) - exact(x.double())[0]).abs()
    return f"| {kind.__name__} | {batch} | {precision} | {errors[:100].max():.1e} | {errors[-100:].max():.1e} |"


def main():
    print("| Cell | Batch | Type | Largest error, first 100 steps | Last 100 steps |\n|---|---|---|---|---|")
    cases = [(*case, long_memory(case[0])) for case in product((nn.LSTM, nn.GRU), (1, 32), ("fp16", "tf32", "fp32"))]
    with ThreadPoolExecutor(len(cases)) as pool:
        print(*pool.map(row, *zip(*cases)), sep="\n")


if __name__ == "__main__":
    main()
