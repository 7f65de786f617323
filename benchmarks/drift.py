"""Measures each precision's error over 10,000 steps, against PyTorch in float64. It needs a GPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.errors import TOLERANCES, scaled_errors

STEPS, MEMORY, WIDTH = 10_000, 1000, 128
# With its recurrent weights at full scale, this LSTM amplifies any rounding, PyTorch's too.
LAYERS = {"GRU": (nn.GRU, 1), "LSTM": (nn.LSTM, 0.25), "Chaotic LSTM": (nn.LSTM, 1)}


def long_memory(kind, recurrent_scale):
    """A layer whose units remember from 1 to 1,000 steps: a forgetful one would hide any drift."""
    torch.manual_seed(0)
    layer = kind(WIDTH, WIDTH).requires_grad_(False)
    layer.weight_hh_l0 *= recurrent_scale
    keep = torch.linspace(1, MEMORY, WIDTH).log()
    layer.bias_ih_l0[WIDTH : 2 * WIDTH] = keep  # the LSTM's forget gate, the GRU's update gate
    if kind is nn.LSTM:
        layer.bias_ih_l0[:WIDTH] = -keep / 2
    return layer


def rows(name, layer):
    x = torch.randn(STEPS, 8, WIDTH, generator=torch.Generator().manual_seed(1))
    expected = copy.deepcopy(layer).double()(x.double())[0].numpy()
    model = lt.read(layer, (x[:9],))

    def cells(y):
        errors = scaled_errors(y, expected)
        return f"{errors[:1000].max():.0e} | {errors.max():.0e}"

    def row(precision):
        options = {"shapes": {"batch": 8, "time": STEPS}, "precision": precision}
        ys = (lt.build_engine(model, strategy=strategy, **options)(x)[0] for strategy in ("persistent", "loop"))
        return f"| {name} | {precision} | {' | '.join(map(cells, ys))} | {TOLERANCES[precision]:.0e} |"

    with ThreadPoolExecutor(len(TOLERANCES)) as pool:
        return [*pool.map(row, TOLERANCES), f"| {name} | PyTorch in FP32 | {cells(layer(x)[0].numpy())} | | | |"]


def main():
    print("| Layer | Precision | Kernel, 1,000 steps | 10,000 steps | Loop, 1,000 steps | 10,000 steps | Tolerance |")
    print("|---" * 7 + "|")
    for name, settings in LAYERS.items():
        print(*rows(name, long_memory(*settings)), sep="\n")


if __name__ == "__main__":
    main()
