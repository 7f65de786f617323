"""The searches, in the reference and in both kinds of loop."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, Cell, compose, ops
from tests.models import random_cell
from tests.seq2seq_cases import assert_matches_padded, unpack
from tests.support import DATA, assert_matches, make_runner

START, END, MAX_LENGTH = 0, 3, 13
LOOPS = [
    pytest.param(on, {"early_exit": early}, id=f"{on}-{'early_exit' if early else 'counted'}", marks=marks)
    for on, marks in (("simulate", ()), ("gpu", pytest.mark.gpu))
    for early in (False, True)
]
# As in data/seq2seq/make_searches.py, with the step limit first.
TENSORFLOW_SEARCHES = {
    "greedy": (12, {}),
    "greedy_on_after_end": (12, {"after_end": "continue"}),
    "beam": (12, {"beam_width": 3}),
    "beam_penalty": (12, {"beam_width": 4, "length_penalty": 0.6}),
    "beam_cut_short": (3, {"beam_width": 3, "length_penalty": 0.7}),
    "beam_of_one": (12, {"beam_width": 1, "length_penalty": 0.7}),
    "beam_wider_than_vocabulary": (12, {"beam_width": 8, "length_penalty": 0.7}),
}
SEARCHES = {"greedy": {}, "beam": {"beam_width": 3, "length_penalty": 0.8}}


@pytest.fixture(scope="module")
def tensorflow():
    with np.load(DATA / "seq2seq" / "searches.npz") as arrays:
        return dict(arrays)


def decoded(builder, states, make_step, *, keep=slice(None), max_length=MAX_LENGTH, **search):
    """Finishes a model whose last input is the step limit."""
    limit, batch = builder.input("limit", "int32", [1]).squeeze(0), states[0].shape[0]
    states = [compose.repeat(state, 0, search.get("beam_width", 1)) for state in states]
    step = builder.subgraph()
    tokens = step.input("tokens", "int32", states[0].shape[:1])
    given = [step.input("state", {"float": "float32", "int": "int32"}.get(s.kind, "bool"), s.shape) for s in states]
    op = ops.Decode(step=step.graph(make_step(step, tokens, *given)), end_token=END, max_length=max_length, **search)
    outputs = builder.apply(op, compose.full(builder, [batch], START), limit, *states, *step.captured)
    return builder.finish([("y", y) for y in outputs[keep]], source="test")


def plain_decoder(weights, **search):
    kernel, width = weights["cell/kernel"], weights["embedding"].shape[1]
    cell = Cell(kind="rnn", input_kernel=kernel[:width], recurrent_kernel=kernel[width:], bias=weights["cell/bias"])

    def step(builder, tokens, h):
        (h,) = compose.cell_step(cell, builder.constant(weights["embedding"]).take(tokens), [h])
        return h @ weights["output/kernel"] + weights["output/bias"], h

    builder = Builder()
    return decoded(builder, [builder.input("state", "float32", ["batch", 8])], step, **search)


def attention_decoder(vocabulary=7, **search):
    """An LSTM with attention, and states of every kind: one that counts, a boolean, and one that never changes."""
    rng, builder = np.random.default_rng(1), Builder()
    source = builder.input("source", "float32", ["batch", "time", 6])
    memory, h, c = compose.recurrent(random_cell(rng, "lstm", 6, 6), source.swap(0, 1))
    memory = compose.repeat(memory.swap(0, 1), 0, search.get("beam_width", 1))
    urge_to_end = np.log(vocabulary) / 4 * (np.arange(vocabulary) == END)

    def step(builder, tokens, h, c, count, is_odd, first_h):
        x = builder.constant(rng.standard_normal((vocabulary, 6))).take(tokens) + first_h
        h, c = compose.cell_step(random_cell(rng, "lstm", 6, 6), x, [h, c])
        context = ((memory @ h.unsqueeze(2)).softmax(1) * memory).reduce("sum", [1])
        logits = compose.where(is_odd, h + context, h - context) @ (2 * rng.standard_normal((6, vocabulary)))
        return logits + count * urge_to_end, h, c, count + 1, ~is_odd, first_h

    count = compose.full(builder, (h.shape[0], 1), 0)
    return decoded(builder, [h, c, count, h.narrow(1, 0, 1) > 0, h], step, **search)


def sources(batch, time=5):
    return np.random.default_rng(batch).standard_normal((batch, time, 6)).astype("float32")


def limit_of(steps):
    return np.array([steps], "int32")


@pytest.mark.parametrize(("on", "options"), [("reference", {}), *LOOPS])
@pytest.mark.parametrize("name", TENSORFLOW_SEARCHES)
def test_gives_what_tensorflow_gives(tensorflow, name, on, options):
    limit, search = TENSORFLOW_SEARCHES[name]
    run = make_runner(on, plain_decoder(tensorflow, **search), shapes={"batch": (1, 300, 300)}, **options)
    for part, rows in (("all", slice(None)), ("early", tensorflow[f"{name} early rows"])):
        expected = [
            array for key, array in tensorflow.items() if key.startswith(f"{name} {part} ") and key[-1].isdigit()
        ]
        padding = [(0, 0), (0, MAX_LENGTH - expected[0].shape[1]), (0, 0)]
        expected[0] = np.pad(expected[0], padding[: expected[0].ndim], constant_values=END * ("beam" in name))
        expected[2] = np.pad(expected[2], padding)
        assert_matches(run(tensorflow["state"][rows], limit_of(limit)), expected)


@pytest.mark.parametrize("name", ["computed_limit_greedy", "normed_beam_penalty", "tutorial_beam"])
def test_tensorflows_own_models_with_an_early_exit(name, tmp_path):
    pytest.importorskip("tensorflow")
    case = unpack(name, tmp_path)
    assert_matches_padded(lt.simulate(case.read(), case.inputs, early_exit=True)(*case.inputs), case.outputs)


@pytest.mark.parametrize(("on", "options"), LOOPS)
@pytest.mark.parametrize("search", SEARCHES)
def test_open_axes_and_every_limit(search, on, options):
    model = attention_decoder(**SEARCHES[search])
    run = make_runner(on, model, shapes={"batch": (1, 4, 40), "time": (1, 5, 9)}, **options)
    for batch, time, limit in [(40, 5, 99), (1, 9, MAX_LENGTH), (3, 1, 2), (3, 4, 1), (2, 4, 0), (2, 4, -5)]:
        inputs = sources(batch, time), limit_of(limit)
        assert_matches(run(*inputs), lt.reference(model)(*inputs))


@pytest.mark.parametrize(("on", "options"), LOOPS)
@pytest.mark.parametrize(
    "settings",
    [
        {"vocabulary": 700, "beam_width": 4, "length_penalty": 0.6},
        {"vocabulary": 700, "keep": slice(2)},
        {"beam_width": 2, "length_penalty": -0.5},
        {"beam_width": 2, "max_length": 1},
        {"beam_width": 3, "max_length": 4},
        {"max_length": 1},
    ],
    ids=str,
)
def test_fixed_shapes(settings, on, options):
    model, inputs = attention_decoder(**settings), (sources(8), limit_of(MAX_LENGTH))
    assert_matches(make_runner(on, model, inputs, **options)(*inputs), lt.reference(model)(*inputs))


@pytest.mark.parametrize(("on", "options"), LOOPS)
@pytest.mark.parametrize("search", SEARCHES)
def test_fp16_changes_few_rows(search, on, options):
    model, inputs = attention_decoder(**SEARCHES[search]), (sources(200), limit_of(MAX_LENGTH))
    ids = make_runner(on, model, inputs, precision="fp16", **options)(*inputs)[0]
    assert (ids == lt.reference(model)(*inputs)[0]).reshape(200, -1).all(1).mean() >= 0.9


@pytest.mark.parametrize("early_exit", [False, True])
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("shapes", "precision"), [({"batch": 2, "time": 5}, "fp32"), ({"batch": (1, 2, 8), "time": (1, 5, 9)}, "fp16")]
)
def test_tensorrt_builds_it(search, early_exit, shapes, precision, tmp_path):
    model = attention_decoder(700, **SEARCHES[search])
    lt.build_engine(model, shapes=shapes, precision=precision, early_exit=early_exit).save(tmp_path / "model.plan")
    assert (tmp_path / "model.plan").stat().st_size > 700 * 6 * 2
