"""The test of a float's sign bit, which is how keras.ops.argmax and argmin tell -0.0 from 0.0."""

from dataclasses import dataclass

import numpy as np

from ...._errors import Unsupported
from ....schema import Value, compose
from ....schema.matching import uniform
from ..declared import type_name
from ..graph import TensorRef
from .table import Call, Result, Special, translates

_SIGN_BIT = int(np.iinfo("int32").min)


@dataclass(frozen=True)
class _FloatBits(Special):
    x: Value

    def refusal(self, call: Call) -> str:
        return "of the bits of a float, only the sign can be read"


@translates("Bitcast")
def bitcast(call: Call, x: Value) -> Result:
    if x.kind != "float" or type_name(call.reading.graph, TensorRef(call.node.name)) != "int32":
        raise Unsupported("an engine cannot read a tensor's bits as another type")
    return _FloatBits(x)


@translates("BitwiseAnd", takes_special=True)
def bitwise_and(call: Call, bits: Result, mask: Result) -> Value:
    if not (isinstance(bits, _FloatBits) and isinstance(mask, Value) and uniform(mask) == _SIGN_BIT):
        raise Unsupported("it is translated only as the test of a float's sign")
    is_negative = (bits.x < 0) | (1 / bits.x < 0)
    return compose.where(is_negative, mask, 0)
