"""Times every kernel variant of one LSTM layer beside its estimate, from which engines choose. It needs a GPU.

    python benchmarks/kernel_variants.py --hidden 256 --batch 16 --precision fp16

The measured time also holds the input GEMM and the launch, which are the same for every variant.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import in_cuda_graph, measure
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.kernels.compiler import compile_layer
from lstmtrt_direct.kernels.device import compile_target
from lstmtrt_direct.kernels.scheduling import best_schedule
from lstmtrt_direct.kernels.variants import variants


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("hidden", 256), ("batch", 16), ("steps", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--precision", choices=TOLERANCES, default="fp16")
    parser.add_argument("--most", type=int, default=24, help="how many variants to time, from the best estimate on")
    args = parser.parse_args()
    x = torch.randn(args.steps, args.batch, args.hidden)
    layer = torch.nn.LSTM(args.hidden, args.hidden).eval()
    engine, x = lt.build_engine(layer, (x,), precision=args.precision, strategy="persistent"), x.cuda()
    loaded = engine._session().selection.kernels
    (chosen,), device = loaded.variants.values(), loaded.device

    def estimate(variant):
        return best_schedule([variant], device, args.steps, args.batch).microseconds(args.steps, args.batch)

    options = sorted(variants(chosen[0].layer, device), key=estimate)[: args.most]
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(compile_layer, target=compile_target(device.architecture)), options))
    print(f"{torch.cuda.get_device_name()}; microseconds\n")
    print("| Variant | Split-K | Interleaved | Estimate | Measured |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        engine.save(path := Path(folder) / "model.plan")
        for variant in options:
            with patch("lstmtrt_direct.runtime.layer_kernels.choose_variants", return_value=[variant]):
                forced = lt.load_engine(path)
            took = measure(in_cuda_graph(partial(forced, x)), torch.cuda.synchronize).median
            print(f"| {variant} | {variant.splits} | {variant.interleaved} | {estimate(variant):.0f} | {took:.0f} |")


if __name__ == "__main__":
    main()
