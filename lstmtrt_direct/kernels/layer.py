"""What a kernel is compiled for: the equations and number formats of a layer, without its weights."""

import math
from typing import Literal, TypeAlias

from pydantic import Field, NonNegativeInt, PositiveFloat

from ..schema import Activation, Cell
from ..schema.base import Frozen
from ..system.backend import Precision

CellForm: TypeAlias = Literal["lstm", "gru_reset_after", "gru_reset_before", "rnn"]
FloatType: TypeAlias = Literal["float32", "float16"]

TILE_UNITS = TILE_ROWS = 8
K_STEP = 16
MAX_HIDDEN = 1024
MAX_CELLS = 4

_BOUNDED = ("sigmoid", "tanh", "hard_sigmoid", "softsign")


class KernelLayer(Frozen):
    """Alike cells that run side by side in one launch, such as the two directions of a layer."""

    form: CellForm
    hidden: int = Field(ge=1, le=MAX_HIDDEN)
    cells: int = Field(default=1, ge=1, le=MAX_CELLS)
    fused_input: NonNegativeInt = 0  # the width of x, if the kernel computes x W itself
    precision: Precision
    gate_activation: Activation
    activation: Activation
    peepholes: bool = False
    cell_clip: PositiveFloat | None = None
    padding: Literal["none", "lengths", "mask"] = "none"
    repeats_output: bool = False  # at a padded step
    input_type: FloatType = "float32"
    output_type: FloatType = "float32"
    padding_type: Literal["int32", "int64", "bool"] = "int32"

    @classmethod
    def of(cls, cell: Cell, precision: Precision) -> "KernelLayer":
        reset: CellForm = "gru_reset_after" if cell.reset_after else "gru_reset_before"
        return cls(
            form=reset if cell.kind == "gru" else cell.kind,
            hidden=cell.hidden_size,
            precision=precision,
            gate_activation=cell.gate_activation,
            activation=cell.activation,
            peepholes=cell.peepholes is not None,
            cell_clip=cell.cell_clip,
        )

    @property
    def gates(self) -> int:
        return {"lstm": 4, "rnn": 1}.get(self.form, 3)

    @property
    def turns_per_step(self) -> int:
        """The exchanges of h. A GRU that resets before its product also exchanges the reset h."""
        return 2 if self.form == "gru_reset_before" else 1

    @property
    def gate_pairs(self) -> int:
        return math.ceil(self.gates / 2)

    @property
    def unit_tiles(self) -> int:
        return math.ceil(self.hidden / TILE_UNITS)

    @property
    def k_steps(self) -> int:
        return math.ceil(self.hidden / K_STEP)

    @property
    def input_columns(self) -> int:
        """The width of one cell's precomputed x W."""
        return self.unit_tiles * TILE_UNITS * self.gates

    @property
    def state_in_bf16(self) -> bool:
        """An h that can pass 65504, as behind a ReLU, needs the range of FP32."""
        used = [self.activation] if self.form == "rnn" else [self.activation, self.gate_activation]
        return self.precision != "fp16" and not all(each.name in _BOUNDED for each in used)

    @property
    def state_parts(self) -> int:
        """The 16-bit numbers that stand for each entry of h and R."""
        return 1 + (self.precision == "fp32") + self.state_in_bf16

    @property
    def input_parts(self) -> int:
        return 1 + (self.precision == "fp32")


def why_no_kernel(cell: Cell) -> str | None:
    if cell.projection is not None:
        return "the kernels have no projection"
    if cell.norm is not None:
        return "the kernels have no layer normalisation"
    if cell.hidden_size > MAX_HIDDEN:
        return f"the kernels take up to {MAX_HIDDEN} units"
    return None
