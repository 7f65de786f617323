"""What is assumed of a graph that was saved while training. test_graphs.py compares the outputs with TensorFlow's."""

import warnings

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.tensorflow.cases import edit_graph
from tests.support import assert_matches


def assumed(model):
    return [
        note.text.partition("assuming ")[2].partition(". State")[0] for note in model.notes if note.kind == "assumed"
    ]


@pytest.mark.parametrize(
    ("name", "changes", "assumptions"),
    [
        ("dropout_everywhere", {"feeds": None}, ["feeds={'keep:0': 1.0}"]),
        ("dropout_and_batch_norm_by_flag", {"feeds": None}, ["feeds={'is_training:0': False}"]),
        ("training_variational_dropout_and_keras", {}, ["dropout=False"]),
        ("training_batch_norm", {}, ["dropout=False", "moving_averages=True"]),
    ],
)
def test_training_is_switched_off_with_a_warning(case, name, changes, assumptions):
    found = case(name)
    with pytest.warns(lt.AssumptionWarning):
        model = found.read(**changes)
    assert assumed(model) == assumptions
    assert_matches(lt.reference(model)(*found.inputs), found.outputs)


def test_a_cudnn_layer_that_is_trained_loses_its_dropout(case):
    def with_a_loss(nodes):
        nodes["h"].op = "CTCLoss"

    found = case("cudnn_gru")
    edit_graph(found.source.with_name("model.ckpt.meta"), with_a_loss)
    with pytest.warns(lt.AssumptionWarning, match="dropout=False"):
        assert_matches(lt.reference(found.read(dropout=None, outputs="y"))(*found.inputs), found.outputs[0])


def test_stated_facts_leave_nothing_to_assume(case):
    found = case("training_batch_norm")
    with warnings.catch_warnings():
        warnings.simplefilter("error", lt.AssumptionWarning)
        assert found.read(dropout=False, moving_averages=True).state_count == 0


def test_batch_statistics_can_be_kept(case):
    found = case("training_batch_norm")
    run, (ids,) = lt.reference(found.read(dropout=False, moving_averages=False)), found.inputs
    assert not np.allclose(run(ids)[0], found.outputs[0], atol=1e-3)
    assert lt.verify(found.source, ids, dropout=False, moving_averages=False).ok


def test_of_several_copies_the_longest_with_no_dropout_is_taken(case):
    model = case("training_language_model_in_copies").read()
    assert (
        repr(model)
        == "<Model (valid/model/StridedSlice:0: int32[batch, 3]) -> (valid/model/Reshape_1:0: float32[batch, 3, 9])>"
    )
    assert any("several copies" in note.text and "train/" in note.text for note in model.notes)


def test_characters_and_their_counts_share_their_axes(case):
    characters, sizes, lengths = (port.shape for port in case("training_tagger_with_characters").read().inputs)
    assert (characters[:2], characters[:1]) == (sizes, lengths)
