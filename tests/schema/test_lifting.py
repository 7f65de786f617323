"""An op with a time axis gives what the op gives at each step."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder
from lstmtrt_direct.schema.lifting import lifted
from lstmtrt_direct.schema.matching import ancestry
from tests.programs import PROGRAMS, program_case
from tests.support import assert_matches


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_plain_op(name):
    builder = Builder()
    steps = builder.input("steps", "float32", ["steps", 2, 7, 6])
    entry = steps.index(0, 0)
    outputs = PROGRAMS[name][0](entry)
    sequences = {entry: steps}
    for value in ancestry(outputs, lambda value: () if value is entry else value.inputs):
        if value is not entry and any(has_time := [each in sequences for each in value.inputs]):
            inputs = [sequences.get(each, each) for each in value.inputs]
            sequences[value] = lifted(value.node.op, inputs, has_time, steps.shape[0])
    model = builder.finish([("y", sequences[each]) for each in outputs], source="test")
    x, _ = program_case(name, 6, 7)
    x = x.reshape(3, 2, 7, 6)
    torch = pytest.importorskip("torch")
    expected = [np.stack(each) for each in zip(*(PROGRAMS[name][1](torch.from_numpy(step)) for step in x))]
    assert_matches(lt.reference(model)(x), expected)
