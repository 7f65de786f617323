"""Freeing a batch size that is baked in. test_graphs.py runs the baked_* cases at another size than their own."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.support import assert_matches


def test_the_freed_size_is_noted_and_other_axes_of_that_size_stay(case):
    model = case("baked_everywhere").read()
    assert [port.shape[1:] for port in model.inputs] == [(5,), ()]
    assert model.open_axes == ("batch",)
    assert "the batch size of 5 that the graph was built with was freed" in [note.text for note in model.notes]


def test_a_time_axis_of_the_same_size_is_not_freed(case):
    with pytest.raises(lt.Error, match="5"):
        case("baked_everywhere").read(example_inputs=(np.ones((3, 7), "int32"), np.ones(3, "int32")))


@pytest.mark.parametrize(
    ("name", "obstacle"), [("baked_into_a_reshape", "Reshape: "), ("baked_into_indices", "GatherV2 works across")]
)
def test_a_size_that_something_else_depends_on_stays(case, name, obstacle):
    found = case(name)
    assert found.read().open_axes == ()
    with pytest.raises(lt.Error, match=rf"has shape \(2, 5, 4\).*batch size of 3 cannot be freed \({obstacle}"):
        found.read(example_inputs=found.inputs[0][:2])


def test_a_zero_state_can_be_an_input(case):
    found = case("baked_by_a_feed")
    states = ["LSTMCellZeroState/zeros:0", "LSTMCellZeroState/zeros_1:0"]
    finals = ["rnn/while/Exit_3:0", "rnn/while/Exit_4:0"]
    run = lt.reference(lt.read(found.source, inputs=["x:0", *states], outputs=["output:0", *finals]))
    (x,), zeros = found.inputs, np.zeros((3, 3))
    first, *state = run(x[:, :2], zeros, zeros)
    assert_matches(np.hstack([first, run(x[:, 2:], *state)[0]]), found.outputs)


def test_a_batch_size_placeholder_is_taken_from_the_inputs(case):
    found = case("baked_by_a_feed")
    model = found.read(feeds=None)
    assert_matches(lt.reference(model)(*found.inputs), found.outputs)
    assert "batch_size:0 was left out, since it must be the size of axis 0 of input 0" in [n.text for n in model.notes]


def test_a_size_that_no_input_settles_needs_a_feed(tf, tmp_path):
    with tf.Graph().as_default() as graph:
        x, count = tf.compat.v1.placeholder(tf.float32, [None, 2]), tf.compat.v1.placeholder(tf.int32, [], "count")
        tf.tile(x[:, None], [1, count, 1])
    (path := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.raises(lt.Error, match=r"count:0 gives a size that does not follow.*feeds=\{'count:0': 1\}"):
        lt.read(path)
    assert lt.reference(lt.read(path, feeds={"count:0": 3}))(np.ones((4, 2))).shape == (4, 3, 2)


def test_a_decoder_that_was_trained_at_a_baked_batch_searches_beams(case):
    found = case("taught_at_a_baked_batch")
    assert lt.verify(found.source, found.inputs[0][:3], **found.options, beam_width=2, shapes={"batch": 3}).ok
