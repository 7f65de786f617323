"""Loops whose state is cut into pieces, which takes wider cells than the other tests have."""

from functools import partial

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison import errors
from lstmtrt_direct.emit.recurrent import tuning
from lstmtrt_direct.schema import Builder, compose
from lstmtrt_direct.system.backend import load_backend
from tests.models import pick, random_cell, random_stacks, stack_model
from tests.support import RUNNERS, assert_matches, kernel_sources, make_runner

simulate, build_engine, loop_runner = (
    partial(each, strategy="loop") for each in (lt.simulate, lt.build_engine, make_runner)
)

# The fp32 one is tight enough to show a single product that is rounded to TF32.
TOLERANCES = {**errors.TOLERANCES, "fp32": 2e-5}


@pytest.fixture(autouse=True)
def _only_where_layouts_are_chosen():
    if not load_backend().picks_kernels_untimed:
        pytest.skip("this TensorRT gets the plain layout")


@pytest.mark.parametrize("seed", range(60))
def test_any_number_of_pieces_gives_the_same_result(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    precision, pieces = pick(rng, [("tf32", 2), ("tf32", 4), ("fp32", 1), ("fp32", 2), ("fp32", 4), ("fp32", 8)])
    monkeypatch.setattr(tuning, "_quickest_pieces", lambda *_: pieces)
    model, inputs = random_stacks(rng, widths=(32, 32, 29, 20))
    shapes = {"time": pick(rng, [1, 2, 7, (1, 4, 7)]), "batch": pick(rng, [3, (1, 2, 3)])}
    xs = inputs(*(np.max(size) for size in shapes.values()))
    assert_matches(simulate(model, shapes=shapes, precision=precision)(*xs), lt.reference(model)(*xs))


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("kind", "width", "layers", "bidirectional", "batch"),
    [
        ("LSTM", 256, 2, True, 3),
        ("LSTM", 256, 1, True, 1),
        ("LSTM", 512, 1, False, (1, 4, 40)),
        ("LSTM", 300, 1, False, 1),
        ("LSTM", 128, 3, False, 1),
        ("LSTM", 200, 3, False, 33),
        ("GRU", 256, 1, True, (1, 2, 5)),
        ("GRU", 256, 2, False, 2),
        ("GRU", 100, 2, False, 1),
        ("RNN", 264, 1, True, 5),
    ],
)
def test_wide_layers_against_pytorch(kind, width, layers, bidirectional, batch, precision, on):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(24, width, layers, bidirectional=bidirectional).requires_grad_(False)
    model = lt.read(module, (torch.randn(11, 2, 24),))
    runner = loop_runner(on, model, shapes={"time": 11, "batch": batch}, precision=precision)
    for rows in np.repeat(np.unique(batch), 3 if on == "gpu" else 1):  # the third call replays a graph
        x = 4 * torch.randn(11, rows, 24)
        y, state = module(x)
        expected = [each.numpy() for each in (y, *(state if kind == "LSTM" else [state]))]
        assert_matches(runner(x), expected, TOLERANCES[precision])


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("form", "backward", "has_state", "time"),
    [
        ({"kind": "lstm", "peepholes": True, "cell_clip": 0.6}, (False, True), False, 9),
        ({"kind": "lstm"}, (True, False), True, (1, 4, 9)),
        ({"kind": "lstm"}, (True, False), False, 2),
        ({"kind": "lstm"}, (True, True), False, 9),
        ({"kind": "gru", "reset_after": True}, (False, True), False, 9),
        ({"kind": "gru", "reset_after": True}, (False, True), True, 9),
    ],
)
def test_wide_pairs_with_masks(form, backward, has_state, time, precision, on):
    rng, builder, outputs = np.random.default_rng(0), Builder(), []
    x, mask = builder.input("x", "float32", ["time", 3, 5]), builder.input("mask", "bool", ["time", 3])
    for reverse, width, padded_output in zip(backward, (256, 250), ("zero", "previous")):
        cell = random_cell(rng, input_size=5, hidden=width, **form)
        state = [builder.input("state", "float32", [3, size]) for size in cell.state_sizes if has_state]
        outputs += compose.recurrent(cell, x, state, reverse=reverse, mask=mask, padded_output=padded_output)
    model, steps = builder.finish([("y", each) for each in outputs], source="test"), np.max(time)
    xs = [rng.standard_normal((steps, 3, 5)), rng.random((steps, 3)) < 0.6]
    xs += [rng.standard_normal(port.shape) for port in model.inputs[2:]]
    runner = loop_runner(on, model, shapes={"time": time}, precision=precision, buckets=False)
    assert_matches(runner(*xs), lt.reference(model)(*xs), TOLERANCES[precision])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (1, True), (3, False)])
def test_no_kernel_computes_the_cell_twice(layers, bidirectional, precision):
    """An LSTM's step takes five tanh."""
    model = stack_model(hidden=256, layers=layers, bidirectional=bidirectional)
    kernels = kernel_sources(build_engine(model, shapes={"batch": 16, "time": 20}, precision=precision))
    assert max(kernel.count(b"tanh_") for kernel in kernels) == 5


@pytest.mark.parametrize("on", ["build", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_loops_that_tensorrt_cannot_build_tuned_are_built_plain(on):
    rng, builder, outputs = np.random.default_rng(0), Builder(), []
    x, mask = builder.input("x", "float32", [9, 1, 6]), builder.input("mask", "bool", [9, 1])
    for width, kept, options in ((256, 1, {"reverse": True}), (250, 2, {"mask": mask})):
        cell = random_cell(rng, "lstm", 6, width, norm=True, projection=3)
        state = [builder.input("state", "float32", [1, size]) for size in cell.state_sizes]
        outputs += compose.recurrent(cell, x, state, **options)[kept:]
    outputs.append(compose.recurrent(random_cell(rng, "lstm", 6, 250), x)[1])
    model = builder.finish([("y", each) for each in outputs], source="test")
    engine = build_engine(model)
    assert len(engine._plan.content) > 1000
    if on == "gpu":
        xs = [rng.random(port.shape).astype(port.dtype) for port in model.inputs]
        assert_matches(engine(*xs), lt.reference(model)(*xs))
