"""Random cells, stacks, masks and shapes: the network against the reference."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Activation, Builder, compose
from tests.models import random_cell, stack_model
from tests.support import assert_matches, make_runner

GATE_ACTIVATIONS = [Activation(name="sigmoid")] * 2 + [Activation(name="hard_sigmoid", alpha=0.2, beta=0.5)]
ACTIVATIONS = [Activation(name=name) for name in ("tanh", "tanh", "tanh", "relu", "softsign", "sigmoid")]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_form(rng):
    form = {
        "kind": pick(rng, ["lstm", "lstm", "gru", "rnn"]),
        "gate_activation": pick(rng, GATE_ACTIVATIONS),
        "activation": pick(rng, ACTIVATIONS),
    }
    if form["kind"] == "gru":
        form["reset_after"] = pick(rng, [True, False])
    if form["kind"] == "lstm" and pick(rng, [True, False]):
        form |= pick(rng, [{}, {"peepholes": True}, {"norm": True}])
        form |= pick(rng, [{}, {"projection": 5}, {"projection": 3, "projection_clip": 0.4}])
        form |= pick(rng, [{}, {"cell_clip": 0.6}])
    return form


def draw_model(rng):
    """Up to three stacks of up to three layers over one input. Returns the model and a maker of its inputs."""
    builder = Builder()
    x = builder.input("x", "float32", ["time", "batch", int(rng.integers(1, 20))])
    lengths = builder.input("lengths", "int32", ["batch"])
    mask = builder.input("mask", "bool", ["time", "batch"])
    form, depth, outputs = draw_form(rng), rng.integers(1, 4), []
    for _ in range(rng.integers(1, 4)):
        y, reverse = x, pick(rng, [True, False])
        padding = pick(rng, [{}, {"lengths": lengths}, {"mask": mask}])
        for _ in range(depth):
            if rng.random() < 0.15:
                form = draw_form(rng)
            cell = random_cell(rng, input_size=y.shape[2], hidden=pick(rng, [6, 6, 8, 13]), **form)
            state = [builder.input("state", "float32", ["batch", n]) for n in cell.state_sizes]
            results = compose.recurrent(
                cell,
                y,
                state if rng.random() < 0.4 else (),
                reverse=reverse,
                padded_output=pick(rng, ["zero", "previous"]),
                **padding,
            )
            y = results[0]
            outputs += [each for each in results if rng.random() < 0.3]
        outputs.append(pick(rng, results))
    model = builder.finish([("y", each) for each in outputs], source="test")

    def inputs(time, batch):
        return (
            rng.standard_normal((time, batch, x.shape[2])),
            rng.integers(0, time + 1, batch),
            rng.random((time, batch)) < 0.6,
            *(rng.standard_normal((batch, port.shape[1])) for port in model.inputs[3:]),
        )

    return model, inputs


def check_random_model(on, seed):
    rng = np.random.default_rng(seed)
    model, inputs = draw_model(rng)
    shapes = {"time": pick(rng, [1, 5, 11, (1, 4, 12)]), "batch": pick(rng, [1, 3, 40, (1, 2, 5)])}
    runner = make_runner(on, model, shapes=shapes, buckets=False)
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
    model, _ = draw_model(np.random.default_rng(seed))
    shapes = {"time": (1, 4, 12) if seed % 2 else 7, "batch": (1, 2, 5) if seed % 3 else 2}
    lt.build_engine(model, shapes=shapes, precision=precision, buckets=False).save(tmp_path / "model.plan")
    assert (tmp_path / "model.plan").stat().st_size > 1000


@pytest.mark.parametrize(
    ("layers", "bidirectional", "loops"), [(1, True, 1), (4, False, 1), (2, True, 2)], ids=["pair", "stack", "both"]
)
def test_directions_and_stacked_layers_share_a_loop(layers, bidirectional, loops):
    network = lt.simulate(stack_model(layers=layers, bidirectional=bidirectional))._net.definition
    kinds = [network.get_layer(index).type.name for index in range(network.num_layers)]
    assert kinds.count("TRIP_LIMIT") == loops
