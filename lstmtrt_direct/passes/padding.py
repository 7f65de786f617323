"""Pads axes whose real size is known only at run time, and masks the ops that look along them.

Each tensor lies in the leading corner of a larger one, whose other entries may hold anything, NaN included. Ops that
work step by step need no change. Buckets use this for the time axis, and the PyTorch reader for the longest length.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

from .._errors import Unsupported
from ..schema import Builder, Dim, Graph, Value, compose, dims, ops
from ..schema.arrays import along, remainder
from ..schema.base import TensorType, size_names, with_sizes
from ..schema.dims import Shape
from ..schema.matching import behind, is_op, op_of
from ..schema.op import Op
from ..schema.sizes import Sizes

T = TypeVar("T")

_NEUTRAL = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}
_LARGEST_INT = 2**31 - 1
_MAX_TRIAL_LENGTH = 98  # of a padded size that is itself dynamic


@dataclass(frozen=True)
class Padder:
    builder: Builder
    padded: Mapping[str, Dim]  # each named size that is padded, and what it grows to
    real_size: Callable[[str], Value]  # such a size at run time, as a scalar
    refusal: Callable[[str], Unsupported]
    padding_is_seen: bool = False  # by the caller, who may count on a recurrent layer's zeros there

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Add the padded form of a graph, whose inputs are padded already."""
        types = graph.infer(Sizes())
        values = {port.value: value for port, value in zip(graph.inputs, inputs)}
        for node in graph.nodes:
            with self.builder.at(node.origin):
                results = self.apply(node.op, [values[each] for each in node.inputs], [types[v] for v in node.inputs])
            values.update(zip(node.outputs, results))
        return [values[each] for each in graph.outputs]

    def apply(self, op: Op, inputs: Sequence[Value], types: Sequence[TensorType]) -> Sequence[Value]:
        """The padded form of one node. The op and the types of its inputs are in the real sizes."""
        if not self.varies(op, *types):
            return self.builder.apply(op, *inputs)
        for result in op.output_types(Sizes(), types):
            self._check_growing(result.shape)
        if isinstance(op, ops.PlainOp) and self._needs_masking(op, types):
            return [self._masked(op, inputs, [each.shape for each in types])]
        if isinstance(op, ops.Recurrent) and self.varies(time := types[0].shape[0]):
            return self._recurrent(op, inputs, time)
        if op.subgraph is not None:
            return self._loop(op, op.subgraph, inputs)
        if isinstance(op, ops.PlainOp | ops.Recurrent | ops.CellStep):
            return self.builder.apply(self._full(op), *inputs)
        raise self.refusal(f"{type(op).__name__} looks along it")

    def varies(self, *items: object) -> bool:
        """Whether any of these sizes, shapes, types or ops depends on a padded size."""
        return not size_names(items).isdisjoint(self.padded)

    # Plain ops

    def _needs_masking(self, op: ops.PlainOp, types: Sequence[TensorType]) -> bool:
        if self.varies(op) and not isinstance(op, ops.Reshape | ops.Broadcast | ops.Range):
            return True
        return any(
            self.varies(size) and op.follow(types, position, axis) is None
            for position, tensor in enumerate(types)
            for axis, size in enumerate(tensor.shape)
        )

    def _masked(self, op: ops.PlainOp, inputs: Sequence[Value], shapes: Sequence[Shape]) -> Value:
        if isinstance(op, ops.Size):
            return self._real(op.size)
        x, shape, full = inputs[0], shapes[0], self._full(op)
        match op:
            case ops.Reduce(function="mean"):
                return self._mean(x, shape, op.axes)
            case ops.Reduce():
                return self._blanked(x, shape, op.axes, _NEUTRAL[op.function]).apply(full)
            case ops.Softmax() | ops.ArgMax():
                return self._blanked(x, shape, [op.axis], -math.inf).apply(full)
            case ops.TopK():
                return self._blanked(x, shape, [op.axis], -math.inf if op.largest else math.inf).apply(full)
            case ops.CumSum():
                return self._blanked(x, shape, [op.axis], 0).apply(full)
            case ops.Normalize():
                centred = x - self._mean(x, shape, op.axes)
                return centred / (self._mean(centred * centred, shape, op.axes) + op.epsilon).unary("sqrt")
            case ops.MatMul():
                right = self._blanked(inputs[1], shapes[1], [len(shapes[1]) - 2], 0)
                return self._blanked(x, shape, [x.rank - 1], 0) @ right
            case ops.Convolve() | ops.Pool():
                return self._windowed(op, x, shape)
            case ops.ConvolveTransposed():
                return self._blanked(x, shape, range(2, x.rank), 0).apply(full)
            case ops.Slice() if op.step > 0 and not self.varies(op.start):
                return x.apply(full)
            case ops.Slice():
                return x.take(self._real(op.start) + op.step * self._positions(op.size), op.axis)
            case ops.Pad():
                return self._pad(op, x, shape)
            case ops.Concat():
                return self._concat(inputs, [each[op.axis] for each in shapes], op.axis)
            case ops.Gather() | ops.GatherAlong():
                return x.apply(full, inputs[1].binary("min", self._real(shape[op.axis] - 1)))
            case ops.Reshape():
                return self._reshape(x, shape, op.shape)
        raise self.refusal(f"{type(op).__name__} looks along it")

    def _mean(self, x: Value, shape: Shape, axes: Sequence[int]) -> Value:
        total = self._blanked(x, shape, axes, 0).reduce("sum", axes, keep=True)
        return total / self._real(dims.product(shape[axis] for axis in axes))

    def _windowed(self, op: ops.Convolve | ops.Pool, x: Value, shape: Shape) -> Value:
        fill = -math.inf if isinstance(op, ops.Pool) and op.function == "max" else 0

        def applied(x: Value) -> Value:
            if not self.varies(op.pads):
                return self._blanked(x, shape, range(2, x.rank), fill).apply(op)
            for axis, (before, after) in enumerate(op.pads, 2):
                x = self._pad(ops.Pad(axis=axis, before=before, after=after, value=fill), x, shape)
            return x.apply(op.model_copy(update={"pads": ((0, 0),) * len(op.pads)}))

        if isinstance(op, ops.Pool) and op.function == "mean" and any(pad != (0, 0) for pad in op.pads):
            real_share = applied(compose.full(self.builder, (1, 1, *x.shape[2:]), 1.0))
            return applied(x) / compose.where(real_share > 0, real_share, 1.0)
        return applied(x)

    def _pad(self, op: ops.Pad, x: Value, shape: Shape) -> Value:
        if op.mode == "constant" and not self.varies(op):
            return self._blanked(x, shape, [op.axis], op.value).apply(op)
        size = shape[op.axis]
        source, last = self._positions(op.before + size + op.after) - self._real(op.before), self._real(size - 1)
        if op.mode == "reflect":
            return x.take(last - (source.unary("abs") - last).unary("abs"), op.axis)
        edged = x.take(source.binary("min", last), op.axis)
        outside = along((source < 0) | (source > last), op.axis, x.rank)
        return edged if op.mode == "edge" else compose.where(outside, self._entry(op.value, x), edged)

    def _concat(self, parts: Sequence[Value], sizes: Sequence[Dim], axis: int) -> Value:
        """Join the padded parts, then close the gaps."""
        joined = compose.concat(parts, axis)
        if not self.varies(*sizes[:-1]):
            return joined
        position = source = self._positions(sum(sizes))
        end: Dim = 0
        for part, size in zip(parts[:-1], sizes):
            end += size
            gap = self.builder.operand(part.shape[axis]) - self._real(size)
            source = source + compose.where(position < self._real(end), 0, gap)
        return joined.take(source, axis)

    def _reshape(self, x: Value, old: Shape, new: Shape) -> Value:
        """Where the padding would not end up at the end of an axis, each entry is looked up at its real position."""
        if not any(self.varies(before[1:], after[1:]) for before, after in _groups(old, new)):
            return x.reshape(*self._full(new))
        shared = next((n for n in range(min(len(old), len(new))) if old[-1 - n] != new[-1 - n]), 0)
        old, new, rest = old[: len(old) - shared], new[: len(new) - shared], x.shape[x.rank - shared :]
        flat = source = self.builder.constant(0)
        for axis, size in enumerate(new):
            flat = flat * self._real(size) + along(self._positions(size), axis, len(new))
        for axis in reversed(range(len(old))):
            source = source + remainder(flat, self._real(old[axis])) * dims.product(x.shape[axis + 1 : len(old)])
            flat = flat // self._real(old[axis])
        return x.reshape(dims.product(x.shape[: len(old)]), *rest).take(source)

    # Loops

    def _recurrent(self, op: ops.Recurrent, inputs: Sequence[Value], time: Dim) -> Sequence[Value]:
        x, padding, state = op.unpack(inputs)
        if op.padding == "mask" and padding is not None:
            return self.builder.apply(op, x, padding & self._is_real(time).unsqueeze(1), *state)
        steps = self._real(time)
        if padding is not None:
            return self.builder.apply(
                op, x, padding if _is_longest(steps, padding) else padding.binary("min", steps), *state
            )
        # Where a step past the real length may output anything, the previous output is the cheaper.
        padded_output = "zero" if state or self.padding_is_seen else "previous"
        limited = op.model_copy(update={"padding": "lengths", "padded_output": padded_output})
        return self.builder.apply(limited, x, steps.broadcast(x.shape[1]), *state)

    def _loop(self, op: Op, body: Graph, inputs: Sequence[Value]) -> Sequence[Value]:
        """The real sizes reach the body as further inputs. A padded step of a Scan leaves its states as they are."""
        step = self.builder.subgraph()
        ports = [step.input(port.name, port.dtype, self._full(port.shape)) for port in body.inputs]
        if not (isinstance(op, ops.Scan) and self.varies(op.steps)):
            graph = step.graph(replace(self, builder=step).run(body, ports))
            return self.builder.apply(self._full(op).with_subgraph(graph), *inputs, *step.captured)
        is_real = step.input("is_real", "bool", [])
        states, outputs = op.split(replace(self, builder=step).run(body, ports))
        graph = step.graph([*(compose.where(is_real, new, old) for new, old in zip(states, ports)), *outputs])
        at, last = op.carried + op.scanned, len(ports)  # the new sequence goes before the context
        order = (*graph.inputs[:at], graph.inputs[last], *graph.inputs[at:last], *graph.inputs[last + 1 :])
        masked = self._full(op).model_copy(update={"scanned": op.scanned + 1})
        masked_inputs = (*inputs[:at], self._is_real(op.steps), *inputs[at:], *step.captured)
        return self.builder.apply(masked.with_subgraph(graph.model_copy(update={"inputs": order})), *masked_inputs)

    # Sizes

    def _blanked(self, x: Value, shape: Shape, axes: Sequence[int], fill: float) -> Value:
        for axis in axes:
            if self.varies(shape[axis]):
                x = compose.where(along(self._is_real(shape[axis]), axis, x.rank), x, self._entry(fill, x))
        return x

    def _entry(self, number: float, like: Value) -> Value:
        fitting = number if like.kind == "float" else int(max(min(number, _LARGEST_INT), -_LARGEST_INT))
        return self.builder.operand(fitting, like.kind)

    def _check_growing(self, shape: Shape) -> None:
        """A size must be largest when the padded sizes are, or its padded tensor could not hold the real one."""
        for size in filter(self.varies, shape):
            usual = {name: self.builder.sizes.example(self._full(dims.symbol(name))) or 2 for name in dims.names(size)}
            for name in usual.keys() & self.padded.keys():
                is_fixed = isinstance(bound := self.padded[name], int)
                lengths = range(1, 1 + (dims.fixed(bound) if is_fixed else _MAX_TRIAL_LENGTH))
                trials = [dims.fixed(dims.substitute(size, usual | {name: n})) for n in lengths]
                if trials[-1] < max(*trials, 1) or not (is_fixed or trials == sorted(trials)):
                    raise self.refusal(f"the size {size} does not grow with it")

    def _full(self, item: T) -> T:
        return with_sizes(item, self.padded)

    def _positions(self, size: Dim) -> Value:
        return compose.arange(self.builder, self._full(size))

    def _is_real(self, size: Dim) -> Value:
        return self._positions(size) < self._real(size)

    def _real(self, size: Dim) -> Value:
        """A size's value without padding, as a scalar tensor."""
        return dims.fold(
            size,
            lambda name: self.real_size(name) if name in self.padded else self.builder.operand(dims.symbol(name)),
            self.builder.constant,
            Value.__floordiv__,
            lambda a, b: a.binary("min", b),
        )


def _is_longest(size: Value, lengths: Value) -> bool:
    """Whether the size is seen to be the largest of the lengths, or of those that they were picked from."""
    largest = behind(size, ops.Reshape)
    if not isinstance(op_of(largest), ops.Reduce) or not is_op(largest, "max"):
        return False
    return largest.inputs[0] in (lengths, behind(lengths, ops.Gather))


def _groups(old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """The smallest runs of axes that hold the same entries before and after a reshape, axes of size 1 apart."""
    cuts = [
        (a, b)
        for a in range(len(old))
        for b in range(len(new))
        if old[a] != 1 and new[b] != 1 and dims.product(old[:a]) == dims.product(new[:b])
    ] or [(0, 0)]
    return [(old[a:c], new[b:d]) for (a, b), (c, d) in pairwise([*cuts, (len(old), len(new))])]
