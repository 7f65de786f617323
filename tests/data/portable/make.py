"""Wrote format1.safetensors, a model with every op, and format1.io.npz, the float64 reference's outputs for it.

Both stay as they are, since every release must open them: never write them again. For a new format, or a new op, add
another pair. Run from the repository's root: python -m tests.data.portable.make FOLDER
"""

import sys
from pathlib import Path
from typing import get_args

import numpy as np

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Activation, Builder, Conventions, compose, dims, ops
from lstmtrt_direct.schema.activation import ActivationName
from lstmtrt_direct.schema.ops.elementwise import BinaryName, UnaryName
from lstmtrt_direct.schema.ops.reductions import ReduceName
from tests.models import random_cell

WIDTH, VOCABULARY = 4, 6
LOGIC = ("and", "or", "xor")


def elementwise(x):
    positive, other = x.unary("abs") + 0.5, x.flip(2)
    parts = [positive.unary(name) for name in get_args(UnaryName) if name != "not"]
    parts += [x.activate(Activation(name=name, alpha=0.25, beta=0.5)) for name in get_args(ActivationName)]
    parts += [positive.binary(name, other) for name in get_args(BinaryName) if name not in (*LOGIC, "div")]
    parts += [(x < 0).binary(name, ~(other < 0)) for name in LOGIC]
    parts += [x / positive, compose.where(x < 0, x, other), (x * 3).cast("int")]
    return compose.concat(parts, 2)


def along_axes(builder, x):
    time = x.shape[1]
    parts = [x.reduce(name, [2], keep=True) for name in get_args(ReduceName)]
    parts += [x.softmax(1), x.softmax(2, log=True), x.normalize([2], 1e-3), x.take_along(x.argmax(2, keep=True), 2)]
    parts += [compose.pad(x, 2, 1, 2, mode, 0.5) for mode in ("constant", "reflect", "edge")]
    parts += [x * compose.arange(builder, time).unsqueeze(1) / dims.minimum(time, 4)]
    return compose.concat(parts, 2)


def windows(rng, x):
    def weights(*shape):
        return {"kernel": rng.standard_normal(shape) / 3, "bias": rng.standard_normal(WIDTH), "groups": 2}

    x = x.swap(1, 2)
    pads = (compose.same_padding(x.shape[2], 3, 2),)
    x = x.apply(ops.Convolve(**weights(WIDTH, 2, 3), strides=(2,), dilations=(1,), pads=pads))
    x = x.apply(ops.ConvolveTransposed(**weights(WIDTH, 2, 3), strides=(2,), dilations=(2,), crops=((1, 0),)))
    pools = [ops.Pool(function=name, window=(3,), strides=(2,), pads=((1, 1),)) for name in ("max", "mean")]
    return compose.concat([x.apply(pool) for pool in pools], 1)


def recurrent(builder, rng, x, lengths):
    def cell(kind, **options):
        return random_cell(rng, kind, WIDTH, WIDTH, **options)

    x = x.swap(0, 1)
    conventions = Conventions(
        framework="a framework", gate_order="igfo", forget_bias=1.0, second_bias=np.ones(4 * WIDTH), changes=("one",)
    )
    full = cell("lstm", peepholes=True, projection=3, cell_clip=0.8, projection_clip=0.3, conventions=conventions)
    hard = Activation(name="hard_sigmoid", alpha=0.2, beta=0.5)
    mask = x.index(2, 0) > -0.5
    runs = [
        compose.recurrent(full, x, lengths=lengths, reverse=True),
        compose.recurrent(cell("lstm", norm=True), x, mask=mask, padded_output="previous"),
        compose.recurrent(cell("gru", reset_after=True, gate_activation=hard), x),
        compose.recurrent(cell("gru"), x, [x.index(0, 0)]),
    ]
    old = builder.input("state", "float32", ["batch", WIDTH])
    y, new = compose.recurrent(cell("rnn"), x, [old])
    return compose.concat([y, *(run[0] for run in runs)], 2), old, new


def decoded(builder, rng, x, **search):
    batch, beams = x.shape[0], search.get("beam_width", 1)
    state, context = (compose.repeat(x.index(1, at), 0, beams) for at in (0, -1))
    step = builder.subgraph()
    tokens, h = step.input("tokens", "int32", state.shape[:1]), step.input("h", "float32", state.shape)
    embedded = step.constant(rng.standard_normal((VOCABULARY, WIDTH))).take(tokens) + context
    (h,) = compose.cell_step(random_cell(rng, "gru", WIDTH, WIDTH), embedded, [h])
    graph = step.graph([h @ (3 * rng.standard_normal((WIDTH, VOCABULARY))), h])
    op = ops.Decode(step=graph, end_token=2, max_length=5, **search)
    return builder.apply(op, compose.full(builder, [batch], 1), builder.constant(5), state, *step.captured)


def every_op():
    rng, builder = np.random.default_rng(0), Builder()
    x = builder.input("x", "float32", ["batch", "time", "width"], example=[2, 7, WIDTH])
    lengths = builder.input("lengths", "int64", ["batch"])
    builder.sizes.fix(x.shape[2], "the weights have this width")
    builder.sizes.require(x.shape[1], "!=", 100, "a reader may ask for this")
    builder.note("changed", "a reader may say this")
    with builder.at("recurrent"):
        y, old, new = recurrent(builder, rng, x, lengths)
    outputs = {"y": y, "elementwise": elementwise(x), "along_axes": along_axes(builder, x), "windows": windows(rng, x)}
    outputs |= zip(("ids", "id_count", "logits"), decoded(builder, rng, x))
    beam = decoded(builder, rng, x, beam_width=2, length_penalty=0.6)
    outputs |= zip(("beam_ids", "beam_lengths", "scores", "slot_lengths"), beam)
    return builder.finish(list(outputs.items()), source="every op", states=[(old, new)])


if __name__ == "__main__":
    folder, model = Path(sys.argv[1]), every_op()
    model.save(folder / "format1.safetensors")
    # Two calls, so that the state is carried.
    inputs = np.random.default_rng(1).standard_normal((2, 2, 7, WIDTH), np.float32), np.array([[7, 3], [5, 7]])
    runner = lt.reference(model)
    results = [np.stack(calls) for calls in zip(*map(runner, *inputs))]
    arrays = {f"in_{i}": x for i, x in enumerate(inputs)}
    arrays |= {f"out_{i}": y.astype(np.float32) if y.dtype.kind == "f" else y for i, y in enumerate(results)}
    np.savez_compressed(folder / "format1.io.npz", **arrays)
