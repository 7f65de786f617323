"""Valid random inputs, the same on every run, for when the user gives none."""

from collections.abc import Mapping

import numpy as np

from ...runtime.signature import Signature, concrete_shape
from ...schema import Model, Port, dims, ops
from ...schema.base import NDArray
from .trial import Stacked

_BATCH = 3  # enough rows for ragged lengths
_MOST_STEPS = 256
_CHUNKS = 3


def draw_inputs(model: Model, signature: Signature) -> Stacked:
    rng = np.random.default_rng(0)
    sizes = _choose_sizes(signature)
    padding_values = _padding_values(model)
    ports = signature.user_inputs
    shapes = [concrete_shape(port, sizes) for port in ports]
    steps = sizes.get("time") or min((shape[1] for shape in shapes if len(shape) > 1), default=1)

    def draw(port: Port, shape: tuple[int, ...]) -> NDArray:
        limits = [limit for limit in signature.limits if limit.input == port.name]
        highest = min((dims.fixed(dims.substitute(limit.highest, sizes)) for limit in limits), default=None)
        is_lengths = any(limit.meaning.startswith("lengths") for limit in limits)
        if is_lengths or (highest is None and len(shape) == 1 and port.dtype.startswith("int")):
            return _falling_lengths(int(np.prod(shape)), highest or steps).reshape(shape)
        x: NDArray
        if highest is not None:
            x = rng.integers(min(1, highest), highest + 1, shape)
        else:
            x = rng.standard_normal(shape) if port.dtype == "float32" else np.ones(shape)
        padding = 0 if highest is None and port.dtype != "float32" else padding_values.get(port.value)
        if padding is not None and len(shape) > 1 and (highest is None or 0 <= padding <= highest):
            _pad_rows(x, padding, time_major=str(port.shape[0]) == "time")
        return x

    chunks = range(_CHUNKS if model.state_count else 1)
    return [np.stack([draw(port, shape) for _ in chunks]).astype(port.dtype) for port, shape in zip(ports, shapes)]


def _choose_sizes(signature: Signature) -> Mapping[str, int]:
    """The engine's usual sizes, with fewer rows and steps where its ranges and the model allow."""
    usual = {axis: size for axis, (_, size, _) in signature.ranges.items()}
    quick = {
        axis: min(max(_BATCH if axis.endswith("batch") else min(size, _MOST_STEPS), low), high)
        for axis, (low, size, high) in signature.ranges.items()
    }
    return quick if all(condition.holds(quick) for condition in signature.conditions) else usual


def _falling_lengths(rows: int, longest: int) -> NDArray:
    """Sorted, as packed sequences may require."""
    return np.linspace(longest, max(longest // 3, 1), rows).round()


def _pad_rows(x: NDArray, value: float, *, time_major: bool) -> None:
    rows = x.swapaxes(0, 1) if time_major else x
    lengths = _falling_lengths(len(rows) + (len(rows) == 1), rows.shape[1])[-len(rows) :]
    for row, length in zip(rows, lengths):
        row[int(length) :] = value


def _padding_values(model: Model) -> dict[int, float]:
    """The number that each input is tested for equality with, which is how a mask is made of it."""
    holds_input = {port.value: port.value for port in model.inputs}
    scalars: dict[int, float] = {}
    found: dict[int, float] = {}
    for node in model.graph.nodes:
        op = node.op
        sources = [holds_input[value] for value in node.inputs if value in holds_input]
        numbers = [scalars[value] for value in node.inputs if value in scalars]
        if isinstance(op, ops.Constant) and op.value.size == 1:
            scalars[node.outputs[0]] = op.value.item()
        elif sources and isinstance(op, ops.Cast) and op.kind == "bool":
            found[sources[0]] = 0
        elif sources and isinstance(op, ops.Cast | ops.Reshape | ops.Transpose):
            holds_input[node.outputs[0]] = sources[0]
        elif sources and numbers and isinstance(op, ops.Binary) and op.function == "equal":
            found[sources[0]] = numbers[0]
    return found
