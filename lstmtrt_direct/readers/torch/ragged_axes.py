"""Removes the sizes that depend on the data, such as the time axis that pad_packed_sequence gives.

While a model is read, such an axis has a size of its own, "longest", so the graph is exactly PyTorch's. Here it
grows to the padded length. Each tensor then lies in the leading corner of a larger one, whose other entries mean
nothing, and every op that looks along the axis is rewritten to leave them out.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

from ..._errors import Unsupported
from ...schema import Value, compose, dims, ops
from ...schema.base import map_dims, size_names
from ...schema.dims import Dim, Shape
from ...schema.op import Op
from ...schema.sizes import Sizes
from .context import Context
from .tensor import ancestors

_ADVICE = "give pad_packed_sequence a total_length"
_NEUTRAL = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}
_UNAFFECTED = ops.Binary | ops.Unary | ops.Activate | ops.Select | ops.Cast | ops.Transpose | ops.Broadcast
_LOOKUPS = ops.Gather | ops.GatherAlong  # their indices stay inside the corner wherever PyTorch accepts them


def with_padded_lengths(cx: Context, outputs: Sequence[Value]) -> list[Value]:
    sizes = cx.sizes
    for longest in cx.longest.values():
        _prefer_input_names(cx, longest.name)
    still_open = {each.name: each for each in cx.longest.values() if each.name not in sizes.solved}
    values = ancestors([*outputs, *(each.value for each in still_open.values())])
    shapes = {value: value.shape for value in values}
    resolved = {value: map_dims(value.node.op, sizes.resolve) for value in values if value.node}
    used = size_names(tuple(shapes.values())) | size_names(tuple(resolved.values()))
    if any(each.bound is None and name in used for name, each in still_open.items()):
        raise Unsupported("a size is taken from the largest of a tensor's entries; use the size of the padded input")
    widening = _Widening(cx, {name: each.value for name, each in still_open.items()})
    for shape in set(shapes.values()):
        widening.check_growth(shape)
    for longest in cx.longest.values():
        if longest.name in still_open:
            _define(sizes, longest.name, 1 if longest.bound is None else sizes.resolve(longest.bound))
        elif longest.bound is not None:  # PyTorch itself fails unless the longest length is that size
            sizes.same(longest.bound, dims.symbol(longest.name), "the padded length and the longest length")
    for value, op in resolved.items():
        if value not in widening.new:
            widening.rewrite(value, op, values, shapes)
    if any(widening.is_open(size) for value in outputs for size in shapes[value]):
        cx.builder.note("changed", "Where PyTorch's output ends at the longest length, this one is padded at the end.")
    return [widening.new.get(value, value) for value in outputs]


def _define(sizes: Sizes, name: str, size: Dim) -> None:
    sizes.solved = {other: dims.substitute(each, {name: size}) for other, each in sizes.solved.items()} | {name: size}


def _prefer_input_names(cx: Context, name: str) -> None:
    """An input's axis that was found equal to a longest length keeps its own name."""
    longest_names = {each.name for each in cx.longest.values()}
    for other, size in cx.sizes.solved.items():
        if size == dims.symbol(name) and other not in longest_names:
            del cx.sizes.solved[other]
            _define(cx.sizes, name, dims.symbol(other))
            return


class _Widening:
    def __init__(self, cx: Context, longest: Mapping[str, Value]) -> None:
        self.cx, self.longest = cx, longest
        self.new: dict[Value, Value] = {}

    def is_open(self, size: Dim) -> bool:
        return not dims.names(size).isdisjoint(self.longest)

    def check_growth(self, shape: Shape) -> None:
        for size in filter(self.is_open, shape):
            trials = [
                self.cx.sizes.example(dims.substitute(size, dict.fromkeys(self.longest, n))) for n in range(1, 99)
            ]
            if None in trials or trials != sorted(trials, key=lambda each: each or 0):
                raise Unsupported(f"the size {size} does not grow with the longest length; {_ADVICE}")

    def rewrite(self, value: Value, op: Op, values: Sequence[Value], shapes: Mapping[Value, Shape]) -> None:
        assert value.node
        inputs, before = [self.new.get(each, each) for each in value.inputs], [shapes[each] for each in value.inputs]
        affected = not size_names((op, *before)).isdisjoint(self.longest)
        if not affected and all(new is old for new, old in zip(inputs, value.inputs)):
            return
        with self.cx.builder.at(value.node.origin):
            results = self._rewritten(op, inputs, before) if affected else self.cx.builder.apply(op, *inputs)
        siblings = [each for each in values if each.node is value.node] if len(results) > 1 else [value]
        self.new |= {each: results[value.node.outputs.index(each.id)] for each in siblings}

    def _rewritten(self, op: Op, inputs: list[Value], shapes: list[Shape]) -> Sequence[Value]:
        x, shape = (inputs[0], shapes[0]) if inputs else (self.cx.value(0), ())
        match op:
            case ops.Size():
                return [self._true(op.size)]
            case ops.Reshape():
                return [self._reshaped(x, shape, op.shape)]
            case ops.Slice() if self.is_open(op.start):
                return [x.take(compose.arange(x.builder, op.size) * op.step + self._true(op.start), op.axis)]
            case ops.Reduce(function="mean"):
                count = self._true(dims.product(shape[axis] for axis in op.axes))
                return [self._masked(x, shape, op.axes, 0).reduce("sum", op.axes, keep=True) / count]
            case ops.Normalize():
                mean = ops.Reduce(function="mean", axes=op.axes)
                centred = x - self._rewritten(mean, [x], [shape])[0]
                variance = self._rewritten(mean, [centred * centred], [shape])[0]
                return [centred / (variance + op.epsilon).unary("sqrt")]
            case ops.Reduce():
                inputs = [self._masked(x, shape, op.axes, _NEUTRAL[op.function])]
            case ops.Softmax() | ops.ArgMax():
                inputs = [self._masked(x, shape, [op.axis], -math.inf)]
            case ops.TopK():
                inputs = [self._masked(x, shape, [op.axis], -math.inf if op.largest else math.inf)]
            case ops.CumSum():
                inputs = [self._masked(x, shape, [op.axis], 0)]
            case ops.MatMul():
                inputs = [
                    self._masked(each, its, [each.rank - 1 - n], 0) for n, (each, its) in enumerate(zip(inputs, shapes))
                ]
            case ops.Convolve() | ops.ConvolveTransposed():
                inputs = [self._masked(x, shape, range(2, x.rank), 0)]
            case ops.Pool() if op.function == "max" or not any(after for _, after in op.pads):
                inputs = [self._masked(x, shape, range(2, x.rank), -math.inf if op.function == "max" else 0)]
            case ops.Pad() if not self.is_open(op.before) and (
                op.mode == "constant" or not self.is_open(shape[op.axis])
            ):
                inputs = [self._masked(x, shape, [op.axis], op.value)]
            case ops.Concat() if any(self.is_open(each[op.axis]) for each in shapes[:-1]):
                return [self._joined(inputs, [each[op.axis] for each in shapes], op.axis)]
            case ops.Recurrent(padding="none") if self.is_open(shape[0]):
                lengths = self._true(shape[0]).broadcast(x.shape[1])
                return compose.recurrent(op.cell, x, inputs[1:], reverse=op.reverse, lengths=lengths)
            case ops.Recurrent() | ops.CellStep() | ops.Slice() | ops.Concat() | ops.Range():
                pass
            case _ if not isinstance(op, _UNAFFECTED | _LOOKUPS):
                raise Unsupported(f"{type(op).__name__} looks along an axis that ends at the longest length; {_ADVICE}")
        return self.cx.builder.apply(op, *inputs)

    def _true(self, size: Dim) -> Value:
        """The size as PyTorch has it, computed at run time."""

        def named(name: str) -> Value:
            if name in self.longest:
                return self.new.get(self.longest[name], self.longest[name])
            return self.cx.value(dims.symbol(name))

        return dims.fold(size, named, self.cx.value, lambda a, b: a // b, lambda a, b: a.binary("min", b))

    def _masked(self, x: Value, shape: Shape, axes: Sequence[int], fill: float) -> Value:
        for axis in axes:
            if self.is_open(shape[axis]):
                inside = compose.arange(x.builder, x.shape[axis]) < self._true(shape[axis])
                entry = fill if x.kind == "float" else int(max(min(fill, 2**31 - 1), 1 - 2**31))
                x = compose.where(inside.reshape(-1, *[1] * (x.rank - axis - 1)), x, x.builder.operand(entry, x.kind))
        return x

    def _joined(self, parts: Sequence[Value], true_sizes: Sequence[Dim], axis: int) -> Value:
        joined = compose.concat(parts, axis)
        position = source = compose.arange(joined.builder, joined.shape[axis])
        end: Dim = 0
        for part, size in zip(parts[:-1], true_sizes):
            end = end + size
            source = source + compose.where(position < self._true(end), 0, part.shape[axis] - self._true(size))
        return joined.take(source, axis)

    def _reshaped(self, x: Value, old: Shape, new: Shape) -> Value:
        """Where an open axis is merged or split, each entry is looked up at its true position."""
        for split_old, split_new in _groups(old, new):
            if all(not self.is_open(size) for size in (*old[split_old][1:], *new[split_new][1:])):
                continue
            return self._gathered(x, old, new)
        return x.reshape(*new)

    def _gathered(self, x: Value, old: Shape, new: Shape) -> Value:
        shared = next((n for n in range(min(len(old), len(new))) if old[-1 - n] != new[-1 - n]), 0)
        old, new, rest = old[: len(old) - shared], new[: len(new) - shared], x.shape[x.rank - shared :]
        steps = [
            compose.arange(x.builder, size).reshape(size, *[1] * (len(new) - axis - 1)) for axis, size in enumerate(new)
        ]
        flat = reduce(lambda total, each: total * self._true(each[0]) + each[1], zip(new, steps), self.cx.value(0))
        source, stride = self.cx.value(0), self.cx.value(1)
        for axis in reversed(range(len(old))):
            true_size = self._true(old[axis])
            source, stride = source + (flat - flat // true_size * true_size) * stride, stride * x.shape[axis]
            flat = flat // true_size
        return x.reshape(dims.product(x.shape[: len(old)]), *rest).take(source)


def _groups(old: Shape, new: Shape) -> list[tuple[slice, slice]]:
    """The smallest runs of axes that hold the same entries before and after a reshape, axes of size 1 apart."""
    cuts = [
        (a, b)
        for a in range(len(old))
        for b in range(len(new))
        if old[a] != 1 and new[b] != 1 and dims.product(old[:a]) == dims.product(new[:b])
    ] or [(0, 0)]
    return [(slice(a, c), slice(b, d)) for (a, b), (c, d) in zip(cuts, [*cuts[1:], (len(old), len(new))])]
