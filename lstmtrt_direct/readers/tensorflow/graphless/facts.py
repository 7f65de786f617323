"""What a checkpoint without a graph does not record."""

from typing import Literal

from pydantic import PositiveFloat

from ....schema.cell import CellKind
from ...request import Facts


class GraphlessFacts(Facts):
    forget_bias: float = 1.0
    cell_clip: PositiveFloat | None = None
    proj_clip: PositiveFloat | None = None
    time_major: bool = False
    nonlinearity: Literal["tanh", "relu", "sigmoid", "softsign", "softplus", "linear"] = "tanh"
    scope: str = ""
    cell: CellKind = "lstm"  # for cells under a name of the user's own
