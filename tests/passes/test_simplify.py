import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder
from tests.support import RUNNERS, assert_matches, make_runner


@pytest.mark.parametrize("on", RUNNERS)
def test_a_small_embedding_made_time_major_builds_at_batch_32(on):
    rng, builder = np.random.default_rng(0), Builder()
    table, kernel, ids = rng.normal(size=(9, 8)), rng.normal(size=(1, 8, 64)), rng.integers(0, 9, (32, 6))
    embedded = builder.constant(table).take(builder.input("ids", "int32", ids.shape))
    model = builder.finish([("y", embedded.swap(0, 1).reshape(1, -1, 8) @ kernel)], source="a test")
    if on == "simulate":
        pytest.importorskip("tensorrt_rtx")
        lt.build_engine(model)
    assert_matches(make_runner(on, model)(ids), table[ids.T].reshape(1, -1, 8) @ kernel)
