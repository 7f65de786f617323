"""What became of one model."""

from typing import Any, Literal

from ...schema.base import Frozen

State = Literal["built", "partial", "skipped", "differs", "failed", "interrupted"]


class Outcome(Frozen):
    status: State
    name: str = ""
    source: str = ""
    plan: str | None = None
    tensorrt: str | None = None
    seconds: float = 0.0
    detail: str = ""  # the verdict, or what went wrong
    partial: bool = False  # stays true when the model is skipped
    inputs: tuple[str, ...] = ()  # each with its type and shape
    outputs: tuple[str, ...] = ()
    compared_with: str | None = None
    assumptions: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    verification: dict[str, Any] | None = None
    log: str | None = None
