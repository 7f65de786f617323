"""Times loops with buckets for 1 to 256 steps against loops fixed at each input's length. It needs a GPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from workloads import Shape, Stack

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import measure

LENGTHS = (33, 100, 200)
SHAPES = {"two layers": Shape(0, 1, 128, 128, 2, 1), "bidirectional": Shape(0, 16, 256, 256, 1, 2)}


def started(engine, x):
    engine(x)
    return partial(engine, x)


def runs_of(shape):
    """For each length: an input, and the calls of the fixed, the bucketed and the plain engine."""
    module = Stack(shape).eval()
    model = lt.read(module, (torch.randn(8, shape.batch, shape.input),))

    def build(time, **options):
        return lt.build_engine(
            model, shapes={"batch": shape.batch, "time": time}, precision="fp16", strategy="loop", **options
        )

    bucketed, plain = build((1, 100, 256)), build((1, 100, 256), buckets=False)
    xs = [torch.randn(length, shape.batch, shape.input) for length in LENGTHS]
    with ThreadPoolExecutor(9) as pool:  # starting an engine compiles its kernels
        calls = [[pool.submit(started, each, x.cuda()) for each in (build(len(x)), bucketed, plain)] for x in xs]
    return [(len(x), module(x).detach(), [each.result() for each in row]) for x, row in zip(xs, calls)]


def main():
    print(f"{torch.cuda.get_device_name()}; median microseconds of engine(x) on CUDA tensors\n")
    print("| Model | Steps | Fixed | Buckets | Ratio | Plain plan |\n|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        for length, expected, calls in runs_of(shape):
            for call in calls:
                torch.testing.assert_close(call().cpu(), expected, atol=2e-3, rtol=0)
            fixed, bucketed, plain = (measure(call, torch.cuda.synchronize).median for call in calls)
            print(f"| {name} | {length} | {fixed:.0f} | {bucketed:.0f} | {bucketed / fixed:.2f} | {plain:.0f} |")


if __name__ == "__main__":
    main()
