"""Rewrites a model with an open time axis as one of a fixed, longer length, with the real length as an input.

Every tensor is padded at the end of the axes that depend on time, and the padding may hold anything, NaN included.
Ops that work step by step need no change. Those that look along such an axis first blank its padding.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from .._errors import Unsupported
from ..schema import Builder, Dim, Graph, Model, Node, Value, compose, dims, ops
from ..schema.base import STORED_TYPE, TensorType, with_sizes
from ..schema.model import LENGTH_INPUT
from ..schema.sizes import Sizes

T = TypeVar("T")

_NEUTRAL = {"sum": 0, "mean": 0, "prod": 1, "max": -float("inf"), "min": float("inf")}
_LARGEST_INT = 2**31 - 1


def bucketed(model: Model, axis: str, length: int) -> Model:
    """Its outputs start with those of `model`. Raises Unsupported where that cannot be had."""
    for port in (*model.inputs, *model.output_ports()):
        if sum(axis in dims.names(size) for size in port.shape) > 1:
            raise Unsupported(f"{port.name!r} has more than one axis that depends on {axis}; build with buckets=False")
    builder = Builder()
    builder.sizes = Sizes()
    inputs = [builder.input(port.name, port.dtype, with_sizes(port.shape, {axis: length})) for port in model.inputs]
    real_length = builder.input(LENGTH_INPUT, "int32", [1]).reshape()
    outputs = _Padder(builder, axis, length, real_length).run(model.graph, inputs)
    return Model(graph=builder.graph(outputs), outputs=model.outputs)


class _Padder:
    def __init__(self, builder: Builder, axis: str, length: int, real_length: Value) -> None:
        self.builder, self.axis, self.length, self.real_length = builder, axis, length, real_length

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        types = graph.infer(Sizes())
        values = {port.value: value for port, value in zip(graph.inputs, inputs)}
        for node in graph.nodes:
            with self.builder.at(node.origin):
                self._check_growing(types[node.outputs[0]])
                results = self._rewritten(node, [values[each] for each in node.inputs], types)
            values.update(zip(node.outputs, results))
        return [values[each] for each in graph.outputs]

    def _rewritten(self, node: Node, inputs: list[Value], types: Mapping[int, TensorType]) -> Sequence[Value]:
        op, shapes = node.op, [types[value].shape for value in node.inputs]
        if isinstance(op, ops.Recurrent) and self._varies(shapes[0][0]):
            return self._recurrent(op, inputs, shapes[0][0])
        if isinstance(op, ops.Decode):
            return self._decode(op, inputs)
        if isinstance(op, ops.Size) and self._varies(op.size):
            return [self._real(op.size)]
        if isinstance(op, ops.PlainOp) and self._looks_along(op, [types[value] for value in node.inputs]):
            return [self._plain(op, inputs, shapes, types[node.outputs[0]].shape)]
        if isinstance(op, ops.Slice | ops.Pad) and self._varies(
            *(op.start, op.size) if isinstance(op, ops.Slice) else (op.before, op.after)
        ):
            return [self._plain(op, inputs, shapes, types[node.outputs[0]].shape)]
        return self.builder.apply(self._at_full_length(op), *inputs)

    def _plain(self, op: ops.PlainOp, inputs: list[Value], shapes: Sequence[dims.Shape], result: dims.Shape) -> Value:
        x, shape, full = inputs[0], shapes[0], self._at_full_length(op)
        match op:
            case ops.Reduce(function="mean"):
                total = self._blanked(x, shape, op.axes, 0).reduce("sum", op.axes, keep=True)
                return total / self._real(dims.product(shape[axis] for axis in op.axes))
            case ops.Reduce():
                return self._blanked(x, shape, op.axes, _NEUTRAL[op.function]).apply(full)
            case ops.Softmax() | ops.ArgMax():
                return self._blanked(x, shape, [op.axis], _NEUTRAL["max"]).apply(full)
            case ops.TopK():
                return self._blanked(x, shape, [op.axis], _NEUTRAL["max" if op.largest else "min"]).apply(full)
            case ops.CumSum():
                return self._blanked(x, shape, [op.axis], 0).apply(full)
            case ops.Normalize():
                mean = ops.Reduce(function="mean", axes=op.axes)
                centred = x - self._plain(mean, [x], shapes, result)
                return centred / (self._plain(mean, [centred * centred], shapes, result) + op.epsilon).unary("sqrt")
            case ops.MatMul():
                right = self._blanked(inputs[1], shapes[1], [len(shapes[1]) - 2], 0)
                return self._blanked(x, shape, [x.rank - 1], 0) @ right
            case ops.Convolve() | ops.Pool():
                return self._windowed(op, x, shape)
            case ops.ConvolveTransposed():
                return self._blanked(x, shape, range(2, x.rank), 0).apply(full)
            case ops.Slice():
                if isinstance(op.start, int) and op.step > 0:
                    return x.apply(full)
                return x.take(self._real(op.start) + op.step * self._positions(op.size), op.axis)
            case ops.Pad():
                return self._pad(op, x, shape[op.axis])
            case ops.Concat():
                return self._concat(op, inputs, shapes, result[op.axis])
            case ops.Gather() | ops.GatherAlong():
                return x.apply(full, inputs[1].binary("min", self._real(shape[op.axis] - 1)))
            case ops.Reshape():
                return self._reshape(x, shape, result)
        raise self._refusal(f"{type(op).__name__} looks along it")

    def _recurrent(self, op: ops.Recurrent, inputs: list[Value], time: Dim) -> Sequence[Value]:
        x, padding, state = op.unpack(inputs)
        if op.padding == "mask" and padding is not None:
            mask = padding & (self._positions(time) < self._real(time)).unsqueeze(1)
            return self.builder.apply(op, x, mask, *state)
        lengths = self._real(time).broadcast(x.shape[1]) if padding is None else padding.binary("min", self._real(time))
        # What a step past the real length outputs is free, and the previous output is the cheaper.
        padded_output = "previous" if padding is None and not state else op.padded_output
        return self.builder.apply(
            op.model_copy(update={"padding": "lengths", "padded_output": padded_output}), x, lengths, *state
        )

    def _decode(self, op: ops.Decode, inputs: list[Value]) -> Sequence[Value]:
        step = self.builder.subgraph()
        ports = [step.input(port.name, port.dtype, self._at_full_length(port.shape)) for port in op.step.inputs]
        real_length = step.input(LENGTH_INPUT, STORED_TYPE["int"], [])
        outputs = _Padder(step, self.axis, self.length, real_length).run(op.step, ports)
        return self.builder.apply(op.model_copy(update={"step": step.graph(outputs)}), *inputs, self.real_length)

    def _windowed(self, op: ops.Convolve | ops.Pool, x: Value, shape: dims.Shape) -> Value:
        fill = _NEUTRAL["max"] if isinstance(op, ops.Pool) and op.function == "max" else 0

        def applied(x: Value) -> Value:
            if not self._varies(*sum(op.pads, ())):
                return self._blanked(x, shape, range(2, x.rank), fill).apply(self._at_full_length(op))
            for axis, (before, after) in enumerate(op.pads, 2):
                x = self._pad(ops.Pad(axis=axis, before=before, after=after, value=fill), x, shape[axis])
            return x.apply(op.model_copy(update={"pads": ((0, 0),) * len(op.pads)}))

        if isinstance(op, ops.Pool) and op.function == "mean":
            return applied(x) / applied(compose.full(self.builder, (1, 1, *x.shape[2:]), 1.0))
        return applied(x)

    def _pad(self, op: ops.Pad, x: Value, size: Dim) -> Value:
        source, last = self._positions(op.before + size + op.after) - self._real(op.before), self._real(size - 1)
        if op.mode == "reflect":
            return x.take(last - (source.unary("abs") - last).unary("abs"), op.axis)
        edged = x.take(source.binary("min", last), op.axis)
        outside = _along((source < 0) | (source > last), op.axis, x.rank)
        return edged if op.mode == "edge" else compose.where(outside, self.builder.operand(op.value, x.kind), edged)

    def _concat(self, op: ops.Concat, parts: list[Value], shapes: Sequence[dims.Shape], total: Dim) -> Value:
        """Join the padded parts, then close the gaps."""
        position = source = self._positions(total)
        end: Dim = 0
        for part, shape in zip(parts[:-1], shapes):
            end += shape[op.axis]
            gap = self.builder.operand(part.shape[op.axis]) - self._real(shape[op.axis])
            source = source + compose.where(position < self._real(end), 0, gap)
        return compose.concat(parts, op.axis).take(source, op.axis)

    def _reshape(self, x: Value, shape: dims.Shape, result: dims.Shape) -> Value:
        """Where the padding would not end up at the end of an axis, each entry is looked up by its real offset."""
        ours, theirs = ([axis for axis, size in enumerate(each) if self._varies(size)] for each in (shape, result))
        if len(ours) != 1 or len(theirs) != 1:
            raise self._refusal(f"the reshape from {shape} to {result} mixes several such axes")
        (source_axis,), (target_axis,) = ours, theirs
        outer, inner = dims.product(result[:target_axis]), dims.product(result[target_axis:])
        if outer == dims.product(shape[:source_axis]):
            return x.reshape(*self._at_full_length(result))
        offset = self._positions(outer).unsqueeze(1) * self._real(inner) + self._positions(inner)
        row = dims.product(shape[source_axis:])
        padding = self.builder.operand(self._at_full_length(row)) - self._real(row)
        return x.reshape(-1).take(offset + offset // self._real(row) * padding).reshape(*self._at_full_length(result))

    def _looks_along(self, op: ops.PlainOp, inputs: Sequence[TensorType]) -> bool:
        return any(
            self._varies(size) and op.follow(inputs, position, axis) is None
            for position, tensor in enumerate(inputs)
            for axis, size in enumerate(tensor.shape)
        )

    def _blanked(self, x: Value, shape: dims.Shape, axes: Sequence[int], fill: float) -> Value:
        blank = fill if x.kind == "float" else max(min(fill, _LARGEST_INT), -_LARGEST_INT)
        for axis in axes:
            if self._varies(shape[axis]):
                is_real = _along(self._positions(shape[axis]) < self._real(shape[axis]), axis, x.rank)
                x = compose.where(is_real, x, self.builder.operand(blank, x.kind))
        return x

    def _check_growing(self, tensor: TensorType) -> None:
        for size in filter(self._varies, tensor.shape):
            others = dict.fromkeys(dims.names(size), 2)
            at = [dims.fixed(dims.substitute(size, {**others, self.axis: n})) for n in range(1, self.length + 1)]
            if at[-1] < max(*at, 1):
                raise self._refusal(f"the size {size} does not grow with it")

    def _varies(self, *sizes: Dim) -> bool:
        return self.axis in dims.names(*sizes)

    def _at_full_length(self, item: T) -> T:
        return with_sizes(item, {self.axis: self.length})

    def _positions(self, size: Dim) -> Value:
        return compose.arange(self.builder, self._at_full_length(size))

    def _real(self, size: Dim) -> Value:
        """A size's value for the real length, as a scalar tensor."""
        return dims.fold(
            size,
            lambda name: self.real_length if name == self.axis else self.builder.operand(dims.symbol(name)),
            self.builder.constant,
            Value.__floordiv__,
            lambda a, b: a.binary("min", b),
        )

    def _refusal(self, why: str) -> Unsupported:
        return Unsupported(f"{self.axis} cannot be padded to a bucket's length, since {why}; build with buckets=False")


def _along(vector: Value, axis: int, rank: int) -> Value:
    return vector.reshape(-1, *[1] * (rank - axis - 1))
