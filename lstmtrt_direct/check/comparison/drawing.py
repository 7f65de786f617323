"""Valid random inputs, the same on every run, for when the user gives none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.signature import Signature, concrete_shape
from ...schema import Model, Port, dims, ops
from ...schema.base import NDArray
from .sizes import usual_sizes
from .trial import Stacked

CHUNKS = 3


@dataclass(frozen=True)
class Style:
    """How the rows are filled. `longest` and `shortest` are shares of the padded length."""

    longest: float = 1
    shortest: float = 1 / 3
    shuffled: bool = False
    positive: bool = False
    scale: float = 1


SORTED = Style()
LOUD = Style(scale=30)  # saturates the gates, so that a chaotic layer follows its input
# From what shows most faults to what most models accept. A full row hides a padded length taken for the longest one.
NO_FULL_ROW = (
    Style(longest=0.75, shuffled=True),
    Style(longest=0.75),
    Style(longest=0.75, positive=True),
    Style(longest=0.75, shortest=0.75),
)
A_FULL_ROW = (Style(shuffled=True), SORTED, Style(shortest=0.75, positive=True), Style(shortest=1, positive=True))


def draw_inputs(model: Model, signature: Signature) -> Stacked:
    """At the usual sizes, and as most models accept them."""
    return draw(model, signature, usual_sizes(signature), SORTED, CHUNKS if model.state_count else 1)


def draw(
    model: Model, signature: Signature, sizes: Mapping[str, int], style: Style, calls: int, seed: int = 0
) -> Stacked:
    rng = np.random.default_rng(seed)
    padding_values = _padding_values(model)
    ports = signature.user_inputs
    shapes = [concrete_shape(port, sizes) for port in ports]
    steps = sizes.get("time") or min((shape[1] for shape in shapes if len(shape) > 1), default=1)

    def one(port: Port, shape: tuple[int, ...]) -> NDArray:
        limits = [limit for limit in signature.limits if limit.input == port.name]
        highest = min((dims.fixed(dims.substitute(limit.highest, sizes)) for limit in limits), default=None)
        is_lengths = any(limit.meaning.startswith("lengths") for limit in limits)
        if is_lengths or (highest is None and len(shape) == 1 and port.dtype.startswith("int")):
            return _lengths(int(np.prod(shape)), highest or steps, style).reshape(shape)
        x: NDArray
        if highest is not None:
            x = rng.integers(min(1, highest), highest + 1, shape)
        elif port.dtype == "float32":
            x = np.asarray(
                style.scale * (rng.uniform(0.1, 0.9, shape) if style.positive else rng.standard_normal(shape))
            )
        else:
            x = np.ones(shape)
        padding = 0 if highest is None and port.dtype != "float32" else padding_values.get(port.value)
        if padding is not None and len(shape) > 1 and (highest is None or 0 <= padding <= highest):
            rows = x.swapaxes(0, 1) if str(port.shape[0]) == "time" else x
            for row, length in zip(rows, _lengths(len(rows), rows.shape[1], style)):
                row[length:] = padding
        return x

    return [np.stack([one(port, shape) for _ in range(calls)]).astype(port.dtype) for port, shape in zip(ports, shapes)]


def like_examples(inputs: Stacked, examples: Sequence[NDArray] | None) -> Stacked:
    """Drawn inputs with the examples' scalars, and with integers that fit the examples' types."""

    def like(x: NDArray, example: NDArray) -> NDArray:
        if not example.ndim:
            return np.full_like(x, example)
        return np.minimum(x, min(np.iinfo(example.dtype).max, 2**31 - 1)) if example.dtype.kind in "iu" else x

    return list(map(like, inputs, examples)) if examples and len(examples) == len(inputs) else inputs


def _lengths(rows: int, steps: int, style: Style) -> NDArray:
    """Falling, as packed sequences may require, unless they are shuffled."""
    longest, shortest = (max(int(steps * share), 1) for share in (style.longest, style.shortest))
    falling = np.linspace(longest, shortest, rows).round().astype(np.int64)
    return np.roll(falling, 1) if style.shuffled else falling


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
