"""Evaluates a few traced values on made-up numbers, to learn what they compute whatever their spelling."""

from collections.abc import Sequence

import numpy as np

from ...schema import Value, dims, ops
from ...schema.base import NDArray, map_dims
from ...schema.matching import ancestry, op_of, port_of
from .pending import TopK, Zeros

_OPEN_SIZE = 2


def concrete_shape(value: Value) -> tuple[int, ...]:
    return tuple(_concrete(size) for size in value.shape)


def probe(root: Value, found: dict[Value, NDArray]) -> NDArray | None:
    """None if the value depends on more than what is in `found`, which gains all that is computed on the way."""
    for value in ancestry([root], lambda each: () if each in found else each.inputs):
        if value not in found:
            if (entries := _evaluated(value, [found[each] for each in value.inputs])) is None:
                return None
            found[value] = entries
    return found[root]


def _concrete(size: dims.Dim) -> int:
    return dims.fixed(dims.substitute(size, dict.fromkeys(dims.names(size), _OPEN_SIZE)))


def _evaluated(value: Value, inputs: Sequence[NDArray]) -> NDArray | None:
    op = op_of(value)
    if isinstance(op, Zeros):
        return np.zeros(concrete_shape(value))
    if isinstance(op, TopK):
        order = np.argsort(-inputs[0], kind="stable")[..., : concrete_shape(value)[-1]]
        return order if port_of(value) else np.take_along_axis(inputs[0], order, -1)
    if not isinstance(op, ops.PlainOp):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(map_dims(op, lambda size: _concrete(value.builder.sizes.resolve(size))).evaluate(inputs))
