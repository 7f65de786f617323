"""What every verb shares: groups of flags, `--json`, warnings, errors and the exit status."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, is_dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..api.messages import DEBUG_VARIABLE, explain, hearing_warnings

if TYPE_CHECKING:
    from rich.console import RenderableType

_JSON_FLAG = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")],
)


class Status(IntEnum):
    GOOD = 0
    OUTPUTS_DIFFER = 1
    BAD_INPUT = 2
    INTERRUPTED = 130

    @classmethod
    def of_comparison(cls, agrees: bool) -> "Status":
        return cls.GOOD if agrees else cls.OUTPUTS_DIFFER


@dataclass(frozen=True)
class Result:
    """A verb's answer, for people and for scripts."""

    shown: "list[RenderableType]"
    data: dict[str, Any]
    status: Status = Status.GOOD


def as_command(verb: Callable[..., Result]) -> Callable[..., None]:
    """A function for typer, in which each of the verb's dataclass parameters is spread into one flag for each field."""
    own = inspect.signature(verb).parameters
    kinds: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    groups = {name: inspect.signature(kind).parameters for name, kind in kinds.items()}
    spread = [flag for name, each in own.items() for flag in (groups[name].values() if name in groups else [each])]
    flags = [*(flag.replace(kind=flag.KEYWORD_ONLY) for flag in spread), _JSON_FLAG]

    def command(as_json: bool, **given: Any) -> None:
        gathered = {name: kinds[name](**{flag: given.pop(flag) for flag in groups[name]}) for name in groups}
        raise typer.Exit(int(_answer(lambda: verb(**gathered, **given), as_json)))

    command.__name__, command.__doc__ = verb.__name__, verb.__doc__
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    vars(command)["__signature__"] = inspect.Signature(flags)
    return command


def _answer(work: Callable[[], Result], as_json: bool) -> Status:
    from . import console

    if os.environ.get(DEBUG_VARIABLE):
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("lstmtrt_direct").setLevel(logging.INFO)
    # A model's own code may print, and standard output is for the result alone.
    with hearing_warnings(console.warn) as heard, redirect_stdout(sys.stderr):
        try:
            result = work()
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get(DEBUG_VARIABLE):
                raise
            console.complain(explain(error))
            status = Status.INTERRUPTED if isinstance(error, KeyboardInterrupt) else Status.BAD_INPUT
            result = Result([], {"error": explain(error)}, status)
    if as_json:
        console.show_json({"ok": result.status is Status.GOOD, **result.data, "warnings": heard})
    else:
        console.show(result.shown)
    return result.status
