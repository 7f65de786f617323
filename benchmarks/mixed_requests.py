"""Times requests of mixed sizes through an engine built with default options, beside eager PyTorch. It needs a GPU.

Run it with LSTMTRT_CACHE=off to time a first start.
"""

import copy
import statistics
import time

import numpy as np
import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.errors import TOLERANCES

REQUESTS = 150


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(40, 128, 2, batch_first=True, bidirectional=True), nn.Linear(256, 30)

    def forward(self, x):
        return self.head(self.lstm(x)[0])


def microseconds(run, xs):
    times = []
    for x in xs:
        start = time.perf_counter()
        run(x)
        torch.cuda.synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    return times


def used_mib():
    """Of the whole GPU, apart from PyTorch's own tensors, so nothing else may be running on it."""
    free, total = torch.cuda.mem_get_info()
    return (total - free - torch.cuda.memory_reserved()) / 2**20


def line(name, run, xs, *more):
    first, second = microseconds(run, xs), microseconds(run, xs)
    cells = [f"{value:.0f}" for value in (statistics.median(first), max(first), statistics.median(second))]
    return f"| {' | '.join([name, *cells, *more])} |"


def engine_line(model, xs, expected, **options):
    before, start = used_mib(), time.perf_counter()
    engine = lt.build_engine(model, **options)
    engine.warm_up()
    seconds = time.perf_counter() - start
    name = ", ".join(f"{key}={value}" for key, value in options.items()) or "default options"
    text = line(name, engine, xs, f"{seconds:.1f}", f"{used_mib() - before:.0f}")
    tolerance = TOLERANCES[options.get("precision", "fp32")]
    for x, want in zip(xs, expected):
        torch.testing.assert_close(engine(x), want, atol=tolerance, rtol=0)
    return text


@torch.no_grad()
def main():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    module, rng = Tagger().eval(), np.random.default_rng(0)
    xs = [torch.randn(int(rng.integers(1, 17)), int(rng.integers(10, 200)), 40, device="cuda") for _ in range(REQUESTS)]
    model, eager = lt.read(module, (torch.randn(3, 7, 40),)), copy.deepcopy(module).cuda()
    expected = [eager(x) for x in xs]
    print(f"{torch.cuda.get_device_name()}; microseconds\n")
    print("| Run by | First pass, median | First pass, longest | Second pass, median | Build and warm-up, s | MiB |")
    print("|---" * 6 + "|")
    print(line("Eager PyTorch, FP32", eager, xs, "", ""))
    print(line("Eager PyTorch, FP16", copy.deepcopy(eager).half(), [x.half() for x in xs], "", ""))
    for options in ({}, {"precision": "fp16"}, {"strategy": "loop"}):
        print(engine_line(model, xs, expected, **options), flush=True)


if __name__ == "__main__":
    main()
