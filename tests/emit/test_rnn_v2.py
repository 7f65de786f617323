"""strategy="rnn_v2". Only the tests marked gpu touch the real layer, which needs TensorRT 8 and a GPU."""

import enum
from types import SimpleNamespace

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.check.simulator.kernels import LAYER_KINDS
from lstmtrt_direct.emit.graph import _emit_in_loop
from lstmtrt_direct.emit.rnn_v2 import layer as layer_module
from lstmtrt_direct.emit.rnn_v2.gates import gate_weights, operation
from lstmtrt_direct.schema import Activation, Builder, compose
from lstmtrt_direct.schema.activation import RELU
from lstmtrt_direct.system.backend import Backend, load_backend
from tests.emit.test_recurrent import pick
from tests.models import random_cell, stack_model
from tests.support import assert_matches, make_runner

FORMS = {
    "LSTM": {"kind": "lstm"},
    "GRU": {"kind": "gru", "reset_after": True},
    "TANH": {"kind": "rnn"},
    "RELU": {"kind": "rnn", "activation": RELU},
}
FIXED = {"batch": 3, "time": 6}
needs_the_layer = pytest.mark.skipif(not load_backend().has_rnn_v2, reason="this TensorRT has no add_rnn_v2")


def draw_model(rng):
    """One or two stacks, each one-way or bidirectional. Returns the model and a maker of its inputs."""
    builder = Builder()
    x = builder.input("x", "float32", ["time", "batch", 5])
    lengths = builder.input("lengths", "int32", ["batch"])
    form, outputs = pick(rng, list(FORMS.values())), []
    for _ in range(rng.integers(1, 3)):
        y, hidden = x, 4
        directions, padding = pick(rng, [[False], [True], [False, True]]), pick(rng, [None, lengths, lengths])
        for _ in range(rng.integers(1, 4)):
            hidden, sequences = pick(rng, [hidden, hidden, hidden, 7]), []
            for reverse in directions:
                cell = random_cell(rng, input_size=y.shape[2], hidden=hidden, **form)
                given = cell.state_sizes if rng.random() < 0.4 else ()
                state = [builder.input("state", "float32", ["batch", size]) for size in given]
                padded_output = pick(rng, ["zero", "previous"])
                results = compose.recurrent(
                    cell, y, state, reverse=reverse, lengths=padding, padded_output=padded_output
                )
                outputs += [each for each, chance in zip(results, (0.1, 0.5, 0.5)) if rng.random() < chance]
                sequences.append(results[0])
            y = compose.concat(sequences, 2)
        outputs.append(y)
    model = builder.finish([("y", each) for each in outputs], source="test")

    def inputs(time, batch):
        state = (rng.standard_normal((batch, port.shape[1])) for port in model.inputs[2:])
        return rng.standard_normal((time, batch, 5)), rng.integers(0, time + 1, batch), *state

    return model, inputs


def check_random_model(on, seed):
    rng = np.random.default_rng(seed)
    model, inputs = draw_model(rng)
    shapes = {"time": pick(rng, [1, 4, 9]), "batch": pick(rng, [1, 3, 6])}
    runner = make_runner(on, model, shapes=shapes, strategy="rnn_v2")
    for _ in range(4):
        xs = inputs(*shapes.values())
        assert_matches(runner(*xs), lt.reference(model)(*xs))


@pytest.mark.gpu
@needs_the_layer
@pytest.mark.parametrize("on", ["simulate", "gpu"])
@pytest.mark.parametrize("seed", range(16))
def test_random_models_through_the_real_layer(on, seed):
    check_random_model(on, seed)


@pytest.mark.gpu
@needs_the_layer
@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_bidirectional_stack_is_one_real_layer(name, precision):
    model = stack_model(layers=2, bidirectional=True, **FORMS[name])
    options = {"shapes": FIXED, "strategy": "rnn_v2", "precision": precision}
    network = lt.simulate(model, **options)._simulated.net.definition
    assert [network.get_layer(index).type.name for index in range(network.num_layers)].count("RNN_V2") == 1
    x = np.random.default_rng(0).standard_normal((3, 6, 5))
    assert_matches(lt.build_engine(model, **options)(x), lt.reference(model)(x), TOLERANCES[precision])


# The per-gate weights, read by the simulator's own statement of the layer's equations

RNNGateType = enum.Enum("RNNGateType", "INPUT OUTPUT FORGET UPDATE RESET CELL HIDDEN")
Setting = enum.Enum("Setting", "LSTM GRU TANH RELU LINEAR UNIDIRECTION BIDIRECTION")


def simulated_layer(cells, directions, time):
    table = {(index, each.gate, each.is_w): each for index, cell in enumerate(cells) for each in gate_weights(cell)}
    settings = SimpleNamespace(
        op=Setting[operation(cells[0])],
        input_mode=Setting.LINEAR,
        direction=Setting.BIDIRECTION if directions == 2 else Setting.UNIDIRECTION,
        num_layers=len(cells) // directions,
        hidden_size=cells[0].hidden_size,
        max_seq_length=time,
        get_weights_for_gate=lambda index, gate, is_w: table[index, gate.name, is_w].matrix.ravel(),
        get_bias_for_gate=lambda index, gate, is_w: table[index, gate.name, is_w].bias,
    )
    return LAYER_KINDS["RNN_V2"].make_kernel(settings)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("directions", [1, 2])
def test_gate_weights_give_the_reference(name, directions):
    rng, builder = np.random.default_rng(0), Builder()
    y = builder.input("x", "float32", [4, 6, 5]).swap(0, 1)
    lengths = builder.input("lengths", "int32", [4])
    count = 2 if name == "LSTM" else 1
    state = [builder.input("state", "float32", [4, 2 * directions, 7]) for _ in range(count)]
    cells, finals = [], []
    for _ in range(2):
        sequences = []
        for reverse in (False, True)[:directions]:
            initial = [each.index(1, len(cells)) for each in state]
            cells.append(random_cell(rng, input_size=y.shape[2], hidden=7, **FORMS[name]))
            sequence, *final = compose.recurrent(cells[-1], y, initial, reverse=reverse, lengths=lengths)
            sequences.append(sequence)
            finals.append(final)
        y = compose.concat(sequences, 2)
    outputs = [y.swap(0, 1), *(compose.stack(parts, 1) for parts in zip(*finals))]
    model = builder.finish([("y", each) for each in outputs], source="test")

    xs = [rng.standard_normal((4, 6, 5)), np.array([6, 1, 3, 5]), *rng.standard_normal((count, 4, 2 * directions, 7))]
    got = simulated_layer(cells, directions, 6)(*[*xs, None][:4])
    assert operation(cells[0]) == name
    assert_matches(got[: 1 + count], lt.reference(model)(*xs))


def test_the_simulated_layer_refuses_a_length_of_zero():
    run = simulated_layer([random_cell(np.random.default_rng(0), "lstm", 5, 7)], 1, 6)
    with pytest.raises(lt.Error, match=r"must lie in 1\.\.6"):
        run(np.zeros((2, 6, 5)), np.array([0, 6]), None, None)


# What is emitted around the layer, with loops standing in for the layer itself


@pytest.fixture
def layers_added(monkeypatch):
    """Each layer's (levels, directions). A length of zero spoils its row, as it may in the real layer."""
    added = []

    def add_layer(net, cells, directions, x, lengths, state):
        added.append((len(cells) // directions, directions))
        given, builder = [x, *([] if lengths is None else [lengths]), *state], Builder()
        y, *others = (builder.input("x", f"{each.kind}32", each.shape) for each in given)
        y, lengths, finals = y.swap(0, 1), None if lengths is None else others.pop(0), []
        for first in range(0, len(cells), directions):
            results = [
                compose.recurrent(
                    cells[slot], y, [each.index(1, slot) for each in others], reverse=slot > first, lengths=lengths
                )
                for slot in range(first, first + directions)
            ]
            y = compose.concat([each[0] for each in results], 2)
            finals += [each[1:] for each in results]
        outputs = [y.swap(0, 1), *(compose.stack(parts, 1) for parts in zip(*finals))]
        if lengths is not None:
            outputs = [compose.where(lengths.reshape(-1, 1, 1) > 0, each, 1e6) for each in outputs]
        return _emit_in_loop(net, builder.graph(outputs), given)

    monkeypatch.setattr(Backend, "has_rnn_v2", True)
    monkeypatch.setattr(layer_module, "add_layer", add_layer)
    return added


@pytest.mark.parametrize("seed", range(60))
def test_lengths_state_and_flips_around_the_layer(seed, layers_added):
    check_random_model("simulate", seed)
    assert layers_added


@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (3, False), (1, True), (3, True)])
def test_stacks_and_directions_share_a_layer(layers, bidirectional, layers_added):
    lt.simulate(stack_model(layers=layers, bidirectional=bidirectional), shapes=FIXED, strategy="rnn_v2")
    assert layers_added == [(layers, 1 + bidirectional)]


# Refusals


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ({"gate_activation": Activation(name="hard_sigmoid", alpha=0.2, beta=0.5)}, "gate activation hard_sigmoid"),
        ({"activation": RELU}, "the activation relu"),
        ({"kind": "rnn", "activation": Activation(name="softsign")}, "the activation softsign"),
        ({"kind": "gru"}, "reset_after=False"),
        ({"peepholes": True}, "peepholes"),
        ({"projection": 3, "projection_clip": 1.0}, "a projection, a projection clip"),
        ({"cell_clip": 1.0}, "a cell clip"),
        ({"norm": True}, "layer normalisation"),
    ],
)
def test_a_cell_that_the_layer_lacks_is_refused(form, reason):
    with pytest.raises(lt.Error, match=f'layer 0: add_rnn_v2 cannot express .*{reason}.*strategy="loop" can'):
        lt.simulate(stack_model(**form), shapes=FIXED, strategy="rnn_v2")


def test_a_mask_is_refused():
    builder = Builder()
    x, mask = builder.input("x", "float32", [6, 3, 5]), builder.input("mask", "bool", [6, 3])
    y, *_ = compose.recurrent(random_cell(np.random.default_rng(0), "lstm", 5, 7), x, mask=mask)
    with pytest.raises(lt.Error, match=r'a mask, which may have gaps.*strategy="loop" can'):
        lt.simulate(builder.finish([("y", y)], source="test"), strategy="rnn_v2")


@pytest.mark.parametrize("axis", FIXED)
def test_dynamic_shapes_are_refused(axis):
    with pytest.raises(lt.Error, match=rf'dynamic shapes \(fix {axis} with.*strategy="loop" can'):
        lt.build_engine(stack_model(), shapes={**FIXED, axis: (1, 2, 3)}, strategy="rnn_v2")


@pytest.mark.skipif(load_backend().has_rnn_v2, reason="this TensorRT has add_rnn_v2")
def test_a_tensorrt_without_the_layer_is_refused():
    with pytest.raises(lt.Error, match=r'^TensorRT\S* [\d.]+ has no add_rnn_v2.*strategy="loop" can'):
        lt.build_engine(stack_model(), shapes=FIXED, strategy="rnn_v2")
