"""Layers that combine several tensors, and their masks."""

from collections.abc import Sequence
from functools import reduce

from ...._errors import Error, Unsupported
from ....schema import Value, compose, dims
from ....schema.ops.elementwise import BinaryName
from ..call import Call, Context, MaskedValue
from ..layer import Layer
from ..table import translates
from .normalization import unit_length

_FUNCTIONS: dict[str, BinaryName] = {
    "Add": "add", "Subtract": "sub", "Multiply": "mul", "Average": "add", "Maximum": "max", "Minimum": "min",
}  # fmt: skip


@translates("Merging", *_FUNCTIONS)
class Merge(Layer):
    def translate(self, call: Call) -> list[MaskedValue]:
        function = _FUNCTIONS[self.saved.kind]
        inputs = call.exactly(2) if function == "sub" else call.tensors
        rank = max(x.value.rank for x in inputs)
        masks = [x.mask for x in inputs if x.mask is not None]
        by_union = _masks_unite(call.context, inputs)
        values = [_with_rank(x.value, rank) for x in inputs]
        # An input that gains axes loses its mask on the way to the arithmetic.
        real = [x.mask.unsqueeze(-1) if x.mask is not None and x.value.rank == rank else None for x in inputs]
        if by_union and function == "mul":
            y = _product_of_real(values, real)
        elif by_union and function in ("max", "min"):
            y = _extreme_of_real(function, values, real)
        else:
            y = reduce(lambda a, b: a.binary(function, b), values)
        if self.saved.kind == "Average":
            y = y / len(inputs)
        return [MaskedValue(y, _joined(masks, len(inputs), by_union) if call.passes_masks_on else None)]


@translates("Merging", "Concatenate")
class Concatenate(Layer):
    axis: int = -1

    def translate(self, call: Call) -> list[MaskedValue]:
        inputs = call.tensors
        y = compose.concat([x.value for x in inputs], self.axis)
        if not call.passes_masks_on:
            return [MaskedValue(y)]
        by_union = _masks_unite(call.context, inputs)
        steps = [self._step_mask(x, by_union) for x in inputs]
        if y.axis(self.axis) == y.rank - 1:
            return [MaskedValue(y, _joined([mask for mask in steps if mask is not None], len(inputs), by_union))]
        filled = [
            compose.full(y.builder, x.value.shape[:-1], True) if mask is None else mask
            for x, mask in zip(inputs, steps)
        ]
        return [MaskedValue(y, compose.concat(filled, y.axis(self.axis)))]

    def _step_mask(self, x: MaskedValue, by_union: bool) -> Value | None:
        if x.mask is None or x.mask.rank == x.value.rank - 1:
            return x.mask
        if x.mask.rank != x.value.rank:
            raise Unsupported(f"a mask of shape {x.mask.shape} does not fit its tensor, of shape {x.value.shape}")
        return x.mask.reduce("max" if by_union else "min", [-1])


@translates("Merging", "Dot")
class Dot(Layer):
    axes: int | tuple[int, int]
    normalize: bool = False

    def translate(self, call: Call) -> list[MaskedValue]:
        a, b = (x.value.cast("float") for x in call.exactly(2))
        axes = (self.axes, self.axes) if isinstance(self.axes, int) else self.axes
        a_axis, b_axis = a.axis(axes[0]), b.axis(axes[1])
        if 0 in (a_axis, b_axis):
            raise Error("a Dot cannot sum over the batch axis")
        if max(a.rank, b.rank) > 3 and call.context.version.number < (
            (2, 2, 5) if call.context.version.is_standalone else (2, 4)
        ):
            raise Unsupported(f"the Dot of {call.context.version} is supported on tensors of up to 3 axes")
        if self.normalize:
            a, b = unit_length(a, [a_axis]), unit_length(b, [b_axis])
        a, b = a.move(a_axis, -1), b.move(b_axis, 1)
        rows, columns = a.shape[1:-1], b.shape[2:]
        product = a.reshape(a.shape[0], dims.product(rows), a.shape[-1]) @ b.reshape(
            *b.shape[:2], dims.product(columns)
        )
        return [MaskedValue(product.reshape(product.shape[0], *((*rows, *columns) or (1,))))]


def _masks_unite(context: Context, inputs: Sequence[MaskedValue]) -> bool:
    """From Keras 3.4 on, a step is real if it is real in any input. In Keras 2 it must be real in all."""
    return any(x.mask is not None for x in inputs) and context.since(3, 4)


def _joined(masks: Sequence[Value], count: int, by_union: bool) -> Value | None:
    if not masks or (by_union and len(masks) < count):
        return None
    return reduce(lambda a, b: a | b if by_union else a & b, dict.fromkeys(masks))


def _with_rank(x: Value, rank: int) -> Value:
    """Keras adds missing axes after the batch axis."""
    return x.reshape(*x.shape[:1], *[1] * (rank - x.rank), *x.shape[1:])


def _product_of_real(values: Sequence[Value], real: Sequence[Value | None]) -> Value:
    factors = [x if mask is None else compose.where(mask, x, 1.0) for x, mask in zip(values, real)]
    y = reduce(lambda a, b: a * b, factors)
    any_real = _joined([mask for mask in real if mask is not None], len(real), by_union=True)
    return y if any_real is None else compose.where(any_real, y, 0.0)


def _extreme_of_real(function: BinaryName, values: Sequence[Value], real: Sequence[Value | None]) -> Value:
    y, y_real = values[0], real[0]
    for x, x_real in zip(values[1:], real[1:]):
        x = x if x_real is None else compose.where(x_real, x, y)
        y = y if y_real is None else compose.where(y_real, y, x)
        y, y_real = y.binary(function, x), None if x_real is None or y_real is None else x_real | y_real
    return y
