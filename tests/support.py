"""The one comparison that the tests share."""

import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import lstmtrt_direct as lt

ROOT = Path(__file__).parent.parent
DATA = Path(__file__).parent / "data"
TOLERANCE = 1e-4

# For @pytest.mark.parametrize("on", RUNNERS)
RUNNERS = ["reference", "simulate", pytest.param("gpu", marks=pytest.mark.gpu)]


def make_runner(on, model, example_inputs=None, **options):
    if on == "reference":
        return lt.reference(model)
    return (lt.simulate if on == "simulate" else lt.build_engine)(model, example_inputs=example_inputs, **options)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def assert_matches(got, expected, tolerance=TOLERANCE):
    got, expected = as_tuple(got), as_tuple(expected)
    assert [np.shape(y) for y in got] == [np.shape(y) for y in expected]
    for y, want in zip(got, expected):
        if np.asarray(want).dtype.kind == "f":
            np.testing.assert_allclose(y, want, rtol=tolerance, atol=tolerance, equal_nan=False)
        else:
            np.testing.assert_array_equal(y, want)


def kernel_sources(engine):
    """A TensorRT-RTX plan holds its kernels' source as text."""
    return re.findall(rb"__global__ void .*?\n}", engine._plan.content, re.DOTALL)


def load_io(path):
    """The inputs and the outputs in an io.npz."""
    with np.load(path) as io:
        return tuple(
            tuple(io[f"{prefix}{i}"] for i in range(sum(name.startswith(prefix) for name in io)))
            for prefix in ("in_", "out_")
        )


@contextmanager
def forgetting_registrations():
    """Undoes the calls of register_keras_layer and register_torch_op that are made inside."""
    with (
        patch.dict("lstmtrt_direct.readers.keras.registry.REGISTERED"),
        patch.dict("lstmtrt_direct.readers.torch.registry.REGISTERED"),
    ):
        yield
