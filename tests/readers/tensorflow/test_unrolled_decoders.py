"""tf.contrib.legacy_seq2seq. test_graphs.py compares the same cases' ids with TensorFlow's."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import ops
from tests.readers.tensorflow.cases import edit_graph, nodes_of
from tests.support import assert_matches


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("legacy_buckets", 2),
        ("legacy_feeding_back", 1),
        ("legacy_tied", 1),
        ("legacy_constant_start_and_flag", 1),
        ("legacy_embedded_at_once", 1),
        ("legacy_encoder_with_lengths", 1),
    ],
)
def test_the_steps_become_one_loop_of_any_length(case, name, cells):
    found = case(name)
    model = found.read(max_length=7)
    assert [len(nodes_of(model, kind)) for kind in (ops.Decode, ops.CellStep, ops.Recurrent)] == [1, cells, cells]
    assert_matches(lt.reference(model)(*found.inputs)[0][:, :4], found.outputs[0])


def test_a_beam_search_keeps_its_sentences_apart(case):
    found = case("legacy_buckets")
    ids, lengths = lt.reference(found.read(beam_width=1))(*found.inputs)
    assert_matches(np.where(np.arange(4) < lengths, ids[..., 0], 0), found.outputs[0])
    wide = lt.reference(found.read(beam_width=3))
    assert_matches(wide(*found.inputs)[0][5:6], wide(*(x[5:6] for x in found.inputs))[0])


def test_a_bucket_is_chosen_by_its_number_or_its_inputs(case):
    found = case("legacy_buckets")
    small = repr(found.read(bucket=0))
    assert small.startswith("<Model (encoder0:0: int32[batch], encoder1:0: int32[batch]) -> (ids: int32[batch, 3]")
    assert repr(found.read(bucket=None, inputs=["encoder0", "encoder1"])) == small
    with pytest.warns(lt.AssumptionWarning, match="bucket 0, with 2 inputs and 3 steps.*assuming bucket=1"):
        assert len(found.read(bucket=None).inputs) == 3
    with pytest.raises(lt.Error, match="the fact bucket is 2, but the graph has only bucket 0"):
        found.read(bucket=2)


def test_the_facts_of_the_search_are_asked_for(case):
    with pytest.raises(lt.Error, match=r"unrolled decoder.*State start_token, end_token as facts"):
        lt.read(case("legacy_buckets").source)


def test_steps_that_differ_are_refused(case):
    def change_the_last_step(nodes):
        [node for node in nodes.values() if node.op == "Tanh"][-1].op = "Sigmoid"

    found = case("legacy_embedded_at_once")
    edit_graph(found.source.with_name("model.ckpt.meta"), change_the_last_step)
    with pytest.raises(lt.Error, match="the steps of this unrolled decoder differ"):
        found.read()
