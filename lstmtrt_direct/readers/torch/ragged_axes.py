"""Removes the sizes that depend on the data, such as the time axis that pad_packed_sequence gives.

While a model is read, such an axis has a symbolic size of its own, so the graph is exactly PyTorch's. Here it
grows to the padded length, and passes/padding.py masks the ops that look along it.
"""

from collections.abc import Collection, Mapping, Sequence

from ..._errors import Unsupported
from ...passes.padding import Padder
from ...schema import Value, dims
from ...schema.base import TensorType, map_dims, size_names
from ...schema.dims import Dim
from ...schema.matching import ancestry
from ...schema.op import Op
from ...schema.rewriter import Rewriter
from ...schema.sizes import Sizes
from .context import Context, RaggedAxis


def with_padded_lengths(cx: Context, outputs: Sequence[Value], axes: Collection[RaggedAxis]) -> list[Value]:
    sizes = cx.sizes
    for axis in axes:
        _prefer_input_names(cx, axis.name)
    unsolved = {each.name: each for each in axes if each.name not in sizes.solved}
    values = ancestry([*outputs, *(each.value for each in unsolved.values())])
    # These keep the names of the longest lengths, which the values lose once the names are defined.
    types = {value: value.type for value in values}
    real_ops = {value: map_dims(value.node.op, sizes.resolve) for value in values if value.node}
    used = size_names((*types.values(), *real_ops.values()))
    if any(each.bound is None and name in used for name, each in unsolved.items()):
        raise Unsupported("a size is taken from the largest of a tensor's entries; use the size of the padded input")
    for axis in axes:
        if axis.name in unsolved:
            _define(sizes, axis.name, 1 if axis.bound is None else sizes.resolve(axis.bound))
        elif axis.bound is not None:  # PyTorch itself fails unless the longest length is that size
            sizes.same(axis.bound, dims.symbol(axis.name), "the padded length and the longest length")
    shown = size_names(tuple(types[value] for value in outputs)) & unsolved.keys()
    if any(unsolved[name].is_slice for name in shown):
        raise Unsupported("the size of an output is taken from a tensor's entries; mask it instead of slicing it")
    if shown:
        cx.builder.note("changed", "Where PyTorch's output ends at the longest length, this one is padded at the end.")
    return _Widening(cx, {name: each.value for name, each in unsolved.items()}, types, real_ops).rewritten(outputs)


def _define(sizes: Sizes, name: str, size: Dim) -> None:
    sizes.solved = {other: dims.substitute(each, {name: size}) for other, each in sizes.solved.items()} | {name: size}


def _prefer_input_names(cx: Context, name: str) -> None:
    """An input's axis that was found equal to a longest length keeps its own name."""
    longest_names = {each.name for each in cx.ragged_axes.values()}
    for other, size in cx.sizes.solved.items():
        if size == dims.symbol(name) and other not in longest_names:
            del cx.sizes.solved[other]
            _define(cx.sizes, name, dims.symbol(other))
            return


class _Widening(Rewriter):
    def __init__(
        self, cx: Context, longest: Mapping[str, Value], types: Mapping[Value, TensorType], real_ops: Mapping[Value, Op]
    ) -> None:
        super().__init__()
        self._types, self._real_ops = types, real_ops
        self._padder = Padder(
            cx.builder,
            padded={name: cx.sizes.resolve(dims.symbol(name)) for name in longest},
            real_size=lambda name: self.rewritten([longest[name]])[0],
            refusal=_refusal,
            padding_is_seen=True,
        )

    def rebuild(self, value: Value, op: Op, inputs: list[Value]) -> Sequence[Value] | None:
        real_op, types = self._real_ops[value], [self._types[each] for each in value.inputs]
        if self._padder.varies(real_op, *types):
            return self._padder.apply(real_op, inputs, types)
        return super().rebuild(value, op, inputs)


def _refusal(why: str) -> Unsupported:
    return Unsupported(
        f"an axis that ends at the longest length cannot be padded, since {why}; "
        "give pad_packed_sequence a total_length"
    )
