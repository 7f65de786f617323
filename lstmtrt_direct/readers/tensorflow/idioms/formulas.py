"""Functions that TensorFlow 1 has no op for, and what is left of dropout that keeps everything."""

from ....schema import Activation, Value, compose, ops
from ..pending import uniform
from ..values import behind, is_op, op_of, operands, with_array, with_number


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
    one, root = next(operands(inverse, "div"), (x, x))
    padded = with_number(root.inputs[0], "add") if uniform(one) == 1 and is_op(root, "sqrt") else None
    if padded is None or not (isinstance(op := op_of(mean), ops.Reduce) and op.function == "mean"):
        return None
    variance, epsilon = padded
    if op_of(variance) != op or mean.inputs[0] is not x:
        return None
    squares = operands(variance.inputs[0], "mul")
    is_centred = any(a is b and (x, mean) in operands(a, "sub") for a, b in squares)
    return x.normalize(op.axes, epsilon) if is_centred else None
