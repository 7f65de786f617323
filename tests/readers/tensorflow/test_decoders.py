"""Trained tf.contrib.seq2seq models, against TensorFlow 1.15 on 300 rows each."""

from functools import partial

import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import ops
from tests import seq2seq_cases
from tests.readers.tensorflow.cases import edit_graph, nodes_of
from tests.seq2seq_cases import NAMES, assert_matches_padded

TOKEN_FACTS = {"start_token": 1, "end_token": 2, "max_length": 9}


@pytest.fixture
def trained(tf, tmp_path):
    return partial(seq2seq_cases.unpack, folder=tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_ids_and_lengths_are_tensorflows(trained, name):
    found = trained(name)
    model = found.read()
    assert_matches_padded(lt.reference(model)(*found.inputs), found.outputs)
    (decoder,) = nodes_of(model, ops.Decode)
    assert decoder.origin.endswith("/while") and nodes_of(model, ops.CellStep)
    assert model.open_axes == ("batch", "time")


@pytest.mark.parametrize("name", ["luong_no_layer_beam", "both_decoders"])
def test_the_outputs_are_the_ids_and_the_lengths_unless_named(trained, name):
    found = trained(name)
    assert_matches_padded(lt.reference(lt.read(found.source))(*found.inputs), found.outputs)


def test_the_training_decoder_of_a_graph_with_both_gives_the_other_ones_logits(trained):
    found = trained("both_decoders")
    names = ["ids", "lengths", "logits"]
    taught, free = lt.read(found.source, outputs=names, **TOKEN_FACTS), lt.read(found.source, outputs=names)
    assert [nodes_of(model, ops.Decode)[0].origin for model in (taught, free)] == [
        "decoder/decoder/while",
        "decoder_1/decoder/while",
    ]
    assert_matches_padded(lt.reference(taught)(*found.inputs), lt.reference(free)(*found.inputs))


def test_settings_that_agree_with_the_graph_are_accepted(trained):
    found = trained("normed_beam_penalty")
    (decoder,) = nodes_of(found.read(beam_width=4, length_penalty=1.2, **TOKEN_FACTS), ops.Decode)
    assert (decoder.op.beam_width, decoder.op.length_penalty, decoder.op.max_length) == (4, 1.2, 9)


@pytest.mark.parametrize("penalty", [0.5, 1.0, 2.0])
def test_a_length_penalty_is_found_whatever_its_power_simplifies_to(trained, penalty):
    def set_penalty(nodes):
        (node,) = (node for name, node in nodes.items() if name.endswith("penalty_factor"))
        node.attr["value"].tensor.float_val[:] = [penalty]

    found = trained("normed_beam_penalty")
    edit_graph(found.source.with_name("model.ckpt.meta"), set_penalty)
    assert nodes_of(found.read(), ops.Decode)[0].op.length_penalty == penalty


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("gru_greedy_logits", {"end_token": 3}, "end_token=3 contradicts the graph, where the decoder has 2"),
        ("gru_greedy_logits", {"start_token": 0}, "start_token=0 contradicts the graph, where the decoder has 1"),
        ("gru_greedy_logits", {"max_length": 4}, "max_length=4 contradicts the graph, where the decoder has 9"),
        ("gru_greedy_logits", {"beam_width": 4}, "beam_width=4 contradicts the graph, where the greedy decoder"),
        ("gru_greedy_logits", {"outputs": ["scores"]}, "no output 'scores'; it has ids, lengths, logits"),
        ("plain_beam", {"beam_width": 2}, "beam_width=2 contradicts the graph, where the decoder has 3"),
        ("plain_beam", {"length_penalty": 1}, "length_penalty=1.0 contradicts the graph"),
        ("plain_beam", {"outputs": "decoder/decoder/transpose_2:0"}, "only after back-tracking"),
        ("computed_limit_greedy", {"max_length": None}, "computes its limit.*state the fact max_length"),
        ("tutorial_training", {"end_token": None, "max_length": None}, "State end_token, max_length as facts"),
        ("tutorial_training", {"start_token": 9}, "start_token is 9, but the decoder's embedding has ids 0 to 8"),
        ("tutorial_training", {"end_token": 9}, "end_token is 9, but the vocabulary has ids 0 to 8"),
        ("tutorial_training", {"length_penalty": 1}, "state beam_width too"),
        ("tutorial_training", {"feeds": None, "dropout": True}, "dropout or other noise is switched on.*'keep_prob:0'"),
        ("both_decoders", {"outputs": "decoder/decoder/transpose:0"}, "fed the right answers"),
    ],
)
def test_a_wrong_request_is_explained(trained, name, changes, message):
    with pytest.raises(lt.Error, match=message):
        trained(name).read(**changes)


def changed(found, node, op):
    meta = found.source.with_name("model.ckpt.meta")
    edit_graph(meta, lambda nodes: setattr(nodes[f"decoder/decoder/while/{node}"], "op", op))
    return meta


def test_a_beam_search_that_was_changed_is_refused(trained):
    changed(found := trained("plain_beam"), "BeamSearchDecoderStep/LogSoftmax", "Softmax")
    with pytest.raises(lt.Error, match="how it ranks the beams"):
        found.read()


@pytest.mark.parametrize(
    ("node", "op"), [("BasicDecoderStep/Equal", "Greater"), ("LogicalOr", "LogicalAnd"), ("All", "Any")]
)
def test_a_greedy_search_that_was_changed_is_a_general_loop(tf, trained, node, op):
    meta, tf = changed(found := trained("gru_greedy_logits"), node, op), tf.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(str(meta)).restore(session, str(found.source))
        expected = session.run(found.options["outputs"], dict(zip(found.options["inputs"], found.inputs)))
    model = found.read()
    assert nodes_of(model, ops.Scan) and not nodes_of(model, ops.Decode)
    assert_matches_padded(lt.reference(model)(*found.inputs), expected)
