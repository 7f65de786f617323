"""`verify` runs the translated part of a TensorFlow graph as the source."""

from functools import partial

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.frameworks import source_runner
from lstmtrt_direct.check.frameworks.runner import CannotRun
from lstmtrt_direct.check.frameworks.tensorflow import pruning
from lstmtrt_direct.readers.tensorflow.ops import arithmetic
from lstmtrt_direct.schema.activation import SIGMOID
from tests.readers.tensorflow.cases import unpack
from tests.seq2seq_cases import assert_matches_padded
from tests.support import assert_matches

tf = pytest.importorskip("tensorflow")


@pytest.fixture
def case(tmp_path):
    return partial(unpack, folder=tmp_path)


def source_of(found, **changes):
    return source_runner(found.source, None, {**found.options, **changes})


@pytest.mark.parametrize(
    "name",
    [
        "loop_resource_variables", "dropout_everywhere", "baked_zero_state", "baked_time_major_dense_layer",
        "old_0_12_dynamic", "iterator_and_vocabulary_file", "words_with_hash_buckets", "queue_and_phase",
        "old_1_8_beam_search", "taught_batch_from_targets", "legacy_buckets", "loop_with_sampled_softmax",
        "training_batch_norm", "taught_with_baked_targets", "beam_with_a_batch_size_placeholder",
    ],
)  # fmt: skip
def test_todays_tensorflow_gives_the_old_ones_outputs(case, name):
    found = case(name)
    assert_matches_padded(source_of(found).run([found.inputs])[0], found.outputs)


def test_a_wrong_translation_is_caught_with_no_io_file(case, monkeypatch):
    found = case("frozen_examples")
    assert "Outputs agree" in repr(lt.verify(found.source))
    monkeypatch.setitem(arithmetic._ACTIVATIONS, "Tanh", SIGMOID)
    assert "Outputs differ" in repr(lt.verify(found.source))


def test_the_graph_stops_where_the_engine_does(case):
    found = case("iterator_and_vocabulary_file")
    expected = lt.reference(found.read(max_length=2))(*found.inputs)
    assert_matches(source_of(found, max_length=2).run([found.inputs])[0], expected)


def test_state_is_carried_between_calls_and_reset_between_runs(case):
    found = case("state_in_a_variable")
    source, ours = source_of(found), lt.reference(found.read())
    expected = [ours(*found.inputs) for _ in range(2)]
    for _ in range(2):
        assert_matches([y for (y,) in source.run([found.inputs] * 2)], expected)


def test_nothing_but_translated_ops_is_imported(tmp_path):
    v1, written = tf.compat.v1, tmp_path / "written.txt"
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        with tf.control_dependencies([tf.io.write_file(str(written), "it ran")]):
            tf.tanh(x, name="y")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    ((y,),) = source_runner(tmp_path / "graph.pb", None, {"outputs": "y"}).run([[np.ones((1, 2), "float32")]])
    assert np.allclose(y, np.tanh(1)) and not written.exists()


def test_what_tensorflow_can_no_longer_run_is_named(case, monkeypatch):
    assert "GatherTree has left TensorFlow" in source_of(case("beam_best_only")).description
    with pytest.raises(CannotRun, match=r"runs CudnnRNN \(stack/CudnnRNN\) on a GPU only"):
        source_of(case("cudnn_gru"))
    monkeypatch.setattr(pruning, "has_definition", lambda op: op != "LSTMBlockCell")
    with pytest.raises(CannotRun, match=r"the op LSTMBlockCell \(.*\) has left TensorFlow"):
        source_of(case("loop_block_cells"))
