"""Checkpoints without a graph, against TensorFlow 1.15's outputs."""

import re
import warnings

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.request import Request
from lstmtrt_direct.readers.tensorflow.graphless.model import read_variables
from tests.support import DATA, assert_matches

DEFAULTS = {"forget_bias": 1.0, "cell_clip": None, "time_major": False, "nonlinearity": "tanh"}
FACTS = {
    "projected": {"forget_bias": 2.5, "cell_clip": 0.9, "proj_clip": 0.4},
    "mixed_two_way": {},
    "time_major": {"time_major": True},
    "stack_bidirectional": {},
    "layer_norm": {"forget_bias": 0.5},
    "fused": {"time_major": True},
    "cudnn_gru": {},
    "block_gru": {},
    "relu": {"nonlinearity": "relu"},
    "renamed": {"cell": "lstm"},
    "twelve_layers": {},
    "encoder_and_decoder": {"scope": "model/encoder"},
}
pytestmark = pytest.mark.filterwarnings("error::lstmtrt_direct.AssumptionWarning")


def stored(stack, what):
    with np.load(DATA / "graphless" / "stacks.npz") as arrays:
        return {key.split()[2]: arrays[key] for key in arrays if key.startswith(f"{stack} {what} ")}


def read(stack, variables=None, examples=None, **facts):
    request = Request(examples=examples, stated={**DEFAULTS, **FACTS[stack], **facts})
    return read_variables(variables or stored(stack, "variable"), request)


def assert_is(model, stack):
    assert_matches(lt.reference(model)(*stored(stack, "input").values()), tuple(stored(stack, "output").values()))


def respelled(variables, spellings):
    for new, old in spellings.items():
        variables = {re.sub(new, old, name): array for name, array in variables.items()}
    return variables


@pytest.mark.parametrize("stack", FACTS)
def test_gives_tensorflows_outputs(stack):
    assert_is(read(stack), stack)


OLD_SCOPES = {"multi_rnn_cell/cell_": "MultiRNNCell/Cell", "encoder/fw": "BiRNN_FW", "encoder/bw": "BiRNN_BW"}
OLD_CELLS = {"basic_lstm_cell": "BasicLSTMCell", "gru_cell/gates": "GRUCell/Gates", "gru_cell/c": "GRUCell/C"}


@pytest.mark.parametrize(
    ("stack", "spellings"),
    [
        ("projected", {"kernel": "weights", "bias": "biases"}),
        (
            "projected",
            {"projection/kernel": "W_P_0", "kernel": "W_0", "bias": "B", "w_f": "W_F", "lstm_cell": "LSTMCell"},
        ),
        ("mixed_two_way", {**OLD_SCOPES, **OLD_CELLS, "kernel": "Linear/Matrix", "bias": "Linear/Bias"}),
    ],
)
def test_old_spellings(stack, spellings):
    assert_is(read(stack, respelled(stored(stack, "variable"), spellings)), stack)


def test_a_kernel_in_shards():
    variables = stored("time_major", "variable")
    scope = "bidirectional_rnn/fw/lstm_cell"
    variables[f"{scope}/W_0"], variables[f"{scope}/W_1"] = np.split(variables.pop(f"{scope}/kernel"), 2)
    assert_is(read("time_major", variables), "time_major")


def test_slots_are_skipped_and_other_variables_listed():
    variables = stored("projected", "variable")
    slots = {form.format(name): x * 0 for name, x in variables.items() for form in ("{}/Adam", "train/{}/Adam_1")}
    others = {"beta1_power": np.float32(1), "dense/kernel": np.ones((9, 8)), "dense/bias": np.ones(8)}
    model = read("projected", variables | slots | others)
    assert_is(model, "projected")
    assert [note.text for note in model.notes if note.kind == "unused"] == [
        "variables outside the recurrent stack: dense/bias, dense/kernel"
    ]


@pytest.mark.parametrize(
    ("stack", "assumed"),
    [
        ("projected", {"forget_bias=1.0", "cell_clip=None", "proj_clip=None", "time_major=False"}),
        ("layer_norm", {"forget_bias=1.0", "time_major=False"}),
        ("fused", {"forget_bias=1.0", "cell_clip=None"}),
        ("relu", {"nonlinearity='tanh'", "time_major=False"}),
        ("renamed", {"cell='lstm'", "forget_bias=1.0", "cell_clip=None", "time_major=False"}),
    ],
)
def test_each_unstated_fact_warns(stack, assumed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read_variables(stored(stack, "variable"), Request())
    assert {re.search(r"assuming (\S+)\. ", str(each.message))[1] for each in caught} == assumed


def test_the_cell_remembers_its_forget_bias():
    cells = [node.op.cell for node in read("projected").graph.nodes if hasattr(node.op, "cell")]
    assert [(cell.conventions.forget_bias, cell.conventions.gate_order) for cell in cells] == [(2.5, "igfo")] * 2


def test_one_example_means_no_lengths():
    x, _ = stored("relu", "input").values()
    y, _ = lt.reference(read("relu", examples=(x,)))(x)
    assert_matches(y[0], stored("relu", "output")["0"][0])


@pytest.mark.parametrize(
    ("stack", "spellings", "facts", "message"),
    [
        ("encoder_and_decoder", {}, {"scope": ""}, "2 recurrent stacks.*'model/decoder/gru_cell', 'model/encoder"),
        ("encoder_and_decoder", {}, {"scope": "model/enc"}, "no recurrent stack under 'model/enc'"),
        ("projected", {"cell_1": "cell_2"}, {}, "a layer or a direction is missing"),
        ("projected", {"w_o_diag": "w_x_diag"}, {}, "peephole o is missing"),
        ("projected", {"cell_0": "cell_x", "cell_1": "cell_0", "cell_x": "cell_1"}, {}, "must agree|differ"),
        ("layer_norm", {"^(.*)/state/gamma": r"\1/recurrent_kernel"}, {}, "bias is missing"),
        ("fused", {"w_(.)_diag": r"mask_\1"}, {}, "mask_.* is no part of TensorFlow 1's LSTM"),
        ("relu", {"basic_rnn_cell": "dense"}, {}, "no LSTM, GRU or RNN cell among its variables"),
        ("relu", {}, {"batch_first": True}, "not a fact"),
    ],
)
def test_refusals(stack, spellings, facts, message):
    with pytest.raises(lt.Error, match=message):
        read(stack, respelled(stored(stack, "variable"), spellings), **facts)
