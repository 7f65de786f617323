"""Random chains of ops that slide along time. Each is refused, or gives the whole sequence's result in chunks."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.passes.streaming import with_state
from lstmtrt_direct.schema import Builder, arrays, compose, ops
from tests.models import pick, random_cell
from tests.support import assert_matches

CHUNK = 12


def convolved(rng, x):
    width, stride, dilation = (int(rng.integers(1, top)) for top in (5, 4, 3))
    reach = (width - 1) * dilation + 1
    pads = pick(rng, [(reach - 1, 0), (reach - 1, 0), (max(reach - stride, 0), 0), (reach // 2, reach // 2)])
    weights = {"kernel": rng.standard_normal((2, 2, width)) / 2, "bias": rng.standard_normal(2)}
    return x.apply(ops.Convolve(**weights, strides=(stride,), dilations=(dilation,), pads=(pads,)))


def transposed(rng, x):
    width, stride, dilation = (int(rng.integers(1, top)) for top in (5, 4, 3))
    excess = (width - 1) * dilation + 1 - stride
    crops = pick(rng, [(0, excess), (0, excess), (0, 0), (1, excess - 1)])
    weights = {"kernel": rng.standard_normal((2, 2, width)) / 2, "bias": rng.standard_normal(2)}
    return x.apply(ops.ConvolveTransposed(**weights, strides=(stride,), dilations=(dilation,), crops=(crops,)))


def recurrent(rng, x):
    return compose.recurrent(random_cell(rng, "gru", 2, 2), x.transpose(2, 0, 1))[0].transpose(1, 2, 0)


def delayed(rng, x):
    before = int(rng.integers(1, 4))
    return compose.pad(x, 2, before, int(rng.integers(2))).narrow(2, int(rng.integers(before + 2)) // 2, x.shape[2])


def padded(rng, x):
    before, mode = int(rng.integers(1, 3)), pick(rng, ["constant", "edge", "reflect"])
    return compose.pad(x, 2, before, int(rng.integers(2)), mode, 0.5).narrow(2, 0, x.shape[2])


def framed(rng, x):
    length, hop = int(rng.integers(1, 5)), int(rng.integers(1, 4))
    frames = arrays.frame(compose.pad(x, 2, int(rng.integers(length)), 0), length, hop) * rng.standard_normal(length)
    if frames.shape[2] == 1:
        raise lt.Error("one frame does not show the hop, so a source of fixed sizes means something else")
    return arrays.overlap_add(frames, hop).slice(2, 0, x.shape[2]) if rng.integers(2) else frames.reduce("sum", [3])


STEPS = [
    padded,
    framed,
    framed,
    lambda rng, x: x.apply(ops.CumSum(axis=2)) / (compose.arange(x.builder, x.shape[2]) + 1),
    lambda rng, x: x - x.narrow(2, int(rng.integers(2)), 1),
    lambda rng, x: compose.concat([x.narrow(2, 0, 1), x.slice(2, 0, -1)], 2),
    convolved,
    convolved,
    transposed,
    transposed,
    recurrent,
    delayed,
    lambda rng, x: x.slice(2, int(rng.integers(3)), None, 2),
    lambda rng, x: x.slice(2, 0, -1),
    lambda rng, x: compose.repeat(x, 2, 2),
    lambda rng, x: x.reshape(*x.shape[:2], x.shape[2] // 2, 2).reduce("max", [3]),
    lambda rng, x: x.apply(ops.Pool(function="mean", window=(int(rng.integers(1, 4)),), strides=(2,), pads=((0, 0),))),
    lambda rng, x: compose.concat([compose.full(x.builder, (*x.shape[:2], 2), pick(rng, [0.0, 0.0, 1.0])), x], 2),
]


def chain(seed, time):
    rng, builder = np.random.default_rng(seed), Builder()
    x = builder.input("x", "float32", ["batch", 2, time])
    for step in rng.permutation([recurrent, *(pick(rng, STEPS) for _ in range(3))]):
        x = step(rng, x)
    return builder.finish([("y", x)], source="test")


@pytest.mark.parametrize("time", ["time", CHUNK])
def test_a_chain_is_right_or_refused(time, seeds=range(120)):
    x, streamed = np.random.default_rng(0).standard_normal((2, 2, 3 * CHUNK)), 0
    for seed in seeds:
        try:
            runner = lt.reference(with_state(chain(seed, time)))
            chunks = [runner(chunk) for chunk in np.split(x, 3, 2)]
        except lt.Error:
            continue
        assert_matches(np.concatenate(chunks, 2), lt.reference(chain(seed, "time"))(x))
        streamed += 1
    assert streamed > len(seeds) // 6
