"""Times reading and emitting, before TensorRT's own build, and the build against the number of steps. No GPU needed."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build


def write_lstm(path, hidden, layers):
    """A bare PyTorch LSTM. Returns its number of weights."""
    rng, shapes = np.random.default_rng(0), {"weight": (4 * hidden, hidden), "bias": (4 * hidden,)}
    tensors = {
        f"{name}_{side}_l{layer}": rng.standard_normal(shape, "float32") / hidden
        for layer in range(layers)
        for side in ("ih", "hh")
        for name, shape in shapes.items()
    }
    save_file(tensors, path)
    return sum(tensor.size for tensor in tensors.values())


def resident_bytes(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def translate(path, precision):
    """Seconds, and the growth of the peak memory."""
    builder = prepare_build(lt.read(path.with_name("small"), batch_first=True), None, {}).backend.create_builder()
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    prepare_build(path, None, {"batch_first": True, "precision": precision}).define(builder)
    return time.perf_counter() - start, resident_bytes("VmHWM") - before


def main():
    print("| Width, layers | Weights, millions | Type | Seconds | Peak memory / weights |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder) / "model", Path(folder) / "small"
        write_lstm(small, 128, 2)
        for hidden, layers in ((396, 4), (1250, 4), (396, 40), (2500, 1)):
            count = write_lstm(path, hidden, layers)
            for precision in ("fp16", "tf32", "fp32"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    seconds, peak = fresh.submit(translate, path, precision).result()
                print(
                    f"| {hidden}, {layers} | {count / 1e6:.0f} | {precision} | {seconds:.2f} | {peak / count / 4:.1f} |"
                )
        print("\n| Steps | Seconds to build |\n|---|---|")
        for steps in (64, 64, 640, 6400):
            start = time.perf_counter()
            lt.build_engine(small, shapes={"batch": 8, "time": steps}, batch_first=True)
            print(f"| {steps} | {time.perf_counter() - start:.2f} |")


if __name__ == "__main__":
    main()
