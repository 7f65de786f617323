"""Every plain op against PyTorch."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder
from tests.programs import PROGRAMS, program_case, program_model
from tests.support import RUNNERS, assert_matches, make_runner

OPEN = {"batch": (1, 2, 4), "time": (3, 6, 11)}


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_fixed_shapes(name, on):
    x, expected = program_case(name, 3, 8)
    assert_matches(make_runner(on, program_model(name), (x,))(x), expected)


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_open_shapes(name, on):
    runner = make_runner(on, program_model(name), shapes=OPEN, buckets=False)
    for batch, time in [(1, 3), (4, 11), (2, 6), (2, 6), (2, 6)]:
        x, expected = program_case(name, batch, time)
        assert_matches(runner(x), expected)


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("name", ["dense", "attention", "masked softmax", "convolutions", "transposed convolution"])
def test_fp16(name, on):
    x, expected = program_case(name, 3, 8)
    assert_matches(make_runner(on, program_model(name), (x,), precision="fp16")(x), expected, tolerance=1e-2)


@pytest.mark.parametrize("name", PROGRAMS)
def test_tensorrt_builds(name, tmp_path):
    lt.build_engine(program_model(name), shapes=OPEN, buckets=(8,)).save(tmp_path / "model.plan")
    assert (tmp_path / "model.plan").stat().st_size > 1000


def dense_model(weights):
    builder = Builder()
    with builder.at("layer 'head'"):
        y = builder.input("x", "float32", [64, len(weights)]) @ weights
    return builder.finish([("y", y)], source="test")


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_fp32_products_are_not_tf32(on, scale):
    rng = np.random.default_rng(0)
    weights, x = rng.standard_normal((256, 256), "float32") / 16, rng.standard_normal((64, 256), "float32") * scale
    error = make_runner(on, dense_model(weights))(x) - x.astype("float64") @ weights
    assert np.abs(error).max() < 2e-5 * scale  # TF32 gives about 1e-3


def test_weights_that_overflow_fp16_are_refused():
    with pytest.raises(lt.Error, match=r"layer 'head'.*7e\+04 overflows fp16.*tf32"):
        lt.simulate(dense_model(np.full((4, 4), 7e4)), precision="fp16")


@pytest.mark.parametrize("on", RUNNERS[1:])
def test_values_that_overflow_fp16_are_refused(on):
    runner = make_runner(on, dense_model(np.full((4, 4), 300.0)), precision="fp16")
    assert_matches(runner(np.ones((64, 4))), np.full((64, 4), 1200.0))
    with pytest.raises(lt.Error, match=r"output 'y' holds inf.*65504.*tf32"):
        runner(np.full((64, 4), 300.0))
