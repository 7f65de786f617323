"""What every runner accepts and refuses, and which sizes a build settles on."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build
from lstmtrt_direct.system.cuda import why_no_gpu
from tests.models import stack_model, tagger
from tests.support import RUNNERS, assert_matches, make_runner

TOKENS, LENGTHS = np.array([[1, 2, 3], [10, 0, 4]]), np.array([3, 1])


@pytest.mark.parametrize("on", RUNNERS)
def test_inputs_are_converted_when_that_is_safe(on):
    runner = make_runner(on, tagger(), (TOKENS, LENGTHS))
    expected = lt.reference(tagger())(TOKENS, LENGTHS)
    for convert in (np.ndarray.tolist, np.uint8, np.float64, np.asfortranarray, lambda x: x.astype(">i4")):
        assert_matches(runner(convert(TOKENS), convert(LENGTHS)), expected)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((TOKENS,), "got 1 input.*pass 2 as separate arguments: tokens"),
        ((TOKENS[0], LENGTHS), r"'tokens' has shape \(3,\); expected \(batch=1..4, time=3\)"),
        ((np.tile(TOKENS, (3, 1)), np.tile(LENGTHS, 3)), r"shape \(6, 3\).*build with shapes="),
        ((TOKENS, LENGTHS[:1]), "an earlier axis has batch = 2"),
        ((TOKENS + 0.5, LENGTHS), "holds 1.5, which int32 cannot"),
        ((TOKENS + 2**32, LENGTHS), "holds 4294967297, which int32 cannot"),
        ((TOKENS + 1, LENGTHS), r"'tokens' holds 11, but ids .* 0\.\.10"),
        ((TOKENS, LENGTHS + 1), r"'lengths' holds 4, but lengths .* 0\.\.3"),
        ((TOKENS, -LENGTHS), "'lengths' holds -3"),
        (([[1, 2], [3]], LENGTHS), "'tokens'"),
        (("text", LENGTHS), "give an array of numbers"),
    ],
)
def test_bad_inputs_name_what_was_expected(inputs, message):
    with pytest.raises(lt.Error, match=message):
        lt.simulate(tagger(), shapes={"batch": (1, 2, 4), "time": 3})(*inputs)


@pytest.mark.parametrize(
    ("example", "shapes", "batch", "time"),
    [
        (None, None, (1, 8, 64), (1, 64, 512)),
        ((2, 9, 5), None, (2, 2, 2), (9, 9, 9)),
        ((2, 9, 5), {"batch": (1, 4, 8)}, (1, 4, 8), (9, 9, 9)),
        (None, {"time": np.int64(7)}, (1, 8, 64), (7, 7, 7)),
        (None, {"x": (3, 4, 5)}, (3, 3, 3), (4, 4, 4)),
        (None, {"x": [(1, 2, 5), (2, 3, 5), (4, 6, 5)]}, (1, 2, 4), (2, 3, 6)),
    ],
)
def test_ranges(example, shapes, batch, time):
    spec = prepare_build(stack_model(), example and (np.ones(example),), {"shapes": shapes})
    assert spec.ranges == {"batch": batch, "time": time}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"width": 3}}, r"no dynamic axis or input of that name.*\['batch', 'time'\]"),
        ({"shapes": {"batch": (4, 2, 8)}}, "rising order"),
        ({"shapes": {"x": (3, 4)}}, r"give one shape like \(batch, time, 5\)"),
        ({"shapes": {"x": (3, 4, 6)}}, "axis 2 of 'x', fixed at 5"),
        ({"shapes": {"x": (3, 4, 5), "batch": 2}}, "two ranges"),
        ({"precision": "int8"}, "precision is 'int8'.*'fp32', 'tf32' or 'fp16'"),
        ({"forget_bias": 1}, "'forget_bias' is not a fact"),
    ],
)
def test_bad_options_say_what_would_work(options, message):
    with pytest.raises(lt.Error, match=message):
        lt.build_engine(stack_model(), **options)


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
def test_without_a_gpu_an_engine_saves_and_points_to_simulate(tmp_path):
    lt.build_engine(stack_model()).save(tmp_path / "model.plan")
    with pytest.raises(lt.Error, match=r"cannot run here.*lt\.simulate"):
        lt.load_engine(tmp_path / "model.plan")(np.ones((1, 2, 5)))


def test_side_files_of_another_build_are_never_used(tmp_path):
    path = tmp_path / "model.plan"
    lt.build_engine(stack_model(), shapes={"batch": 1, "time": (1, 2, 4)}, strategy="loop").save(path)
    info, buckets = (tmp_path / "model.plan.json").read_bytes(), tmp_path / "model.plan.buckets"
    buckets.write_bytes(buckets.read_bytes()[:-1])
    with pytest.raises(lt.Error, match=r"model\.plan\.buckets: it is damaged"):
        lt.load_engine(path)
    lt.build_engine(stack_model(seed=1), shapes={"batch": 1, "time": 4}).save(path)
    assert not buckets.exists()
    (tmp_path / "model.plan.json").write_bytes(info)
    with pytest.raises(lt.Error, match=r"is not the plan that model\.plan\.json describes"):
        lt.load_engine(path)
