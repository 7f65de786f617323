"""Python numbers taken from tensors."""

from collections.abc import Hashable
from typing import Any

from ..._errors import Error
from ...schema import Dim, Value, dims, ops
from ...schema.base import NDArray, map_dims, size_names
from ...schema.matching import op_of
from .context import Context
from .dispatch import Dispatcher
from .equivalence import without_ones
from .size import as_python
from .tensor import Memory, TracedTensor, ancestors


def entries(cx: Context, x: TracedTensor) -> NDArray | None:
    """The entries of a tensor that does not depend on the inputs' entries. Sizes that it depends on become fixed."""
    steps = ancestors([cx.value(x)])
    if not all(value.node and isinstance(value.node.op, ops.PlainOp) for value in steps):
        return None
    is_general = not size_names(steps[-1].shape) and all(map(_only_repeats, steps))

    def number(size: Dim) -> int:
        example = cx.sizes.example(size) if is_general else None
        return example or cx.fix(size, "the code reads a tensor that is computed from it")

    folded: dict[Value, Value] = {}
    for value in steps:
        assert value.node
        op = map_dims(value.node.op, number)
        folded[value] = cx.builder.apply(op, *(folded[each] for each in value.inputs))[0]
    return folded[steps[-1]].array


def _only_repeats(value: Value) -> bool:
    """True of each step of `(scale.expand(x.shape) > 0).all()`, whose answer no size can change."""
    op = op_of(value)
    if isinstance(op, ops.Reshape):
        return without_ones(value.shape) == without_ones(value.inputs[0].shape)
    if isinstance(op, ops.Reduce):
        return op.function in ("max", "min")
    return isinstance(op, ops.Constant | ops.Broadcast | ops.Elementwise)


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
