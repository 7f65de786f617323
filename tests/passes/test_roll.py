"""Each unrolled model must compute the same after rolling, with the expected nodes left."""

from collections import Counter

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.passes.roll import roll_steps
from lstmtrt_direct.schema import Builder, compose, ops
from lstmtrt_direct.schema.activation import RELU
from tests.models import random_cell
from tests.support import assert_matches

WIDTH = 4


class Unrolled:
    def __init__(self, steps=6):
        self.rng, self.steps, self.builder = np.random.default_rng(0), steps, Builder()
        self.x = self.builder.input("x", "float32", ["batch", steps, WIDTH])
        self.lengths = self.builder.input("lengths", "int32", ["batch"])
        self.h0 = self.builder.input("h0", "float32", ["batch", WIDTH])
        self.xs = [self.x.index(1, t) for t in range(steps)]
        self.matrix = self.rng.standard_normal((WIDTH, WIDTH))

    def cell(self, kind="lstm", input_size=WIDTH):
        return random_cell(self.rng, kind, input_size, WIDTH)

    def zeros(self, count=2):
        return [compose.full(self.builder, self.h0.shape, 0.0) for _ in range(count)]

    def run(self, xs, cell=None, state=None, keep=lambda t, new, old: new):
        cell = cell or self.cell(input_size=xs[0].shape[1])
        state, ys = state or self.zeros(len(cell.state_sizes)), []
        for t, x in enumerate(xs):
            state = [keep(t, new, old) for new, old in zip(compose.cell_step(cell, x, state), state)]
            ys.append(state[0])
        return ys, state

    def linear(self, y):
        return (y @ self.matrix.copy() + self.matrix[0]).activate(RELU)

    def where_real(self, t, new, old):
        return compose.where((self.lengths > t).unsqueeze(1), new, old)

    def as_static_rnn(self, t, new, old):
        some = compose.where(~(self.lengths > t).unsqueeze(1), old, new)
        some = compose.where(self.lengths.reduce("min", [0]) > t, new, some)
        return compose.where(~(self.lengths.reduce("max", [0]) > t), old, some)

    def inputs(self):
        lengths = np.array([self.steps - 1, 1, 3], "int32")
        return self.rng.standard_normal((3, self.steps, WIDTH)), lengths, self.rng.standard_normal((3, WIDTH))


def stacked_layers(u):
    ys, low = u.run(u.xs)
    ys, high = u.run(ys, u.cell("gru"), [u.h0])
    return compose.stack(ys, 1), *low, *high


def linear_on_each_side(u):
    return [compose.concat([u.linear(y).softmax() for y in u.run([u.linear(x) for x in u.xs])[0]], 0)]


def embedded_tokens(u):
    tokens = u.x.argmax(2)
    return u.run([u.builder.constant(u.matrix).take(tokens.index(1, t)) for t in range(u.steps)])[1]


def split_of_a_flat_sequence(u):
    batch = u.x.shape[0]
    flat = u.x.swap(0, 1).reshape(-1, WIDTH)
    return [compose.concat(u.run([flat.narrow(0, t * batch, batch) for t in range(u.steps)])[0], 1)]


def bidirectional(u):
    forward, backward = u.run(u.xs)[0], u.run(u.xs[::-1])[0][::-1]
    return [compose.stack(u.run([compose.concat(pair, 1) for pair in zip(forward, backward)])[0], 0)]


def one_input_repeated(u):
    return [compose.stack(u.run([u.h0] * u.steps)[0], 1)]


def irregular_inputs(u):
    return u.run([u.xs[0], u.h0, u.linear(u.xs[3]), u.xs[1]])[0]


def packed_state(u):
    cell, packed = u.cell(), compose.concat([u.h0, -u.h0], 1)
    for x in u.xs:
        packed = compose.concat(compose.cell_step(cell, x, [packed.narrow(1, at, WIDTH) for at in (0, WIDTH)]), 1)
    return [packed]


def packed_state_with_lengths(u):
    cell, packed = u.cell(), compose.concat([u.h0, -u.h0], 1) * 2
    for t, x in enumerate(u.xs):
        new = compose.cell_step(cell, x, [packed.narrow(1, at, WIDTH) for at in (WIDTH, 0)])
        packed = u.as_static_rnn(t, compose.concat(new[::-1], 1), packed)
    return [packed]


def static_rnn_with_lengths(u, with_states=True):
    cells, states, ys = [u.cell(), u.cell()], [u.zeros(), [u.h0, u.h0]], []
    for t, x in enumerate(u.xs):
        for layer, cell in enumerate(cells):
            new = compose.cell_step(cell, x, states[layer])
            x = new[0] + x if layer else new[0]
            states[layer] = [u.as_static_rnn(t, *pair) for pair in zip(new, states[layer])]
        ys.append(u.as_static_rnn(t, x, u.zeros()[0]))
    return compose.stack(ys, 1), *(states[0] + states[1] if with_states else [])


def static_rnn_outputs_alone(u):
    return static_rnn_with_lengths(u, with_states=False)


def masked_state_as_output(u):
    ys, state = u.run(u.xs, keep=u.where_real)
    return compose.stack(ys, 1), *state


def masked_backwards_from_a_given_state(u):
    ys, state = u.run(u.xs[::-1], None, [u.h0, u.h0], lambda t, *pair: u.where_real(u.steps - 1 - t, *pair))
    return compose.stack(ys[::-1], 1), *state


def masked_outputs_of_an_unmasked_run(u):
    return [compose.stack([u.where_real(t, y, 0.0) for t, y in enumerate(u.run(u.xs)[0])], 1)]


def c_read_half_way(u):
    cell = u.cell()
    state = u.run(u.xs[:3], cell)[1]
    return state[1], *u.run(u.xs[3:], cell, state)[1]


def two_futures(u):
    cell = u.cell("gru")
    state = u.run(u.xs[:2], cell)[1]
    return *u.run(u.xs[2:4], cell, state)[1], *u.run(u.xs[4:], cell, state)[1]


def feedback(u, cell=None, state=None):
    cell, state, ys = cell or u.cell(), state or u.zeros(), [u.h0]
    for _ in range(u.steps):
        state = compose.cell_step(cell, u.linear(state[0] + ys[-1]), state)
        ys.append(u.linear(state[0]))
    return [compose.stack(ys[1:], 1)]


def warm_up_then_feedback(u):
    cell = u.cell()
    return feedback(u, cell, u.run(u.xs, cell)[1])


def chains_that_feed_each_other(u):
    a, b = u.cell("gru"), u.cell("gru")
    first_a, first_b = compose.cell_step(a, u.xs[0], [u.h0]), compose.cell_step(b, u.xs[0], [u.h0])
    return *compose.cell_step(a, first_b[0], first_a), *compose.cell_step(b, first_a[0], first_b)


def other_weights_at_each_step(u):
    state = u.zeros()
    for x in u.xs:
        state = compose.cell_step(u.cell(), x, state)
    return state


def padded_rows_are_read(u):
    cell, state, ys = u.cell("gru"), [u.h0], []
    for t, x in enumerate(u.xs):
        (new,) = compose.cell_step(cell, x, state)
        state = [u.where_real(t, new, state[0])]
        ys.append(u.where_real(t, new - new.reduce("mean", [0], keep=True), 0.0))
    return [compose.stack(ys, 1)]


def mask_from_the_state(u):
    return u.run(u.xs, u.cell("gru"), [u.h0], lambda t, new, old: compose.where(old.narrow(1, 0, 1) > 0, new, old))[1]


def mask_per_unit(u):
    return u.run(u.xs, keep=lambda t, new, old: compose.where(u.xs[t] > 0, new, old))[1]


def finished(make, steps=6):
    unrolled = Unrolled(steps)
    unrolled.builder.note("changed", "a note")
    model = unrolled.builder.finish([("y", y) for y in make(unrolled)], source="test")
    return model, unrolled.inputs()


def census(model):
    return Counter(type(node.op) for node in model.graph.nodes)


ROLLS_WHOLE = {
    stacked_layers: 2,
    linear_on_each_side: 1,
    embedded_tokens: 1,
    split_of_a_flat_sequence: 1,
    bidirectional: 3,
    one_input_repeated: 1,
    packed_state: 1,
    packed_state_with_lengths: 1,
    static_rnn_with_lengths: 2,
    static_rnn_outputs_alone: 2,
    masked_state_as_output: 1,
    masked_backwards_from_a_given_state: 1,
    masked_outputs_of_an_unmasked_run: 1,
    c_read_half_way: 2,
}
ROLLS_IN_PART = {
    irregular_inputs: (1, 0),
    two_futures: (2, 0),
    warm_up_then_feedback: (1, 6),
    chains_that_feed_each_other: (1, 2),
}


@pytest.mark.parametrize("make", [*ROLLS_WHOLE, *ROLLS_IN_PART])
def test_rolling_keeps_the_function_and_the_interface(make):
    model, inputs = finished(make)
    rolled = roll_steps(model)
    counts = census(rolled)
    assert (counts[ops.Recurrent], counts[ops.CellStep]) == ROLLS_IN_PART.get(make, (ROLLS_WHOLE.get(make), 0))
    assert (repr(rolled), rolled.notes, rolled.source) == (repr(model), model.notes, model.source)
    assert_matches(lt.reference(rolled)(*inputs), lt.reference(model)(*inputs), 1e-12)


@pytest.mark.parametrize("make", ROLLS_WHOLE)
def test_nothing_is_left_per_step(make):
    assert census(roll_steps(finished(make, 7)[0])) == census(roll_steps(finished(make, 12)[0]))


@pytest.mark.parametrize(
    "make", [feedback, other_weights_at_each_step, padded_rows_are_read, mask_from_the_state, mask_per_unit]
)
def test_what_cannot_be_rolled_is_left_alone(make):
    model, _ = finished(make)
    assert roll_steps(model) is model


def test_layers_read_each_other_directly_and_backward_chains_run_in_reverse():
    low, high = [n for n in roll_steps(finished(stacked_layers)[0]).graph.nodes if isinstance(n.op, ops.Recurrent)]
    assert high.inputs[0] == low.outputs[0]
    nodes = roll_steps(finished(bidirectional)[0]).graph.nodes
    assert [node.op.reverse for node in nodes if isinstance(node.op, ops.Recurrent)] == [False, True, False]


def tangle(u, rng):
    """Two cells whose inputs, masks and readers change at random, often in ways that forbid rolling."""

    def mostly(choices):
        usual = choices[rng.integers(len(choices))]
        return lambda: usual if rng.random() < 0.85 else choices[rng.integers(len(choices))]

    cells = [u.cell(rng.choice(["lstm", "gru"])) for _ in range(2)]
    states = [mostly([u.zeros(), [u.h0, u.h0]])()[: len(cell.state_sizes)] for cell in cells]
    keeps = [mostly([lambda t, new, old: new, u.where_real, u.as_static_rnn]) for _ in cells]
    sources, shown = [mostly([0, 0, 0, 1, 4]), mostly([0, 2, 2, 3])], [mostly(range(2, 9)) for _ in cells]
    seen, outputs = [u.h0] * 9, [[], []]
    for t in range(u.steps):
        seen[:2] = u.xs[t], u.xs[-1 - t]
        for layer, cell in enumerate(cells):
            new, keep = compose.cell_step(cell, seen[sources[layer]()], states[layer]), keeps[layer]()
            states[layer] = [keep(t, *pair) for pair in zip(new, states[layer])]
            seen[2 + 2 * layer : 4 + 2 * layer] = new[0], states[layer][0]
            seen[6 + layer], seen[8] = keep(t, u.linear(new[0]), 0.0), states[layer][-1]
        for output, index in zip(outputs, shown):
            output.append(seen[index()])
    results = [*(compose.stack(output, 1) for output in outputs), *states[0], *states[1]]
    return [results[0], *(each for each in results[1:] if rng.random() < 0.6)]


@pytest.mark.parametrize("seed", range(60))
def test_random_tangles_keep_their_function(seed):
    model, inputs = finished(lambda u: tangle(u, np.random.default_rng(seed)))
    assert_matches(lt.reference(roll_steps(model))(*inputs), lt.reference(model)(*inputs), 1e-12)


def test_hundreds_of_steps():
    model, inputs = finished(static_rnn_with_lengths, 200)
    rolled = roll_steps(model)
    assert len(rolled.graph.nodes) < 60
    assert_matches(lt.reference(rolled)(*inputs), lt.reference(model)(*inputs), 1e-12)
