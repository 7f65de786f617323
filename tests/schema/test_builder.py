import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, Cell, compose
from tests.models import random_cell


def test_axes_are_named_after_their_roles_and_fixed_with_a_reason():
    builder = Builder()
    x = builder.input("x", "float32", [None, None, None], example=(3, 5, 9))
    with builder.at("encoder"):
        y, _ = compose.recurrent(random_cell(np.random.default_rng(0), "gru", 5, 4), x.transpose(2, 0, 1))
    model = builder.finish([("y", y)], source="test")
    assert repr(model) == "<Model (x: float32[batch, 5, time]) -> (y: float32[time, batch, 4])>"
    with pytest.raises(lt.Error, match=r"axis 1 of 'x', fixed at 5 \(encoder: "):
        lt.simulate(model, shapes={"x": ((1, 4, 1), (1, 5, 1), (1, 6, 1))})


def test_a_branch_on_a_size_is_checked_on_every_call():
    builder = Builder()
    x = builder.input("x", "float32", ["time"], example=(7,))
    assert builder.sizes.decide(x.shape[0], ">=", 5, "the code branches on it")
    runner = lt.reference(builder.finish([("y", -x)], source="test"))
    assert runner(np.ones(5)).tolist() == [-1] * 5
    with pytest.raises(lt.Error, match=r"needs time >= 5 \(the code branches on it\)"):
        runner(np.ones(4))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"input_kernel": np.ones((3, 7))}, r"input kernel has shape \(3, 7\)"),
        ({"recurrent_kernel": np.ones((8, 2))}, r"recurrent kernel has shape \(8, 2\); 2 units need \(2, 8\)"),
        ({"bias": np.full(8, np.inf)}, "bias holds NaN, infinite"),
        ({"reset_bias": np.ones(2)}, "reset_bias belongs to GRU cells"),
        ({"projection_clip": 1.0}, "projection clip but no projection"),
    ],
)
def test_a_cell_checks_its_weights_against_each_other(fields, message):
    good = {"kind": "lstm", "input_kernel": np.ones((3, 8)), "recurrent_kernel": np.ones((2, 8)), "bias": np.ones(8)}
    with pytest.raises(lt.Error, match=message):
        Cell(**good | fields)
