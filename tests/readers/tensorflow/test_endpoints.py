"""Where a graph is cut, and the facts that go with it."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.tensorflow import list_candidates
from tests.readers.tensorflow.cases import edit_graph
from tests.support import assert_matches


@pytest.mark.parametrize(
    "name",
    ["loop_lstm_options", "loop_activations", "loop_gru_and_rnn", "unrolled_layer_norm_lengths", "beam_best_only"],
)
def test_inputs_and_outputs_are_inferred(case, name):
    found = case(name)
    inferred, named = found.read(inputs=None, outputs=None), found.read()
    assert repr(inferred) == repr(named)


def test_a_training_graph_lists_its_candidates_without_labels_or_losses(case):
    found = case("dropout_everywhere")
    outputs = ["ArgMax:0 int32 [?, ?]", "output:0 float32 [?, ?, 3]"]
    inputs, listed = list_candidates(found.source)
    assert inputs == ["keep:0 float32 of unknown shape", "x:0 float32 [?, ?, 4]", "lengths:0 int32 [?]"]
    assert listed == outputs
    assert sorted(port.name for port in found.read(outputs=None).outputs) == ["ArgMax:0", "output:0"]


def test_the_optimiser_and_unused_weights_are_listed(case):
    model = case("dropout_with_default").read(outputs="stack:0")
    assert [note.text for note in model.notes if note.kind == "unused"] == [
        "variables that no output depends on: dense/bias, dense/kernel",
        "the optimiser's state (11 variables)",
    ]


def test_a_front_end_with_no_translation_suggests_where_to_cut(case):
    def with_a_custom_op(nodes):
        nodes["Abs"].op = "Filterbank"

    found = case("cut_behind_audio_ops")
    edit_graph(found.source, with_a_custom_op)
    inputs, outputs = list_candidates(found.source)
    assert ("features:0 float32 [?, 5, 4]" in inputs, outputs) == (True, ["output:0 float32 [?, 3]"])
    with pytest.raises(lt.Error, match=r"no translation: Filterbank .*features:0 float32 \[\?, 5, 4\]"):
        found.read(inputs=None)


def test_a_frozen_graph_can_be_cut_where_it_records_no_shape(case):
    found = case("convolutions_in_time")
    middle = "max_pooling1d/Squeeze:0"
    features = lt.reference(found.read(outputs=middle))(*found.inputs)
    assert_matches(lt.reference(found.read(inputs=middle))(features), found.outputs)


def test_signature_keys_and_bare_node_names_name_tensors(case):
    found = case("loop_gru_and_rnn")
    model = found.read(inputs=["lengths", "x_00"], outputs="y_01")
    assert_matches(lt.reference(model)(*found.inputs[::-1]), found.outputs[1])


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("loop_lstm_options", {"outputs": "outptu:0"}, "no tensor 'outptu:0'; did you mean 'output:0'"),
        ("loop_lstm_options", {"outputs": "output:3"}, "output 3 of the Identity op 'output' is not available"),
        ("loop_lstm_options", {"outputs": "anything/while/lstm_cell/Tanh:0"}, "inside a while loop"),
        ("loop_lstm_options", {"inputs": "x:0"}, "depend on 'lengths:0'; list it among the inputs"),
        ("loop_lstm_options", {"inputs": ["x", "x:0"]}, "'x:0' is named twice"),
        ("loop_lstm_options", {"example_inputs": np.ones((1, 2, 4))}, "1 example inputs were given for 2 inputs"),
        ("loop_lstm_options", {"example_inputs": (np.ones((1, 2, 5)), np.ones(1, int))}, r"has shape \(1, 2, 5\)"),
        ("loop_lstm_options", {"forget_bias": 1}, "forget_bias=1.0 contradicts the graph, where anything.* has 2.5"),
        ("loop_lstm_options", {"cell_clip": 3}, "cell_clip=3.0 contradicts the graph.* has 0.7"),
        ("loop_float64", {"proj_clip": 1}, "proj_clip=1.0 contradicts the graph.* has none"),
        ("text_format", {"forget_bias": 1}, "forget_bias=1.0 contradicts the graph"),
        ("loop_lstm_options", {"time_major": True}, "time_major=True contradicts the graph"),
        ("loop_gru_and_rnn", {"time_major": False}, "time_major=False contradicts the graph"),
        ("loop_resource_variables", {"time_major": True}, "time_major=True contradicts the graph"),
        ("loop_lstm_options", {"beam_width": 2}, "beam_width is for a tf.contrib.seq2seq decoder"),
        ("loop_lstm_options", {"batch_first": True}, "'batch_first' is not a fact of a TensorFlow graph"),
        ("dropout_everywhere", {"feeds": None, "dropout": True}, "depend on 'keep:0'.*feeds"),
        ("dropout_everywhere", {"feeds": {"keep:0": 0.9}}, "dropout or other noise is switched on.*'keep:0'"),
        ("dropout_everywhere", {"feeds": {"keep:0": "all"}}, "the fact feeds gives 'all' for keep:0 float32"),
        ("dropout_constant", {"dropout": True}, "dropout=False"),
        ("dropout_and_batch_norm_by_flag", {"feeds": {"is_training": True}}, "switched on.*'is_training:0'"),
        ("dropout_and_batch_norm_by_flag", {"feeds": {"is_training": 0.5}}, "gives 0.5 for is_training:0 bool"),
    ],
)
def test_a_wrong_request_is_explained(case, name, changes, message):
    with pytest.raises(lt.Error, match=message):
        case(name).read(**changes)


def test_facts_that_agree_with_the_graph_are_accepted(case):
    found = case("loop_lstm_options")
    model = found.read(forget_bias="2.5", cell_clip=0.7, proj_clip=0.4, time_major="false")
    assert_matches(lt.reference(model)(*found.inputs), found.outputs)
