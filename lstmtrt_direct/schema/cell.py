"""The one form of a recurrent cell that every framework's cells are brought into."""

from typing import Literal, TypeAlias

import numpy as np
from pydantic import PositiveFloat, model_validator

from .._errors import Error
from .activation import SIGMOID, TANH, Activation
from .base import Array, Frozen, NDArray

CellKind: TypeAlias = Literal["lstm", "gru", "rnn"]

# LSTM: input, forget, candidate, output. GRU: update, reset, candidate.
GATES: dict[CellKind, str] = {"lstm": "ifgo", "gru": "zrn", "rnn": "h"}


def reorder_gates(array: NDArray, source: str, target: str) -> NDArray:
    """Permute the gate blocks along the last axis, say from "igfo" to "ifgo"."""
    if source == target:
        return array
    if array.ndim == 0 or array.shape[-1] % len(source):
        raise Error(f"weights of shape {array.shape} do not split into {len(source)} gates")
    blocks = dict(zip(source, np.split(array, len(source), axis=-1)))
    return np.concatenate([blocks[gate] for gate in target], axis=-1)


class Conventions(Frozen):
    """How the source held the cell. For `inspect` and diagnosis only: none of it takes part in the arithmetic."""

    framework: str = ""
    gate_order: str = ""
    forget_bias: float = 0.0  # what the source adds at run time; already part of the cell's bias
    second_bias: Array | None = None  # the source's recurrent bias, in our gate order; already part of the cell
    changes: tuple[str, ...] = ()


class GateNorm(Frozen):
    """Each gate's sum is normalised and scaled by `gain` before the cell's bias is added. So is the new c."""

    gain: Array
    cell_gain: Array
    cell_offset: Array
    epsilon: float


class Cell(Frozen):
    """Gates are blocks of the last axis, in the order of GATES. docs/architecture.md has the equations."""

    kind: CellKind
    input_kernel: Array  # (input, gates * hidden)
    recurrent_kernel: Array  # (output, gates * hidden)
    bias: Array  # (gates * hidden,)
    gate_activation: Activation = SIGMOID
    activation: Activation = TANH
    # GRU. With this bias the reset gate scales (h @ R + reset_bias); without, it scales h before the product.
    reset_bias: Array | None = None  # (hidden,)
    # LSTM
    peepholes: Array | None = None  # (3, hidden): input, forget, output
    projection: Array | None = None  # (hidden, output)
    cell_clip: PositiveFloat | None = None
    projection_clip: PositiveFloat | None = None
    norm: GateNorm | None = None
    conventions: Conventions = Conventions()

    @property
    def input_size(self) -> int:
        return int(self.input_kernel.shape[0])

    @property
    def hidden_size(self) -> int:
        return int(self.input_kernel.shape[1]) // len(GATES[self.kind])

    @property
    def output_size(self) -> int:
        return self.hidden_size if self.projection is None else int(self.projection.shape[-1])

    @property
    def state_sizes(self) -> tuple[int, ...]:
        """The width of h, and of c in an LSTM."""
        return (self.output_size, self.hidden_size) if self.kind == "lstm" else (self.output_size,)

    @property
    def reset_after(self) -> bool:
        return self.reset_bias is not None

    @model_validator(mode="after")
    def _check(self) -> "Cell":
        kind, gates = self.kind.upper(), len(GATES[self.kind])
        if self.input_kernel.ndim != 2 or not self.input_kernel.size or self.input_kernel.shape[1] % gates:
            raise Error(
                f"the {kind}'s input kernel has shape {self.input_kernel.shape}; expected (input, {gates} * hidden)"
            )
        if self.projection is not None and (self.projection.ndim != 2 or not self.projection.size):
            raise Error(f"the {kind}'s projection has shape {self.projection.shape}; expected (hidden, output)")
        lstm_only = ("peepholes", "projection", "cell_clip", "projection_clip", "norm")
        for field, owner in {"reset_bias": "gru", **dict.fromkeys(lstm_only, "lstm")}.items():
            if getattr(self, field) is not None and self.kind != owner:
                raise Error(f"{field} belongs to {owner.upper()} cells, not to {kind} cells")
        if self.projection_clip and self.projection is None:
            raise Error("the LSTM has a projection clip but no projection")
        if self.norm and self.peepholes is not None:
            raise Error("an LSTM cannot have both layer normalisation and peepholes")
        hidden, width = self.hidden_size, gates * self.hidden_size
        norm = self.norm
        for name, array, shape in (
            ("input kernel", self.input_kernel, (self.input_size, width)),
            ("recurrent kernel", self.recurrent_kernel, (self.output_size, width)),
            ("bias", self.bias, (width,)),
            ("second bias", self.conventions.second_bias, (width,)),
            ("reset bias", self.reset_bias, (hidden,)),
            ("peephole matrix", self.peepholes, (3, hidden)),
            ("projection", self.projection, (hidden, self.output_size)),
            ("gate gain", norm.gain if norm else None, (width,)),
            ("cell gain", norm.cell_gain if norm else None, (hidden,)),
            ("cell offset", norm.cell_offset if norm else None, (hidden,)),
        ):
            if array is not None and array.shape != shape:
                raise Error(f"the {kind}'s {name} has shape {array.shape}; {hidden} units need {shape}")
            if array is not None and (array.dtype != np.float32 or not np.isfinite(array).all()):
                raise Error(f"the {kind}'s {name} holds NaN, infinite or non-float values; use an earlier checkpoint")
        return self
