"""Random cells, stacks, masks and shapes: the network against the reference."""

from functools import partial

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, compose
from tests.models import pick, random_cell, random_stacks, stack_model
from tests.support import RUNNERS, assert_matches, make_runner

simulate, build_engine, loop_runner = (
    partial(each, strategy="loop") for each in (lt.simulate, lt.build_engine, make_runner)
)


def check_random_model(on, seed):
    rng = np.random.default_rng(seed)
    model, inputs = random_stacks(rng)
    shapes = {"time": pick(rng, [1, 5, 11, (1, 4, 12)]), "batch": pick(rng, [1, 3, 40, (1, 2, 5)])}
    runner = loop_runner(on, model, shapes=shapes, buckets=False)
    for _ in range(3):
        xs = inputs(*(size if isinstance(size, int) else rng.integers(1, size[2] + 1) for size in shapes.values()))
        assert_matches(runner(*xs), lt.reference(model)(*xs))


@pytest.mark.parametrize("seed", range(150))
def test_random_models_simulated(seed):
    check_random_model("simulate", seed)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(40))
def test_random_models_on_the_gpu(seed):
    check_random_model("gpu", seed)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
@pytest.mark.parametrize("seed", range(6))
def test_random_models_build(seed, precision, tmp_path):
    model, _ = random_stacks(np.random.default_rng(seed))
    shapes = {"time": (1, 4, 12) if seed % 2 else 7, "batch": (1, 2, 5) if seed % 3 else 2}
    build_engine(model, shapes=shapes, precision=precision, buckets=False).save(tmp_path / "model.plan")
    assert (tmp_path / "model.plan").stat().st_size > 1000


@pytest.mark.parametrize(
    ("layers", "bidirectional", "loops"), [(1, True, 1), (4, False, 1), (2, True, 2)], ids=["pair", "stack", "both"]
)
def test_directions_and_stacked_layers_share_a_loop(layers, bidirectional, loops):
    network = simulate(stack_model(layers=layers, bidirectional=bidirectional))._simulated.net.definition
    kinds = [network.get_layer(index).type.name for index in range(network.num_layers)]
    assert kinds.count("TRIP_LIMIT") == loops


def test_a_state_that_feeds_nothing_but_the_next_step_builds(tmp_path):
    builder = Builder()
    x = builder.input("x", "float32", [6, 2, 3])
    _, h = compose.recurrent(random_cell(np.random.default_rng(0), "rnn", 3, 8), x)
    build_engine(builder.finish([("h", h)], source="test")).save(tmp_path / "model.plan")
    assert (tmp_path / "model.plan").stat().st_size > 1000


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
@pytest.mark.parametrize(("kind", "hidden"), [("lstm", 8), ("lstm", 72), ("gru", 72)])
def test_the_layouts_for_a_batch_of_one(kind, hidden, precision, tolerance, on):
    rng, builder = np.random.default_rng(0), Builder()
    y, mask = builder.input("x", "float32", [9, 1, 5]), builder.input("mask", "bool", [9, 1])
    for _ in range(2):
        cell = random_cell(rng, kind, y.shape[2], hidden)
        state = [builder.input("state", "float32", [1, size]) for size in cell.state_sizes]
        y, *state = compose.recurrent(cell, y, state, mask=mask, padded_output="previous")
    model = builder.finish([("y", each) for each in (y, *state)], source="test")
    xs = [
        rng.random(port.shape) < 0.7 if port.dtype == "bool" else rng.standard_normal(port.shape)
        for port in model.inputs
    ]
    assert_matches(loop_runner(on, model, precision=precision)(*xs), lt.reference(model)(*xs), tolerance)


@pytest.mark.parametrize(("batch", "hidden", "has_fp16"), [(1, 32, False), (2, 32, True), (1, 128, True)])
def test_only_a_tiny_loop_does_without_fp16(batch, hidden, has_fp16):
    runner = simulate(stack_model(hidden=hidden), shapes={"batch": batch, "time": 4}, precision="fp16")
    assert any(weights.dtype == np.float16 for weights in runner._simulated.net.weights) == has_fp16
