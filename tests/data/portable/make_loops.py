"""Wrote loops.safetensors, with the ops that 0.2 added to format 1, and loops.io.npz, the reference's outputs for it.

Like the pair of make.py, they are never written again. Run: python -m tests.data.portable.make_loops FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, ops
from lstmtrt_direct.schema.scanning import scan


def new_ops():
    rng, builder = np.random.default_rng(0), Builder()
    x = builder.input("x", "float32", ["time", "batch", 4])
    kernel = rng.standard_normal((4, 4)) / 2

    def step(states, entries):
        h = (states[0] @ kernel + entries[0]).unary("sin")
        return [h, states[1] + 1], [h]

    start = [x.index(0, 0), builder.constant(0)]
    outputs = {
        "backwards": scan(step, start, [x], reverse=True).outputs[0],
        "stopped": scan(step, start, [x], stop=lambda states: states[1] > 2).outputs[0],
        "sums": x.apply(ops.CumSum(axis=0, reverse=True)),
        "smallest": x.apply(ops.TopK(axis=2, k=2, largest=False)),
    }
    return builder.finish(list(outputs.items()), source="loops and orderings")


if __name__ == "__main__":
    folder, model = Path(sys.argv[1]), new_ops()
    model.save(folder / "loops.safetensors")
    x = np.random.default_rng(1).standard_normal((6, 2, 4), np.float32)
    np.savez_compressed(
        folder / "loops.io.npz", in_0=x, **{f"out_{i}": y for i, y in enumerate(lt.reference(model)(x))}
    )
