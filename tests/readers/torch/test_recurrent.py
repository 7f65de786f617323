"""Recurrent layers and cells, through every front end."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import FRONT_ENDS, Function, check, floats, ops_of, randomized, read, torch
from tests.support import RUNNERS, assert_matches

nn = torch.nn

LAYERS = {
    "lstm": lambda **options: nn.LSTM(5, 7, **options),
    "projected": lambda **options: nn.LSTM(5, 7, proj_size=3, **options),
    "gru": lambda **options: nn.GRU(5, 7, **options),
    "tanh": lambda **options: nn.RNN(5, 7, **options),
    "relu": lambda **options: nn.RNN(5, 7, nonlinearity="relu", **options),
}
OPTIONS = {
    "plain": {},
    "deep": {"num_layers": 3, "bidirectional": True, "batch_first": True, "dropout": 0.5},
    "no bias": {"num_layers": 2, "bidirectional": True, "bias": False},
}


def arguments(layer, time, *batch, state=False):
    x = floats(*batch, time, 5) if layer.batch_first else floats(time, *batch, 5)
    rows = layer.num_layers * (1 + layer.bidirectional)
    h, c = floats(rows, *batch, layer.proj_size or 7), -floats(rows, *batch, 7)
    return (x, (h, c) if isinstance(layer, nn.LSTM) else h) if state else (x,)


@pytest.mark.parametrize("front_end", ["live", "script", "trace"])
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", LAYERS)
def test_layers(kind, options, front_end):
    layer = randomized(LAYERS[kind](**OPTIONS[options]))
    module = layer if front_end != "script" else (WithPair if isinstance(layer, nn.LSTM) else WithState)(layer)
    check(module, arguments(layer, 4, 3, state=True), arguments(layer, 6, 1, state=True), front_end=front_end)


class WithState(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, h):
        return self.layer(x, h)


class WithPair(WithState):
    def forward(self, x, state: tuple[torch.Tensor, torch.Tensor]):
        return self.layer(x, state)


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("kind", LAYERS)
def test_zero_state_follows_the_batch(kind, on):
    layer = randomized(LAYERS[kind](**OPTIONS["deep"]))
    model = check(layer, arguments(layer, 4, 1), arguments(layer, 6, 3), on=on)
    assert model.open_axes == ("batch", "time")
    assert all(len(node.inputs) == 1 for node in model.graph.nodes if type(node.op).__name__ == "Recurrent")


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("kind", ["projected", "gru"])
def test_unbatched(kind, front_end):
    layer = randomized(LAYERS[kind](**OPTIONS["deep"]))
    check(layer, arguments(layer, 4, state=True), front_end=front_end)


def test_a_layer_needs_no_examples():
    layer = randomized(nn.GRU(5, 7, batch_first=True))
    x = floats(4, 9, 5)
    assert_matches(lt.reference(lt.read(layer))(x.numpy()), [y.detach().numpy() for y in layer(x)])


class Stepped(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(5, 7), nn.GRUCell(7, 4, bias=False)
        self.rnn = nn.RNNCell(4, 3, nonlinearity="relu")

    def forward(self, x):
        h, c, g = x.new_zeros(x.size(0), 7), x.new_zeros(x.size(0), 7), torch.zeros(x.size(0), 4)
        out = torch.zeros(x.size(0), x.size(1), 3)
        for t in range(x.size(1)):
            h, c = self.lstm(x[:, t], (h, c))
            g = self.gru(h, g)
            out[:, t] = self.rnn(g)
        return out, c


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_a_loop_over_cells_is_rolled(front_end):
    model = check(randomized(Stepped()), (floats(3, 6, 5),), (floats(2, 6, 5),), front_end=front_end)
    assert model.open_axes == (("batch", "time") if front_end in ("live", "script") else ("batch",))
    # The tracer takes cells apart into their products and activations.
    assert [op.cell.kind for op in ops_of(model, "Recurrent")] == ([] if front_end == "trace" else ["lstm", "gru"])


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_one_step(cell, front_end):
    for batch in ([3], []):
        h = floats(*batch, 7)
        check(randomized(cell(5, 7)), (floats(*batch, 5), (h, -h) if cell is nn.LSTMCell else h), front_end=front_end)


@pytest.mark.parametrize("front_end", ["live", "trace"])
@pytest.mark.parametrize(("axis", "backward"), [(1, True), (-2, True), (0, False), (2, False)])
def test_only_a_flip_in_time_becomes_a_backward_layer(axis, backward, front_end):
    def flipped(layer, x):
        y, state = layer(x.flip(axis))
        return y.flip(axis), state

    module = randomized(Function(flipped, nn.LSTM(5, 7, 2, batch_first=True)))
    model = check(module, (floats(3, 4, 5),), (floats(2, 6, 5),), front_end=front_end)
    assert [op.reverse for op in ops_of(model, "Recurrent")] == [backward] * 2
    assert len([op for op in ops_of(model, "Slice") if op.step < 0]) == (0 if backward else 2)


def test_a_flip_on_one_side_of_a_bidirectional_layer():
    module = Function(lambda layer, x, h: layer(x.flip(1).permute(1, 0, 2), h), nn.GRU(5, 7, 2, bidirectional=True))
    check(randomized(module), (floats(3, 4, 5), floats(4, 3, 7)))


def test_cells_remember_their_conventions():
    layer = randomized(nn.GRU(5, 7))
    conventions = ops_of(read(layer, (floats(4, 3, 5),)), "Recurrent")[0].cell.conventions
    r, z, n = layer.bias_hh_l0.detach().chunk(3)
    assert (conventions.framework, conventions.gate_order) == ("PyTorch", "rzn")
    np.testing.assert_array_equal(conventions.second_bias, torch.cat([z, r, n]))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "lookup",
    [
        lambda x: x.index_select(1, torch.arange(x.size(1) - 1, -1, -1)),
        lambda x: nn.functional.pad(x[:, :, :3], (1, 1), "reflect"),
    ],
    ids=["reversed by index", "reflected"],
)
def test_a_lookup_before_a_batch_first_layer_builds(lookup, precision):
    class Looking(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(5, 7, batch_first=True)

        def forward(self, x):
            return self.gru(lookup(x))[0]

    module, x = Looking().requires_grad_(False), floats(3, 7, 5)
    lt.build_engine(module, (x,), precision=precision)
    assert_matches(lt.simulate(module, (x,))(x), module(x).numpy())
