"""Random cells and small models, made straight in the schema."""

import numpy as np

from lstmtrt_direct.schema import Activation, Builder, Cell, GateNorm, compose
from lstmtrt_direct.schema.cell import GATES

GATE_ACTIVATIONS = [Activation(name="sigmoid")] * 2 + [Activation(name="hard_sigmoid", alpha=0.2, beta=0.5)]
ACTIVATIONS = [Activation(name=name) for name in ("tanh", "tanh", "tanh", "relu", "softsign", "sigmoid")]


def random_cell(
    rng, kind, input_size, hidden, *, reset_after=False, peepholes=False, projection=0, norm=False, **fields
):
    def draw(*shape):
        return rng.standard_normal(shape) / (np.sqrt(shape[0]) if len(shape) == 2 else 2)

    width = len(GATES[kind]) * hidden
    if norm:  # with a tiny epsilon, stacks of narrow normalised cells amplify float32 rounding a thousandfold
        fields["norm"] = GateNorm(
            gain=1 + draw(width) / 2, cell_gain=1 + draw(hidden) / 2, cell_offset=draw(hidden), epsilon=0.3
        )
    return Cell(
        kind=kind,
        input_kernel=draw(input_size, width),
        recurrent_kernel=draw(projection or hidden, width),
        bias=draw(width),
        reset_bias=draw(hidden) if reset_after else None,
        peepholes=draw(3, hidden) if peepholes else None,
        projection=draw(hidden, projection) if projection else None,
        **fields,
    )


def stack_model(kind="lstm", input_size=5, hidden=7, layers=1, bidirectional=False, seed=0, **cell_options):
    """(batch, time, input) -> (batch, time, output), with batch and time open."""
    rng = np.random.default_rng(seed)
    builder = Builder()
    y = builder.input("x", "float32", ["batch", "time", input_size]).swap(0, 1)
    for layer in range(layers):
        with builder.at(f"layer {layer}"):
            cells = [random_cell(rng, kind, y.shape[2], hidden, **cell_options) for _ in range(1 + bidirectional)]
            y = compose.concat([compose.recurrent(cell, y, reverse=bool(n))[0] for n, cell in enumerate(cells)], 2)
    return builder.finish([("y", y.swap(0, 1))], source="test")


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_form(rng):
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


def random_stacks(rng, widths=(6, 6, 8, 13)):
    """Up to three stacks of up to three layers over one input. Returns the model and a maker of its inputs."""
    builder = Builder()
    x = builder.input("x", "float32", ["time", "batch", int(rng.integers(1, 20))])
    lengths = builder.input("lengths", "int32", ["batch"])
    mask = builder.input("mask", "bool", ["time", "batch"])
    form, depth, outputs = random_form(rng), rng.integers(1, 4), []
    for _ in range(rng.integers(1, 4)):
        y, reverse = x, pick(rng, [True, False])
        padding = pick(rng, [{}, {"lengths": lengths}, {"mask": mask}])
        for _ in range(depth):
            if rng.random() < 0.15:
                form = random_form(rng)
            cell = random_cell(rng, input_size=y.shape[2], hidden=pick(rng, widths), **form)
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


def tagger():
    """Tokens and lengths in; scores and the best tags out."""
    rng, builder = np.random.default_rng(0), Builder()
    tokens, lengths = builder.input("tokens", "int64", ["batch", "time"]), builder.input("lengths", "int64", ["batch"])
    x = builder.constant(rng.standard_normal((11, 5))).take(tokens).swap(0, 1)
    y = compose.recurrent(random_cell(rng, "gru", 5, 7), x, lengths=lengths, reverse=True)[0]
    return builder.finish([("scores", y.swap(0, 1)), ("tags", y.argmax(2))], source="test", int_type="int64")


def classifier(hidden):
    """A bidirectional LSTM, and a dense layer on its last step."""
    rng, builder = np.random.default_rng(0), Builder()
    x = builder.input("x", "float32", ["batch", "time", 5]).swap(0, 1)
    ys = [compose.recurrent(random_cell(rng, "lstm", 5, hidden), x, reverse=each)[0] for each in (False, True)]
    last = compose.concat(ys, 2).swap(0, 1).index(1, -1)
    return builder.finish([("y", last @ (rng.standard_normal((2 * hidden, 3)) / hidden**0.5))], source="test")
