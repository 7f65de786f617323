"""What the passes and the tools make of a Scan node."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.description import describe_model
from lstmtrt_direct.passes.rows import mixes_rows
from lstmtrt_direct.passes.scans import hoist_from_scans
from lstmtrt_direct.passes.streaming import with_state
from lstmtrt_direct.schema import Builder, compose, ops
from lstmtrt_direct.schema.activation import TANH
from lstmtrt_direct.schema.scanning import scan
from tests.models import random_cell
from tests.support import RUNNERS, as_tuple, assert_matches, make_runner

RNG = np.random.default_rng(0)
W, R, HEAD = (RNG.normal(size=shape) / 2 for shape in ((3, 4), (4, 4), (4, 2)))
LSTM, GRU = random_cell(RNG, "lstm", 3, 4), random_cell(RNG, "gru", 4, 4)
CONVOLVE = ops.Convolve(
    kernel=RNG.normal(size=(2, 3, 3)) / 2, bias=np.zeros(2), strides=(1,), dilations=(1,), pads=((1, 1),)
)
SHAPES = {"batch": (1, 3, 4), "time": (1, 4, 12)}
X = RNG.normal(size=(3, 9, 3)).astype("float32")


def filled(x, value, *shape):
    return compose.full(x.builder, (x.shape[1], *shape), value)


def by_hand(x, **options):
    def step(states, entries):
        h = (entries[0] @ W + states[0] @ R).normalize([1], 1e-5).activate(TANH)
        return [h, states[1] + 1], [h @ HEAD, h * 2]

    (h, _), (y, _) = scan(step, [filled(x, 0.0, 4), filled(x, 0)], [x], **options)
    return y, h


def convolutional(x):
    def step(states, entries):
        h = compose.concat([entries[0].unsqueeze(1), states[0]], 1).apply(CONVOLVE).activate(TANH)
        return [h], [h]

    (h,), (y,) = scan(step, [filled(x, 0.5, 2, 3)], [x])
    return y, h


def built_in(x, **options):
    def step(states, entries):
        h, c = compose.cell_step(LSTM, entries[0], states[:2])
        (top,) = compose.cell_step(GRU, h * 2, states[2:])
        return [h, c, top], [top @ HEAD]

    (_, c, _), (y,) = scan(step, [filled(x, value, 4) for value in (0.0, 0.5, -0.5)], [x], **options)
    return y, c


def masked_built_in(x):
    def step(states, entries):
        is_real = entries[0].narrow(1, 0, 1) > 0
        new = compose.cell_step(LSTM, entries[0], states)
        kept = [compose.where(is_real, after, before) for after, before in zip(new, states)]
        return kept, kept[:1]

    (_, c), (y,) = scan(step, [filled(x, 0.5, 4)] * 2, [x], reverse=True)
    return y, c


def fed_back(x):
    def step(states, entries):
        y, h = compose.recurrent(GRU, (entries[0] @ W + states[0]).unsqueeze(0), states)
        return [h], [y.squeeze(0)]

    (h,), (y,) = scan(step, [filled(x, 0.0, 4)], [x])
    return y, h


def attending(x):
    def step(states, entries):
        weights = (x * entries[0]).reduce("sum", [2], keep=True).softmax(0)
        h = ((weights * x).reduce("sum", [0]) @ W + states[0] @ R).activate(TANH)
        return [h], [h]

    (h,), (y,) = scan(step, [filled(x, 0.0, 4)], [x])
    return y, h


def stopping(x):
    def step(states, entries):
        return [states[0] + entries[0] @ W, states[1] + 1], [entries[0] * 2]

    (h, _), (y,) = scan(step, [filled(x, 0.0, 4), x.builder.constant(0)], [x], stop=lambda states: states[1] > 4)
    return y, h


def masked(x):
    return by_hand(x, mask=x.index(2, 0) > 0, padded_output="previous")


def backward(x):
    return by_hand(x, reverse=True)


def model_of(make, hoisted=True):
    builder = Builder()
    y, state = make(builder.input("x", "float32", [None, None, 3]).swap(0, 1))
    model = builder.finish([("y", y.swap(0, 1)), ("state", state)], source="test")
    return hoist_from_scans(model) if hoisted else model


def nodes_of(graph, kind):
    return [node.op for node in graph.nodes if isinstance(node.op, kind)]


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize(
    "make", [by_hand, backward, masked, convolutional, built_in, masked_built_in, fed_back, attending, stopping]
)
def test_hoisting_and_buckets_change_no_result(make, on):
    runner = make_runner(on, model_of(make), shapes=SHAPES, buckets=[7])
    for x in (X, X[:2, :6], X[:1, :1]):
        assert_matches(runner(x), lt.reference(model_of(make, hoisted=False))(x))


def test_only_what_the_next_step_needs_stays_in_the_loop():
    (loop,) = nodes_of(model_of(by_hand).graph, ops.Scan)
    assert (loop.carried, len(loop.body.outputs), len(nodes_of(loop.body, ops.MatMul))) == (1, 2, 1)


@pytest.mark.parametrize(("make", "layers"), [(built_in, 2), (masked_built_in, 1)])
def test_built_in_cells_become_recurrent_layers(make, layers):
    graph = model_of(make).graph
    assert (len(nodes_of(graph, ops.Recurrent)), nodes_of(graph, ops.Scan)) == (layers, [])


def test_a_layer_that_takes_one_step_makes_no_inner_loop():
    (loop,) = nodes_of(model_of(fed_back).graph, ops.Scan)
    assert nodes_of(loop.body, ops.CellStep) and not nodes_of(loop.body, ops.Recurrent)


def test_attention_over_all_steps_is_not_held_for_all_steps():
    assert all(str(type_.shape).count("time") < 2 for type_ in model_of(attending).types().values())


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("make", [by_hand, masked, convolutional, fed_back])
def test_chunks_give_the_whole_sequence(make, on):
    model = model_of(make)
    y, state = lt.reference(model)(X)
    stream = make_runner(on, with_state(model), shapes=SHAPES, buckets=[4])
    results = [as_tuple(stream(chunk)) for chunk in np.split(X, [1, 4], axis=1)]
    assert_matches((np.concatenate([each[0] for each in results], 1), results[-1][1]), (y, state))


@pytest.mark.parametrize(
    ("make", "message"), [(backward, "runs backwards"), (attending, "looks along time"), (stopping, "for each row")]
)
def test_streaming_refuses(make, message):
    with pytest.raises(lt.Error, match=message):
        with_state(model_of(make))


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("make", [by_hand, convolutional])
def test_fp16(make, on):
    model, x = model_of(make), X[:, :3]  # so narrow a normalised cell is chaotic, and later steps magnify any rounding
    assert_matches(make_runner(on, model, (x,), precision="fp16")(x), lt.reference(model)(x), tolerance=1e-2)


@pytest.mark.parametrize("make", [masked, convolutional, attending, stopping])
def test_a_plan_builds(make):
    pytest.importorskip("tensorrt_rtx")
    engine = lt.build_engine(model_of(make), shapes=SHAPES, buckets=False, backend="tensorrt_rtx")
    assert [port.name for port in engine._plan.info.signature.outputs] == ["y", "state"]


def test_rows_that_meet_inside_a_step_are_noticed():
    def centred(x):
        (h,), (y,) = scan(lambda old, new: ([h := new[0] - old[0].reduce("mean", [0])], [h]), [filled(x, 0.0, 3)], [x])
        return y, h

    assert mixes_rows(model_of(centred)) and not mixes_rows(model_of(by_hand))


def test_inspect_and_verify_see_into_a_loop():
    model = model_of(fed_back)
    described = describe_model(model)
    assert [(loop["steps"], loop["states"]) for loop in described["loops"]] == [("time", "(batch, 4)")]
    assert [cell["kind"] for cell in described["cells"]] == ["gru"]
    assert described["parameters"] > W.size + GRU.recurrent_kernel.size
    assert lt.verify(model, (X,)).ok
