"""How to call a plan that came without its .json, as far as its tensors tell."""

from typing import Any

from .._errors import Unsupported
from ..schema import Port, dims
from .executor import Executor
from .signature import Range, Signature

_TYPES = ("float32", "int32", "int64", "bool")


def signature_of(executor: Executor) -> Signature:
    """Every dynamic axis is on its own here; TensorRT itself checks that they agree."""
    ranges: dict[str, Range] = {}

    def port(index: int, name: str) -> Port:
        dtype: Any = executor.dtypes[name]
        if dtype not in _TYPES:
            raise Unsupported(f"the plan's tensor {name!r} is {dtype}; only plans over {', '.join(_TYPES)} can be run")
        shape: list[dims.Dim] = list(executor.engine.get_tensor_shape(name))
        for axis, size in enumerate(shape):
            if size == -1:
                shape[axis] = dims.symbol(f"size_{index}_{axis}")
                if name in executor.input_names:
                    low, usual, high = executor.engine.get_tensor_profile_shape(name, 0)
                    ranges[str(shape[axis])] = (low[axis], usual[axis], high[axis])
        return Port(name=name, value=index, dtype=dtype, shape=tuple(shape))

    ports = tuple(port(index, name) for index, name in enumerate(executor.input_names + executor.output_names))
    count = len(executor.input_names)
    return Signature(inputs=ports[:count], outputs=ports[count:], ranges=ranges)
