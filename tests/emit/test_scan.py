"""Scan in every runner, against Python loops."""

import re

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Activation, Builder, compose
from lstmtrt_direct.schema.scanning import scan
from tests.support import RUNNERS, assert_matches, make_runner

RNG = np.random.default_rng(0)
W, R = (RNG.normal(size=shape).astype("float32") / 2 for shape in ((3, 4), (4, 4)))
SHAPES = {"batch": (1, 2, 4), "time": (1, 5, 9)}


def sequence(batch, time):
    return RNG.normal(size=(batch, time, 3)).astype("float32")


def leaky_model(padded=False, **options):
    """A leaky cell that also reads an outer value."""
    builder = Builder()
    x = builder.input("x", "float32", [None, None, 3])
    lengths = builder.input("lengths", "int32", [None]) if padded else None
    start = x.index(1, 0) @ W

    def step(states, entries):
        h = 0.5 * states[0] + (entries[0] @ W + states[0] @ R + start).activate(Activation(name="tanh"))
        return [h], [2 * h]

    (h,), (y,) = scan(step, [start], [x.swap(0, 1)], lengths=lengths, **options)
    return builder.finish([("y", y.swap(0, 1)), ("h", h)], source="test")


def leaky(x, lengths=None, reverse=False, padded_output="zero"):
    y, final = np.zeros((*x.shape[:2], 4)), []
    for row in range(len(x)):
        start = h = x[row, 0] @ W
        shown = 0
        for t in range(x.shape[1])[:: -1 if reverse else 1]:
            if lengths is None or t < lengths[row]:
                h = 0.5 * h + np.tanh(x[row, t] @ W + h @ R + start)
                y[row, t] = shown = 2 * h
            elif padded_output == "previous":
                y[row, t] = shown
        final.append(h)
    return y, np.array(final)


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("padded_output", [None, "zero", "previous"])
def test_a_cell_runs_at_open_batch_and_time(on, reverse, padded_output):
    options = {"reverse": reverse, "padded_output": padded_output or "zero"}
    model = leaky_model(padded=bool(padded_output), **options)
    assert model.open_axes == ("batch", "time")
    runner = make_runner(on, model, shapes=SHAPES, buckets=False)
    for batch, time in ((3, 6), (1, 1)):
        inputs = [sequence(batch, time), *([np.int32([time, 0, 2][:batch])] if padded_output else [])]
        assert_matches(runner(*inputs), leaky(*inputs, **options))


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("early_exit", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_loop_stops(on, early_exit, reverse):
    builder = Builder()
    x, start = builder.input("x", "float32", ["time"]), builder.input("start", "float32", [1])
    (total,), (sums, large) = scan(
        lambda states, entries: ([new := states[0] + entries[0]], [new, entries[0] > 1.5]),
        [start],
        [x],
        reverse=reverse,
        stop=lambda states: states[0].reshape() > 4.5,
    )
    model = builder.finish([("total", total), ("sums", sums), ("large", large)], source="test")
    runner = make_runner(on, model, shapes={"time": (1, 4, 9)}, early_exit=early_exit, buckets=False)
    order = slice(None, None, -1 if reverse else 1)
    for first, sums in ((0, [1, 3, 6, 0]), (5, [0, 0, 0, 0]), (-20, [-19, -17, -14, -10])):
        x, sums = np.float32([1, 2, 3, 4]), np.float32(sums)
        total = sums[sums != 0][-1:] if sums.any() else np.float32([first])
        expected = total, sums[order, None], ((x > 1.5) & (sums != 0))[order]
        assert_matches(runner(x[order].copy(), np.float32([first])), expected)


@pytest.mark.parametrize("on", RUNNERS)
def test_loops_nest_and_need_no_sequence(on):
    builder = Builder()
    x = builder.input("x", "float32", ["time", 2])
    ones = builder.constant(np.ones(2, "float32"))

    def outer(states, entries):
        (power,), _ = scan(lambda inner, _: ([inner[0] * entries[0] + states[0]], []), [ones], steps=2)
        return [power], [power]

    model = builder.finish([("y", scan(outer, [ones], [x]).outputs[0])], source="test")
    x, h, expected = np.float32([[1, 2], [0.5, -1], [2, 0]]), np.ones(2), []
    for entry in x:
        expected.append(h := (entry + h) * entry + h)
    assert_matches(make_runner(on, model, shapes={"time": (1, 3, 5)}, buckets=False)(x), np.array(expected))


def attending_model():
    builder = Builder()
    x = builder.input("x", "float32", ["batch", "time", 3])
    keys = x @ W

    def step(states, entries):
        weights = (keys @ states[0].unsqueeze(2)).softmax(1)
        return [entries[0] @ W + (weights.swap(1, 2) @ keys).squeeze(1)], []

    (h,), _ = scan(step, [compose.full(builder, (x.shape[0], 4), 0.0)], [x.swap(0, 1)])
    return builder.finish([("h", h)], source="test")


@pytest.mark.parametrize("on", RUNNERS[1:])
def test_a_short_run_multiplies_by_an_outer_tensor(on):
    runner = make_runner(on, attending_model(), shapes=SHAPES, buckets=False)
    for x in (sequence(2, 9), sequence(1, 2), sequence(3, 5)):
        assert_matches(runner(x), lt.reference(attending_model())(x))


def test_the_last_steps_of_a_plan_need_nothing_from_its_unrolled_steps():
    """TensorRT-RTX holds its schedule as text: an unrolled loop, which a short run skips, and a loop for the rest."""
    pytest.importorskip("tensorrt_rtx")
    plan = lt.build_engine(attending_model(), shapes=SHAPES, buckets=False, backend="tensorrt_rtx")._plan.content
    _, *parts = re.split(r"label (bb\d+)", plan.decode("latin1").partition("__global__")[0])
    blocks = dict(zip(parts[::2], parts[1::2]))
    unrolled, _ = (label for label, block in blocks.items() if re.search(rf"target=\{{[^}}]*\b{label}\b", block))

    def tensors(side, text):
        return set(re.findall(r'"([^"]*)"', " ".join(re.findall(rf" {side}(?:_args)?=\{{(.*?)\}}", text))))

    written, others = tensors("output", blocks.pop(unrolled)), "".join(blocks.values())
    assert not written & (tensors("input", others) - tensors("output", others))


def test_the_portable_file_holds_a_loop(tmp_path):
    leaky_model(padded=True, reverse=True).save(tmp_path / "loop.safetensors")
    inputs = sequence(2, 5), np.int32([5, 3])
    assert_matches(lt.reference(lt.read(tmp_path / "loop.safetensors"))(*inputs), leaky(*inputs, reverse=True))


def test_a_state_keeps_its_shape():
    x = Builder().input("x", "float32", ["time", 3])
    with pytest.raises(lt.Error, match="state 0 after a step"):
        scan(lambda states, entries: ([entries[0] @ W], []), [x.index(0, 0)], [x])
