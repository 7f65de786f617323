"""Times a layer-normalised LSTM, written by hand as a Python loop, in PyTorch and as engines. It needs a GPU."""

from functools import partial

import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import in_cuda_graph, measure

WIDTH, UNITS = 128, 256
RANGES = {"batch": (1, 16, 32), "time": (1, 100, 200)}
SIZES = ((1, 100), (16, 100))  # batch and steps
REPEATS = 30


class NormalisedLstm(nn.Module):
    """The input's product is taken for all steps at once, as a careful author would."""

    def __init__(self):
        super().__init__()
        self.from_input, self.from_state = nn.Linear(WIDTH, 4 * UNITS), nn.Linear(UNITS, 4 * UNITS, bias=False)
        self.gate_norm, self.cell_norm = nn.LayerNorm(4 * UNITS), nn.LayerNorm(UNITS)

    def forward(self, x):
        h = c = x.new_zeros(x.size(0), UNITS)
        outputs = []
        for step in self.from_input(x).unbind(1):
            i, f, g, o = self.gate_norm(step + self.from_state(h)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * self.cell_norm(c).tanh()
            outputs.append(h)
        return torch.stack(outputs, 1)


def build_engines(module):
    """Both take any batch and length in RANGES. The second has a plan of a fixed length too."""
    model = lt.read(module, torch.randn(2, 8, WIDTH))
    return [lt.build_engine(model, shapes=RANGES, buckets=buckets) for buckets in (False, [100])]


@torch.no_grad()
def main():
    torch.manual_seed(0)
    module = NormalisedLstm().eval()
    engines = build_engines(module)
    module.cuda()
    print(f"{torch.cuda.get_device_name()}; {UNITS} units in FP32; median microseconds of a call on CUDA tensors\n")
    print("| Batch | Steps | Eager PyTorch | In a CUDA graph | Plain plan | With a bucket | Largest error |")
    print("|---|---|---|---|---|---|---|")
    for batch, steps in SIZES:
        x = torch.randn(batch, steps, WIDTH, device="cuda")
        eager, expected = partial(module, x), module(x)
        error = max(float((engine(x) - expected).abs().max()) for engine in engines)
        calls = [eager, in_cuda_graph(eager), *(partial(engine, x) for engine in engines)]
        times = " | ".join(f"{measure(call, torch.cuda.synchronize, REPEATS).median:.0f}" for call in calls)
        print(f"| {batch} | {steps} | {times} | {error:.1e} |")


if __name__ == "__main__":
    main()
