"""What became of one model."""

from typing import Any, Literal

from ...schema.base import Frozen

State = Literal["built", "skipped", "differs", "failed", "interrupted"]


class Outcome(Frozen):
    status: State
    name: str = ""
    source: str = ""
    plan: str | None = None
    tensorrt: str | None = None
    seconds: float = 0.0
    detail: str = ""  # what was compared, or what went wrong
    warnings: tuple[str, ...] = ()
    verification: dict[str, Any] | None = None
    log: str | None = None
