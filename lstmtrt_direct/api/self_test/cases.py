"""The small models that the self-test builds, with seeded weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...schema import Activation, Builder, Cell, Model, Value, compose, ops
from ...schema.base import NDArray
from ...schema.cell import GATES
from ...schema.scanning import scan

_FEATURES = 24
_FIXED = {"batch": 3, "time": 12}


class _Parts:
    """A model under construction, whose sequences are time-major."""

    def __init__(self) -> None:
        self.builder, self._rng = Builder(), np.random.default_rng(0)

    def weights(self, *shape: int) -> NDArray:
        return self._rng.standard_normal(shape) / (shape[0] ** 0.5 if len(shape) == 2 else 3)

    def sequence(self) -> Value:
        return self.builder.input("x", "float32", ["batch", "time", _FEATURES]).swap(0, 1)

    def cell(self, kind: Any, x: Value, hidden: int, **fields: Any) -> Cell:
        width = len(GATES[kind]) * hidden
        output = fields["projection"].shape[1] if "projection" in fields else hidden
        kernels = {"input_kernel": self.weights(int(str(x.shape[2])), width), "bias": self.weights(width)}
        return Cell(kind=kind, recurrent_kernel=self.weights(output, width), **kernels, **fields)


def _lstm(parts: _Parts, hidden: int = 32, layers: int = 2) -> Value:
    y = parts.sequence()
    for _ in range(layers):
        y = compose.recurrent(parts.cell("lstm", y, hidden), y)[0]
    return y


def _tagger(parts: _Parts) -> Value:
    tokens = parts.builder.input("tokens", "int64", ["batch", "time"])
    lengths = parts.builder.input("lengths", "int64", ["batch"])
    x = parts.builder.constant(7 * parts.weights(50, _FEATURES)).take(tokens).swap(0, 1)
    cells = [parts.cell("gru", x, 32, reset_bias=parts.weights(32)) for _ in range(2)]
    both = [compose.recurrent(cell, x, lengths=lengths, reverse=bool(n))[0] for n, cell in enumerate(cells)]
    return (compose.concat(both, 2) @ parts.weights(64, 9)).softmax()


def _old_cells(parts: _Parts) -> Value:
    y, hard = parts.sequence(), Activation(name="hard_sigmoid", alpha=0.2, beta=0.5)
    y = compose.recurrent(parts.cell("gru", y, 20, gate_activation=hard), y)[0]
    cell = parts.cell("lstm", y, 32, peepholes=parts.weights(3, 32), projection=parts.weights(32, 16), cell_clip=0.8)
    y = compose.recurrent(cell, y)[0]
    return compose.recurrent(parts.cell("rnn", y, 16), y)[0]


def _causal(parts: _Parts) -> Value:
    kernel = parts.weights(16, _FEATURES, 3) / 3
    convolve = ops.Convolve(kernel=kernel, bias=parts.weights(16), strides=(1,), dilations=(1,), pads=((2, 0),))
    y = parts.sequence().transpose(1, 2, 0).apply(convolve).transpose(2, 0, 1)
    return compose.recurrent(parts.cell("lstm", y, 32), y)[0]


def _custom_loop(parts: _Parts) -> Value:
    x, kernel = parts.sequence(), parts.weights(_FEATURES, _FEATURES)

    def step(states: Sequence[Value], entries: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        h = (entries[0] + states[0] @ kernel).activate(Activation(name="tanh"))
        return [h, states[1] + 1], [h]

    start = [compose.full(parts.builder, x.shape[1:], 0.0), parts.builder.constant(0)]
    return scan(step, start, [x], stop=lambda states: states[1] > 8)[1][0]


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[_Parts], Value]
    # Each pair is a precision and a strategy.
    builds: Sequence[tuple[str, str]] = (("fp32", "auto"), ("fp32", "loop"))
    shapes: dict[str, Any] = field(default_factory=lambda: _FIXED)
    options: dict[str, Any] = field(default_factory=dict)

    def model(self) -> Model:
        parts = _Parts()
        return parts.builder.finish([("y", self.make(parts).swap(0, 1))], source=self.name)


_EVERY_PRECISION = [(precision, strategy) for precision in ("fp32", "tf32", "fp16") for strategy in ("auto", "loop")]
CASES = (
    Case("LSTM, 2 layers", _lstm, [*_EVERY_PRECISION, ("fp32", "rnn_v2")]),
    Case(
        "LSTM of 256", lambda parts: _lstm(parts, 256, 1), [("fp32", "auto"), ("fp16", "loop")], _FIXED | {"batch": 16}
    ),
    Case("BiGRU tagger, dynamic", _tagger, shapes={"batch": (1, 3, 8), "time": (2, 9, 20)}, options={"buckets": (9,)}),
    Case("GRU, LSTMP and RNN", _old_cells),
    Case("Causal CRNN, pool", _causal, shapes={"batch": (1, 3, 4), "time": 2}, options={"streaming": True}),
    Case("Custom loop, early exit", _custom_loop, [("fp32", "loop")], options={"early_exit": True}),
)
