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


def test_a_batch_size_placeholder_needs_a_feed(case):
    with pytest.raises(lt.Error, match=r"depends on the entries of an input.*give it a value in the fact feeds"):
        case("baked_by_a_feed").read(feeds=None)
