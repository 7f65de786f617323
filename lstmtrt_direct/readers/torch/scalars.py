"""Python numbers taken from tensors."""

from collections.abc import Hashable
from typing import Any

from ..._errors import Error
from ...schema import Value, dims, ops
from ...schema.base import NDArray, map_dims
from .context import Context
from .dispatch import Dispatcher
from .size import as_python
from .tensor import Memory, TracedTensor, ancestors


def entries(cx: Context, x: TracedTensor) -> NDArray | None:
    """The entries of a tensor that does not depend on the inputs' entries. Sizes that it depends on become fixed."""
    steps = ancestors([cx.value(x)])
    if not all(value.node and isinstance(value.node.op, ops.PlainOp) for value in steps):
        return None
    folded: dict[Value, Value] = {}
    for value in steps:
        assert value.node
        op = map_dims(value.node.op, lambda size: cx.fix(size, "the code reads a tensor that is computed from it"))
        folded[value] = cx.builder.apply(op, *(folded[each] for each in value.inputs))[0]
    return folded[steps[-1]].array


def as_number(dispatch: Dispatcher, x: TracedTensor) -> Any:
    """item(). A number that depends on the data stays a tensor, with no axes."""
    cx = dispatch.cx
    cx.sizes.same(dims.product(x.shape), 1, f"the entries of a tensor of shape {x.shape} used as one number, and 1,")
    size = cx.known_dim(cx.value(x))
    if size is not None and not cx.depends_on_data(size):
        return as_python(cx, size)
    known = entries(cx, x) if size is None else None
    return TracedTensor(Memory(cx.value(x).reshape()), x.dtype, is_number=True) if known is None else known.item()


def as_bool(cx: Context, x: TracedTensor, site: Hashable | None = None) -> bool:
    value = cx.value(x)
    if cx.sizes.example(dims.product(value.shape)) not in (1, None):
        raise Error(f"a tensor of shape {value.shape} is neither true nor false")
    known = entries(cx, x)
    if known is not None:
        return bool(known.item())
    cx.sizes.same(dims.product(value.shape), 1, f"the entries of a condition of shape {value.shape}, and 1,")
    return cx.branch(value, site)
