from dataclasses import replace

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.trial import Trial
from lstmtrt_direct.check.diagnosis import rounding, search
from lstmtrt_direct.schema import Builder, Conventions, compose
from tests.check.ports import Port, fp16, tf32
from tests.models import random_cell

# Small with every state shown; a stack with one output; square kernels in a wider single layer.
SIZES = {
    "small": {"sizes": (3, 9, 5, 7)},
    "stack": {"sizes": (2, 7, 4, 6), "layers": 2, "states_out": False},
    "wide": {"sizes": (4, 12, 32, 32)},
}
TF1 = {"order": "igfo", "forget_bias": 1.0}
GRU = {"kind": "gru", "order": "rzn"}


def misread(kernel):
    return kernel.T.reshape(kernel.shape)


def cudnn(w, u):
    return [np.hstack([block.reshape(block.shape[::-1]).T for block in np.hsplit(kernel, 4)]) for kernel in (w, u)]


def float64_bytes(x):
    return np.frombuffer(x.astype(np.float64).tobytes(), np.float32, x.size).reshape(x.shape)


def fortran_bytes(x):
    return np.frombuffer(x.tobytes(order="F"), np.float32).reshape(x.shape)


# name: (the model, the port's mistake, the kinds named, words of the finding)
PLANTED = {
    "forget bias missing": (TF1, {"forget_bias": 0}, "forget_bias", "missing"),
    "forget bias doubled": (TF1, {"forget_bias": 2}, "forget_bias", "doubled"),
    "forget bias of another value": (TF1, {"forget_bias": 3.7}, "forget_bias", "about 3.7"),
    "forget bias where there is none": ({}, {"forget_bias": 1}, "forget_bias", "about 1 "),
    "TF1 gates read as PyTorch's": (TF1, {"order": "ifgo"}, "gate_order", "i g f o were taken for i f g o"),
    "a rare gate order": ({}, {"order": "goif"}, "gate_order", "taken for g o i f"),
    "GRU gate order": (GRU, {"order": "zrn"}, "gate_order", "r z n were taken for z r n"),
    "GRU candidate first": (GRU, {"order": "nzr"}, "gate_order", "taken for n z r"),
    "transposed kernels": (TF1, {"load": lambda w, u: (misread(w), misread(u))}, "transposed_kernel", "Both"),
    "transposed recurrent kernel": (GRU, {"load": lambda w, u: (w, misread(u))}, "transposed_kernel", "recurrent"),
    "second bias dropped": ({}, {"second_bias": 0}, "second_bias", "dropped"),
    "GRU second bias dropped": (GRU, {"second_bias": 0}, "second_bias", "dropped"),
    "hard_sigmoid for sigmoid": ({}, {"slope": 0.2}, "gate_activation", "use hard_sigmoid with slope 0.2"),
    "sigmoid for hard_sigmoid": ({"slope": 0.2}, {"slope": None}, "gate_activation", "use sigmoid"),
    "the other slope": ({"slope": 0.2, **GRU}, {"slope": 1 / 6}, "gate_activation", "slope 1/6, where"),
    "CuDNN layout": ({}, {"load": cudnn}, "cudnn_layout", "CuDNN"),
    "reset before": (GRU, {"reset_after": False}, "gru_reset", "acts before"),
    "reset after": ({**GRU, "reset_after": False}, {"reset_after": True}, "gru_reset", "acts after"),
    "weights of the directions swapped": ({}, {"swap_weights": True}, "directions_swapped", "weights"),
    "outputs of the directions swapped": ({}, {"swap_outputs": True}, "directions_swapped", "comes first"),
    "left reversed": ({}, {"leave_reversed": True}, "left_reversed", "reversed"),
    "h and c swapped": ({"states_out": True}, {"swap_states": True}, "states_swapped", "h and c"),
    "batch and time swapped": ({}, {"along_batch": True}, "batch_time_swapped", "along the batch"),
    "lengths ignored": ({"lengths": True}, {"ignore_lengths": True}, "padding_ignored", "lengths"),
    "state not reset": ({}, {"stale": True}, "state_not_reset", "not reset"),
    "float64 input": ({}, {"feed": float64_bytes}, "input_type", "float64"),
    "non-contiguous input": ({}, {"feed": fortran_bytes}, "non_contiguous_input", "not contiguous"),
    "TF32": ({}, {"operand": tf32}, "tf32_rounding", "TF32"),
    "fp16": (GRU, {"operand": fp16, "result": fp16}, "fp16_rounding", "fp16"),
    "gate order and forget bias": (TF1, {"order": "ifgo", "forget_bias": 0}, "forget_bias gate_order", "missing"),
    "slope and direction": ({}, {"slope": 0.2, "leave_reversed": True}, "gate_activation left_reversed", "0.2"),
    "CuDNN layout and bias": ({}, {"load": cudnn, "second_bias": 0}, "cudnn_layout second_bias", "dropped"),
    "gate order and reset": (GRU, {"order": "zrn", "reset_after": False}, "gate_order gru_reset", "before"),
    "lengths and forget bias": (
        {**TF1, "lengths": True},
        {"ignore_lengths": True, "forget_bias": 2.5},
        "forget_bias padding_ignored",
        "about 2.5",
    ),
    "forget bias in fp16": (
        TF1,
        {"forget_bias": 0, "operand": fp16, "result": fp16},
        "forget_bias fp16_rounding",
        "missing",
    ),
    "slope in TF32": ({}, {"slope": 0.2, "operand": tf32}, "gate_activation tf32_rounding", "0.2"),
}


def causes(port, expected):
    trial = Trial(port.model(), [x[None] for x in port.inputs])
    return search.diagnose(trial, [y[None] for y in expected])[0]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_mistake_is_named(name, size):
    model, mistake, kinds, words = PLANTED[name]
    port = Port(**{**SIZES[size], **model})
    found = causes(port, port.outputs(**mistake))
    assert sorted(cause.kind for cause in found) == kinds.split()
    assert words in " ".join(cause.finding for cause in found)
    assert not any(cause.layers for cause in found)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("model", [{}, TF1, {**GRU, "lengths": True}, {**GRU, "reset_after": False, "slope": 0.2}])
def test_a_correct_port_has_no_cause(model, size):
    port = Port(**SIZES[size], **model)
    report = lt.verify(port.model(), port.inputs, port.outputs())
    assert report.ok
    assert report.to_dict()["causes"] == []


@pytest.mark.parametrize(
    ("size", "model", "spoil"),
    [
        ("small", TF1, lambda y, noise: noise),
        ("stack", GRU, lambda y, noise: noise),
        ("wide", {"directions": 1}, lambda y, noise: y + 2e-4 * noise),  # as large as rounding
        ("small", GRU, lambda y, noise: y + 1e-2 * noise),
        ("small", {"directions": 1}, lambda y, noise: 0 * y),
        ("small", {"directions": 1}, lambda y, noise: y * np.nan),
        ("small", {"directions": 1}, lambda y, noise: 1.001 * y),
    ],
)
def test_noise_has_no_cause(size, model, spoil):
    port, rng = Port(**SIZES[size], **model), np.random.default_rng(0)
    expected = [spoil(y, rng.standard_normal(y.shape)).astype(np.float32) for y in port.outputs()]
    report = lt.verify(port.model(), port.inputs, expected)
    assert not report.ok
    assert report.to_dict()["causes"] == []
    assert "No known mistake reproduces" in str(report)


@pytest.mark.parametrize("mistake", [{"second_bias": 0.6}, {"slope": 0.23}, {"load": lambda w, u: (w, 0.97 * u)}])
def test_an_unlisted_mistake_has_no_cause(mistake):
    port = Port(directions=1, **TF1)
    assert causes(port, port.outputs(**mistake)) == []


def test_a_cause_must_hold_for_every_row():
    port = Port(sizes=(4, 12, 8, 32), directions=1, states_out=False)
    (y,) = port.outputs(second_bias=0)
    y[1:] = port.outputs(second_bias=0.9)[0][1:]
    assert causes(port, [y]) == []


def test_directions_of_different_kinds_are_searched_too():
    builder, rng = Builder(), np.random.default_rng(0)
    x = builder.input("x", "float32", [4, 2, 3])
    forward = compose.recurrent(random_cell(rng, "lstm", 3, 5), x)
    backward = compose.recurrent(random_cell(rng, "gru", 3, 5), x, reverse=True)
    model = builder.finish([("y", value) for value in (*forward, *backward)], source="a test")
    inputs = rng.standard_normal((4, 2, 3))
    y, h, c, *rest = lt.reference(model)(inputs)
    assert [cause["kind"] for cause in lt.verify(model, inputs, (y, c, h, *rest)).to_dict()["causes"]] == [
        "states_swapped"
    ]


def test_a_few_large_errors_that_point_alike_are_no_proof_of_rounding():
    rounding_error = np.full(100, 1e-7)
    rounding_error[:3] = 1e-3, -2e-3, 1e-3
    assert not rounding.is_like(2 * rounding_error, rounding_error, in_fp16=False)


def test_one_value_is_too_little_to_estimate_from():
    port = Port(sizes=(1, 1, 3, 1), directions=1, states_out=False)
    assert causes(port, port.outputs(second_bias=0.3)) == []


@pytest.mark.parametrize(("mistake", "kind"), [({"forget_bias": 0}, "forget_bias"), ({"order": "ifgo"}, "gate_order")])
@pytest.mark.parametrize(("where", "layer", "direction"), [((0, 1), "rnn_0", "backward"), ((1, 0), "rnn_1", "forward")])
def test_a_mistake_in_one_direction_is_placed(mistake, kind, where, layer, direction):
    port = Port(layers=2, **TF1)
    found = lt.verify(port.model(), port.inputs, port.outputs(only_in=where, **mistake)).to_dict()
    assert [(cause["kind"], cause["layers"]) for cause in found["causes"]] == [(kind, [f"{layer} ({direction})"])]
    assert found["comparisons"][0]["first_difference"]["layers"] == [{"layer": layer, "direction": direction}]


def test_a_wrongly_stated_forget_bias_gets_the_value_to_state():
    source = Port(layers=2, directions=1, order="igfo", forget_bias=2.5)
    report = lt.verify(replace(source, forget_bias=1.0).model(), source.inputs, source.outputs())
    assert [cause["value"] for cause in report.to_dict()["causes"]] == [2.5]
    assert "--set forget_bias=2.5" in str(report)


def test_several_unrecorded_facts_are_estimated_together():
    def model(forget_bias, **clips):
        cell = random_cell(np.random.default_rng(0), "lstm", 5, 7, projection=4, **clips)
        conventions = Conventions(framework="TensorFlow 1", forget_bias=forget_bias)
        bias = cell.bias + np.repeat(np.float32([0, forget_bias, 0, 0]), 7)
        builder = Builder()
        x = builder.input("x", "float32", ["time", "batch", 5])
        y = compose.recurrent(cell.model_copy(update={"bias": bias, "conventions": conventions}), x)[0]
        return builder.finish([("y", y)], source="a test")

    x = np.random.default_rng(0).standard_normal((12, 3, 5))
    report = lt.verify(model(1.0), x, lt.reference(model(2.5, cell_clip=0.8, projection_clip=0.35))(x))
    found = {cause["kind"]: cause["value"] for cause in report.to_dict()["causes"]}
    assert found == {"forget_bias": 2.5, "cell_clip": 0.8, "proj_clip": 0.35}


def test_rounding_passes_at_the_precision_that_was_asked_for():
    port = Port()
    rounded = port.outputs(operand=fp16, result=fp16)
    assert not lt.verify(port.model(), port.inputs, rounded).ok
    assert lt.verify(port.model(), port.inputs, rounded, precision="fp16").ok


def test_a_search_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr(search, "SECONDS", -1)
    port = Port()
    assert "time ran out" in str(lt.verify(port.model(), port.inputs, port.outputs(slope=0.2)))
