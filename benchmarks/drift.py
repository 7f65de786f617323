"""Measures each precision's error over 10,000 steps, against PyTorch in float64. It needs a GPU."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.errors import TOLERANCES, scaled_errors

STEPS, MEMORY, WIDTH = 10_000, 1000, 128


def long_memory(kind):
    """A layer whose units remember from 1 to 1,000 steps: a forgetful one would hide any drift."""
    torch.manual_seed(0)
    layer = kind(WIDTH, WIDTH).requires_grad_(False)
    keep = torch.linspace(1, MEMORY, WIDTH).log()
    layer.bias_ih_l0[WIDTH : 2 * WIDTH] = keep  # the LSTM's forget gate, the GRU's update gate
    if kind is nn.LSTM:
        layer.bias_ih_l0[:WIDTH] = -keep / 2
    return layer


def rows(kind, layer):
    x = torch.randn(STEPS, 8, WIDTH, generator=torch.Generator().manual_seed(1))
    exact = kind(WIDTH, WIDTH).double().requires_grad_(False)
    exact.load_state_dict(layer.state_dict())
    expected = exact.cuda()(x.cuda().double())[0].cpu().numpy()
    model = lt.read(layer, (x[:9],))

    def row(precision):
        options = {"shapes": {"batch": 8, "time": STEPS}, "precision": precision}
        ys = (lt.build_engine(model, strategy=strategy, **options)(x)[0] for strategy in ("persistent", "loop"))
        errors = (scaled_errors(y, expected) for y in ys)
        cells = " | ".join(f"{each[:100].max():.1e} | {each.max():.1e}" for each in errors)
        return f"| {kind.__name__} | {precision} | {cells} | {TOLERANCES[precision]:.0e} |"

    with ThreadPoolExecutor(len(TOLERANCES)) as pool:
        return list(pool.map(row, TOLERANCES))


def main():
    print("| Cell | Precision | Kernel, 100 steps | All steps | Loop, 100 steps | All steps | Tolerance |")
    print("|---" * 7 + "|")
    for kind in (nn.LSTM, nn.GRU):
        print(*rows(kind, long_memory(kind)), sep="\n")


if __name__ == "__main__":
    main()
