"""What an emitter is told."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..system.backend import Precision

SplitType: TypeAlias = Literal["bfloat16", "float16"]


@dataclass(frozen=True)
class EmitOptions:
    precision: Precision = "fp32"
    strategy: str = "loop"
    early_exit: bool = False
    # The type through which `splitting` rounds an operand. None for GPUs that have no TF32.
    split_type: SplitType | None = "bfloat16"
    # Given the dynamic axes' opt sizes, loops get layouts that are quicker, and on which a rare build fails.
    tuned_for: Mapping[str, int] | None = None
    largest_sizes: Mapping[str, int] | None = None  # of the dynamic axes, where their ranges are known
