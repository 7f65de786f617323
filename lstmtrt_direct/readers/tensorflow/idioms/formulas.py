"""Functions that TensorFlow 1 has no op for, and what is left of dropout that keeps everything."""

import numpy as np

from ....schema import Activation, Value, compose, ops
from ....schema.activation import SIGMOID
from ....schema.matching import ancestry, behind, is_op, op_of, operands, uniform, with_array, with_number
from ..probe import concrete_shape, probe


def times_one(value: Value) -> Value | None:
    for x, factor in (*operands(value, "mul"), *operands(value, "div")):
        source = behind(factor, ops.Cast)
        if x.type == value.type and uniform(source) == 1:
            return x
    return None


def plain_select(value: Value) -> Value | None:
    """A choice with no negation in its condition, or no choice at all."""
    if not isinstance(op_of(value), ops.Select):
        return None
    condition, yes, no = value.inputs
    if (side := uniform(condition)) is not None:
        return (yes if side else no).broadcast(*value.shape)
    source = behind(condition, ops.Reshape)
    return compose.where(source.inputs[0].reshape(*condition.shape), no, yes) if is_op(source, "not") else None


def leaky_relu(value: Value) -> Value | None:
    """max(alpha * x, x)"""
    for scaled, x in operands(value, "max"):
        found = with_number(scaled, "mul")
        if found and found[0] is x and x.kind == "float" and 0 <= found[1] <= 1:
            return x.activate(Activation(name="leaky_relu", alpha=found[1]))
    return None


def swish(value: Value) -> Value | None:
    """x * sigmoid(x)"""
    for x, gate in operands(value, "mul"):
        if op_of(gate) == ops.Activate(activation=SIGMOID) and gate.inputs[0] is x:
            return x.activate(Activation(name="silu"))
    return None


def hard_sigmoid(value: Value) -> Value | None:
    """clip(alpha * x + beta, 0, 1)"""
    line, low, high = clipped(value)
    shifted = with_number(line, "add") if (low, high) == (0, 1) and value.kind == "float" else None
    scaled = shifted and with_number(shifted[0], "mul")
    if shifted and scaled:
        return scaled[0].activate(Activation(name="hard_sigmoid", alpha=scaled[1], beta=shifted[1]))
    return None


def clipped(value: Value) -> tuple[Value, float | None, float | None]:
    """x, low and high of clip(x, low, high); or the value itself and no bounds."""
    if (raised := with_number(value, "max")) and (capped := with_number(raised[0], "min")):
        return capped[0], raised[1], capped[1]
    if (capped := with_number(value, "min")) and (raised := with_number(capped[0], "max")):
        return raised[0], raised[1], capped[1]
    return value, None, None


def layer_norm(value: Value) -> Value | None:
    """x * scale + (offset - mean * scale), where scale = gain / sqrt(variance + epsilon)"""
    for product, shift in operands(value, "add"):
        for offset, centre in operands(shift, "sub"):
            for x, scale in operands(product, "mul"):
                mean = next((mean for mean, other in operands(centre, "mul") if other is scale), None)
                inverse, gain = with_array(scale, "mul") or (scale, None)
                if mean is not None and (normalized := _normalized(x, mean, inverse)) is not None:
                    return (normalized if gain is None else normalized * gain) + offset
    return None


def _normalized(x: Value, mean: Value, inverse: Value) -> Value | None:
    """Each release writes tf.nn.moments differently, so the mean and the variance are checked by what they compute."""
    one, root = next(operands(inverse, "div"), (x, x))
    padded = with_number(root.inputs[0], "add") if uniform(one) == 1 and is_op(root, "sqrt") else None
    if padded is None or mean.rank != x.rank or mean.shape == x.shape:
        return None
    variance, epsilon = padded
    steps = ancestry([mean, variance], lambda each: each.inputs if each is not x and _is_rational(each) else ())
    if not all(each is x or _is_rational(each) for each in steps):
        return None
    axes = tuple(axis for axis in range(x.rank) if mean.shape[axis] != x.shape[axis])
    sample = np.random.default_rng(0).normal(1, 2, concrete_shape(x))
    for value, expected in ((mean, sample.mean(axes, keepdims=True)), (variance, sample.var(axes, keepdims=True))):
        found = probe(value, {x: sample})
        if found is None or found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-6, atol=1e-6):
            return None
    return x.normalize(axes, epsilon)


def _is_rational(value: Value) -> bool:
    """Two functions made of such ops are the same function if they agree at a random point."""
    is_arithmetic = any(is_op(value, function) for function in ("add", "sub", "mul", "div", "sum", "mean"))
    return is_arithmetic or isinstance(op_of(value), ops.Constant | ops.Reshape)
