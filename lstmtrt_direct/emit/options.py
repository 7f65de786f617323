"""What an emitter is told."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..system.backend import Precision


@dataclass(frozen=True)
class EmitOptions:
    precision: Precision = "fp32"
    strategy: str = "loop"
    early_exit: bool = False
    # Given the open axes' usual sizes, loops get layouts that are quicker, and on which a rare build fails.
    tuned_for: Mapping[str, int] | None = None
