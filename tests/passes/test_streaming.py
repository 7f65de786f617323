"""Chunks against the whole sequence."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.passes.streaming import with_state
from lstmtrt_direct.schema import Builder, arrays, compose, dims, ops
from tests.models import random_cell, stack_model
from tests.support import RUNNERS, as_tuple, assert_matches, make_runner

BATCH, STEPS = 3, 12
RANGES = {"batch": (1, 3, 4), "time": (1, 4, 12)}


class Parts:
    """A model under construction, whose tensors are (batch, time, features)."""

    def __init__(self, time):
        self.builder, self.rng = Builder(), np.random.default_rng(0)
        self.x = self.builder.input("x", "float32", ["batch", time, 5])
        self.batch, self.time, _ = self.x.shape

    def lengths(self):
        return self.builder.input("lengths", "int64", ["batch"])

    def mask(self):
        return self.builder.input("mask", "bool", ["batch", self.time]).swap(0, 1)

    def side(self, width=6):
        return self.builder.input("side", "float32", ["batch", width])

    def learned(self):
        return [self.builder.constant(each).broadcast(self.batch, 6) for each in self.rng.standard_normal((2, 6))]

    def layer(self, x, state=(), kind="lstm", **options):
        y, *final = compose.recurrent(random_cell(self.rng, kind, x.shape[2], 6), x.swap(0, 1), state, **options)
        return y.swap(0, 1), *final

    def y(self, **options):
        return self.layer(self.x, **options)[0]

    def convolved(self, x, pads, dilation=1, stride=1):
        kernel, bias = self.rng.standard_normal((4, x.shape[2], 3)) / 3, self.rng.standard_normal(4)
        op = ops.Convolve(kernel=kernel, bias=bias, strides=(stride,), dilations=(dilation,), pads=(pads,))
        return x.swap(1, 2).apply(op).swap(1, 2)

    def dense(self, x):
        return x @ self.rng.standard_normal((x.shape[-1], 2))


def model_of(make, time):
    parts = Parts(time)
    return parts.builder.finish([("y", each) for each in as_tuple(make(parts))], source="test")


def masked_stack(p, state=lambda: ()):
    padding = {"mask": p.mask(), "padded_output": "previous"}
    below = p.layer(p.x, state(), **padding)[0]
    return below, *p.layer(below, state(), **padding)


def last_of_masked(p):
    return p.dense(p.y(mask=p.mask(), padded_output="previous").index(1, -1))


def decoded(p):
    _, h, c = p.layer(p.x)
    return p.layer(h.unsqueeze(1).broadcast(p.batch, 7, 6), [h, c], reverse=True)[1]


STREAMABLE = {
    "lstm": lambda p: p.layer(p.x),
    "gru_on_rnn": lambda p: p.layer(p.y(kind="rnn"), kind="gru"),
    "last_step": lambda p: p.dense(p.y().index(1, -1)).softmax(),
    "merged_with_the_batch": lambda p: p.dense(p.y().reshape(-1, 6)).softmax().reshape(p.batch, p.time, 2),
    "learned_initial_state": lambda p: p.layer(p.x, p.learned()),
    "initial_state_as_input": lambda p: p.layer(p.x, [p.side(), 2 * p.side()]),
    "side_input": lambda p: p.layer(compose.concat([p.x, p.side(2).unsqueeze(1).broadcast(p.batch, p.time, 2)], 2)),
    "joined_after_the_layer": lambda p: p.y() * p.mask().swap(0, 1).unsqueeze(2),
    "lengths": lambda p: p.layer(p.x, lengths=p.lengths()),
    "lengths_previous": lambda p: p.layer(p.x, p.learned(), lengths=p.lengths(), padded_output="previous"),
    "mask": lambda p: p.layer(p.x, mask=p.mask()),
    "mask_previous": masked_stack,
    "mask_previous_learned": lambda p: masked_stack(p, p.learned),
    "mask_previous_last_step": last_of_masked,
    "causal_convolutions": lambda p: p.convolved(p.layer(p.convolved(p.x, (2, 0)))[0], (6, 0), dilation=3),
    "padded_then_convolved": lambda p: p.layer(p.convolved(compose.pad(p.x, 1, 2, 0), (0, 0))),
    "convolved_then_cut": lambda p: p.layer(p.convolved(p.x, (2, 2)).narrow(1, 0, p.time)),
    "differences": lambda p: p.layer(p.x - compose.pad(p.x, 1, 1, 0).narrow(1, 0, p.time)),
    "repeated_first_step": lambda p: p.layer(p.convolved(compose.pad(p.x, 1, 2, 0, "edge"), (0, 0))),
    "running_sum": lambda p: p.y().apply(ops.CumSum(axis=1)),
    "without_a_recurrent_layer": lambda p: p.convolved(p.convolved(p.x, (2, 0)), (4, 0), dilation=2),
    "decoder_of_the_final_state": decoded,
}


def draw_inputs(model, seed=0):
    rng = np.random.default_rng(seed)
    mask = rng.random((BATCH, STEPS)) < 0.5
    mask[0, :5] = mask[1, 3:9] = False
    drawn = {"x": rng.standard_normal((BATCH, STEPS, 5)), "lengths": np.array([STEPS, 0, 5]), "mask": mask}
    return {
        port.name: drawn.get(
            port.name, rng.standard_normal((BATCH, port.shape[-1] if port.name.startswith("side") else 1))
        )
        for port in model.inputs
    }


def cut(inputs, start, stop):
    parts = {name: x[:, start:stop] if name in ("x", "mask") else x for name, x in inputs.items()}
    if "lengths" in parts:
        parts["lengths"] = (parts["lengths"] - start).clip(0, stop - start)
    return parts.values()


def check_chunks(runner, model, stops, seed=0):
    """After every chunk, the source's outputs for the sequence so far."""
    inputs, source = draw_inputs(model, seed), lt.reference(model)
    over_time = [dims.symbol("time") in port.shape for port in model.output_ports()]
    for start, stop in zip([0, *stops], stops):
        so_far = as_tuple(source(*cut(inputs, 0, stop)))
        expected = [y[:, start:] if has_time else y for y, has_time in zip(so_far, over_time)]
        assert_matches(runner(*cut(inputs, start, stop)), expected)


def streaming_runner(on, model, **options):
    return lt.reference(with_state(model)) if on == "reference" else make_runner(on, model, streaming=True, **options)


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", STREAMABLE)
def test_chunks_of_any_length(on, name):
    model = model_of(STREAMABLE[name], "time")
    runner = streaming_runner(on, model, shapes=RANGES, buckets=False)
    check_chunks(runner, model, [1, 4, 5, 7, 12])
    runner.reset()
    check_chunks(runner, model, [6, 12], seed=1)


@pytest.mark.parametrize("name", STREAMABLE)
def test_a_source_whose_time_is_fixed(name):
    runner = lt.simulate(model_of(STREAMABLE[name], 3), shapes={"batch": BATCH}, streaming=True)
    check_chunks(runner, model_of(STREAMABLE[name], "time"), [3, 6, 9, 12])


@pytest.mark.parametrize("name", ["lstm", "last_step", "merged_with_the_batch", "lengths", "mask_previous_learned"])
def test_a_source_of_single_steps(name):
    runner = lt.reference(with_state(model_of(STREAMABLE[name], 1)))
    check_chunks(runner, model_of(STREAMABLE[name], "time"), range(1, 13))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["mask_previous_learned", "causal_convolutions", "last_step"])
@pytest.mark.parametrize(("time", "stops"), [(2, [2, 4, 6, 8]), ((1, 4, 8), [1, 4, 5, 12])], ids=["graph", "buckets"])
def test_chunks_in_cuda_graphs(name, time, stops):
    model = model_of(STREAMABLE[name], "time")
    check_chunks(lt.build_engine(model, shapes={"batch": BATCH, "time": time}, streaming=True), model, stops)


@pytest.mark.parametrize("on", RUNNERS)
def test_streams_take_turns_without_mixing(on):
    model = stack_model(layers=2)
    runner = streaming_runner(on, model, shapes=RANGES, buckets=False)
    xs = [np.random.default_rng(batch).standard_normal((batch, STEPS, 5)) for batch in (2, 2, 3)]
    first = runner(xs[0][:, :4])
    streams = [runner.stream(), runner.stream()]
    others = [[stream(x[:, t : t + 4]) for stream, x in zip(streams, xs[1:])] for t in (0, 4, 8)]
    for x, chunks in zip(xs, [[first, runner(xs[0][:, 4:])], *zip(*others)]):
        assert_matches(np.concatenate(chunks, 1), lt.reference(model)(x))


@pytest.mark.parametrize("on", RUNNERS)
def test_threads_each_feed_a_stream(on):
    model = model_of(STREAMABLE["causal_convolutions"], "time")
    runner = streaming_runner(on, model, shapes=RANGES, buckets=False)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda seed: check_chunks(runner.stream(), model, [1 + seed % 3, 4, 5, 8, 12], seed), range(18)))


def test_state_is_batch_first():
    model = with_state(
        model_of(lambda p: p.layer(compose.pad(p.x.swap(0, 1), 0, 1, 0).narrow(0, 0, p.time).swap(0, 1)), "time")
    )
    batch = dims.symbol("batch")
    assert {port.name: port.shape for port in model.inputs[-model.state_count :]} == {
        "state_0_context": (batch, 1, 5),
        "state_1_h": (batch, 6),
        "state_1_c": (batch, 6),
    }
    assert [output.name for output in model.outputs[-2:]] == ["state_1_h_next", "state_1_c_next"]


def test_a_masked_stack_still_shares_one_loop():
    network = lt.simulate(model_of(masked_stack, "time"), streaming=True, strategy="loop")._simulated.net.definition
    assert [network.get_layer(index).type.name for index in range(network.num_layers)].count("TRIP_LIMIT") == 1


def test_a_stateful_layer_keeps_its_state_and_the_others_get_theirs():
    def make(p, state=()):
        y, *final = p.layer(p.x, state, mask=p.mask(), padded_output="previous")
        return p.layer(y)[0], final

    parts = Parts("time")
    state = [parts.side(), parts.side()]
    y, final = make(parts, state)
    model = with_state(parts.builder.finish([("y", y)], source="test", states=list(zip(state, final))))
    assert model.state_count == 4
    check_chunks(lt.reference(model), model_of(lambda p: make(p)[0], "time"), [1, 4, 5, 7, 12])


def teacher_forced(p):
    return p.layer(p.x, p.layer(p.x)[1:])


def lengths_as_a_feature(p):
    lengths = p.lengths()
    return p.layer(p.x, lengths=lengths)[1] / lengths.unsqueeze(1)


REFUSED = {
    "Recurrent runs backwards": lambda p: p.y(reverse=True),
    "Slice skips or reverses steps": lambda p: p.layer(p.x.flip(1)),
    "Convolve looks ahead in time, or": lambda p: p.convolved(p.y(), (0, 2), stride=2),
    "Convolve adds steps to the sequence that": lambda p: p.layer(p.convolved(p.x, (2, 2)).unary("abs")),
    "Convolve looks ahead": lambda p: p.layer(p.convolved(p.x, (1, 1))),
    "Convolve looks ahead in time, or drops steps": lambda p: p.layer(p.convolved(p.x, (0, 0))),
    "Slice (looks ahead|skips)": lambda p: p.y().narrow(1, p.time - 2, 2),
    "Reduce looks along time": lambda p: p.y().reduce("mean", [1]),
    "Softmax looks along time": lambda p: p.y().reshape(-1, 6).softmax(0),
    "(Binary|MatMul) looks along time": lambda p: p.y() @ p.x.narrow(2, 0, 1).swap(1, 2).broadcast(p.batch, 6, p.time),
    "Pad reflects steps that may have seen padding": lambda p: p.layer(
        compose.pad(p.convolved(p.x, (2, 2)), 1, 2, 0, "reflect").narrow(1, 0, p.time)
    ),
    "Reshape lays several runs of the steps": lambda p: compose.tile(p.y(), 1, 2) * 2,
    "Reshape lays several runs": lambda p: compose.tile(p.y().swap(0, 1), 0, 3),
    "Concat looks along time": lambda p: compose.concat([p.y()] * 2, 1),
    "Recurrent does not run over the same steps": lambda p: p.layer(compose.tile(p.x, 1, 2)),
    "CumSum looks along time": lambda p: p.y().apply(ops.CumSum(axis=1, reverse=True)),
    "Pad gives an output whose steps": lambda p: compose.pad(p.y(), 1, 1, 0),
    "Binary joins each step": lambda p: p.y() * p.layer(p.x)[1].unsqueeze(1),
    "Recurrent starts from a state that depends on later steps": teacher_forced,
    "Binary uses the lengths": lengths_as_a_feature,
    "Recurrent takes lengths that are not simply an input": lambda p: p.y(lengths=p.lengths() - 1),
    "((Range|Size) depends on the sequence's length|Binary uses a value that depends on the position)": lambda p: (
        p.layer(p.x + (compose.arange(p.builder, p.time) / p.time).unsqueeze(1))
    ),
}


@pytest.mark.parametrize("time", ["time", 8])
@pytest.mark.parametrize("reason", REFUSED)
def test_what_chunks_would_change_is_refused(reason, time):
    with pytest.raises(lt.Error, match=reason):
        with_state(model_of(REFUSED[reason], time))


def test_the_first_steps_are_kept_unless_the_length_is_fixed():
    def relative(p):
        return p.layer(p.x - p.x.narrow(1, 0, 1))[0], p.y().index(1, 0)

    check_chunks(lt.reference(with_state(model_of(relative, "time"))), model_of(relative, "time"), [1, 4, 12])
    with pytest.raises(lt.Error, match="Slice looks ahead"):
        with_state(model_of(relative, 8))


def test_an_output_may_hold_its_steps_row_after_row():
    model, x = model_of(lambda p: p.y().reshape(-1, 6), "time"), np.random.default_rng(0).standard_normal((2, 6, 5))
    runner = lt.reference(with_state(model))
    chunks = [runner(chunk).reshape(2, 3, 6) for chunk in np.split(x, 2, 1)]
    assert_matches(np.concatenate(chunks, 1).reshape(-1, 6), lt.reference(model)(x))


def test_padding_is_refused_where_time_cannot_be_told():
    with pytest.raises(lt.Error, match="Convolve pads an axis that may be time"):
        with_state(model_of(STREAMABLE["causal_convolutions"], 1))


def test_a_single_frame_behind_padding_is_refused():
    def framed(p):
        return p.layer(arrays.frame(compose.pad(p.x, 1, 4, 0), 8, 4, axis=1).reduce("sum", [2]))

    with pytest.raises(lt.Error, match="Pad pads the front of a call's only frame"):
        with_state(model_of(framed, 4))


def test_without_a_recurrent_layer_time_is_the_axis_of_the_causal_convolutions():
    assert with_state(model_of(STREAMABLE["without_a_recurrent_layer"], "samples")).open_axes == ("batch", "time")
    with pytest.raises(lt.Error, match="Convolve looks ahead"):
        with_state(model_of(lambda p: p.convolved(p.x, (1, 1)), "time"))


def test_a_model_without_a_sequence_is_refused():
    with pytest.raises(lt.Error, match="no state to carry"):
        with_state(model_of(lambda p: p.dense(p.x), "time"))


def test_a_pytorch_model_with_causal_convolutions():
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.padded, self.chomped = torch.nn.Conv1d(5, 4, 3), torch.nn.Conv1d(4, 4, 3, padding=4, dilation=2)
            self.gru, self.head = torch.nn.GRU(4, 6, 2, batch_first=True), torch.nn.Linear(6, 2)
            self.start = torch.nn.Parameter(torch.randn(2, 1, 6))

        def forward(self, x):
            y = self.chomped(self.padded(torch.nn.functional.pad(x.transpose(1, 2), (2, 0))).relu())[:, :, :-4]
            y, _ = self.gru(y.transpose(1, 2), self.start.expand(-1, x.size(0), -1).contiguous())
            return self.head(y), self.head(y[:, -1])

    torch.manual_seed(0)
    net, x = Net().eval(), torch.randn(BATCH, STEPS, 5)
    runner = lt.simulate(net, (x[:, :3],), shapes=RANGES, streaming=True)
    steps, last = zip(*(runner(chunk.numpy()) for chunk in x.split([1, 3, 6, 2], 1)))
    assert_matches((np.concatenate(steps, 1), last[-1]), [y.detach().numpy() for y in net(x)])


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_keras_model_with_masked_steps(package):
    keras = pytest.importorskip(package)
    ids = keras.Input((None,), dtype="int32")
    steps = keras.layers.LSTM(6, return_sequences=True)(keras.layers.Embedding(9, 4, mask_zero=True)(ids))
    net = keras.Model(ids, [steps, keras.layers.GRU(3)(steps)])
    rng = np.random.default_rng(0)
    net.set_weights([rng.standard_normal(each.shape) for each in net.get_weights()])
    x = np.array([[1, 2, 3, 0, 0, 0, 0, 4, 0], [0, 0, 0, 0, 5, 6, 0, 0, 0]], np.int32)
    runner = lt.simulate(net, streaming=True)
    steps, last = zip(*(runner(chunk) for chunk in np.split(x, 3, 1)))
    assert_matches((np.concatenate(steps, 1), last[-1]), [np.asarray(y) for y in net(x)])
