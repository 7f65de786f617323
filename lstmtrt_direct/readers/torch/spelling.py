"""Sizes that the model's code turns into text.

Mostly that is for a message, and the axis stays dynamic. But the text may also be a key, as in `heads[f"of_{n}"]`.
Reading again with other text shows which it is.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from ..._errors import Error
from ...schema import Model
from ...schema.dims import Dim, Symbolic
from .context import Context, is_step_index
from .snapshot import is_users_package

_REASON = "the code uses it as a plain number, written as text"


@dataclass
class _Spelling:
    way: Literal["example", "name", "fixed"]
    was_used: bool = False


_spelling: ContextVar[_Spelling | None] = ContextVar("spelling", default=None)


def with_sizes_as_text(read: Callable[[], Model], alike: Callable[[Model, Model], bool]) -> Model:
    def read_with(spelling: _Spelling) -> Model:
        token = _spelling.set(spelling)
        try:
            return read()
        finally:
            _spelling.reset(token)

    model = read_with(first := _Spelling("example"))
    if not first.was_used:
        return model
    with suppress(Error):
        if alike(model, read_with(_Spelling("name"))):
            return model
    return read_with(_Spelling("fixed"))


def as_text(cx: Context, dim: Dim, specification: str = "") -> str:
    spelling, dim = _spelling.get(), cx.sizes.resolve(dim)
    example = cx.sizes.example(dim)
    text = str(dim) if example is None else format(example, specification)
    if is_step_index(dim) and _is_asked_by_the_model():  # hasattr(self, f"skip_{t}") may miss for both spellings
        _fix(cx, dim)
    if spelling is None or not isinstance(dim, Symbolic) or not _is_asked_by_the_model():
        return text
    spelling.was_used = True
    if spelling.way == "fixed":
        _fix(cx, dim)
    return str(dim) if spelling.way == "name" else _Text(text, lambda: _fix(cx, dim))


def _fix(cx: Context, dim: Dim) -> None:
    with cx.here():
        cx.fix(dim, _REASON)


def _is_asked_by_the_model() -> bool:
    """And not by logging, or by a message of PyTorch's or of ours."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    caller = frame and frame.f_back  # of the size's method
    return bool(caller and is_users_package(caller.f_globals.get("__name__")))


class _Text(str):
    """Other text would not show a lookup that misses for the example too, and would hit for another size."""

    _on_comparison: Callable[[], None]

    def __new__(cls, text: str, on_comparison: Callable[[], None]) -> "_Text":
        made = super().__new__(cls, text)
        made._on_comparison = on_comparison
        return made

    def __hash__(self) -> int:
        self._on_comparison()
        return super().__hash__()

    def __eq__(self, other: Any) -> bool:
        self._on_comparison()
        return super().__eq__(other)

    def __ne__(self, other: Any) -> bool:
        return not self == other
