"""Writing to the terminal. Every string goes through `text`, so that no name is taken for markup or an escape code."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from ..check.report.findings import printable

_NO_WRAPPING = 10_000


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style=style)


def message(content: str, style: str = "") -> Text:
    """Text that keeps its line breaks. Later lines are indented, so that none can pass for a message of its own."""
    return Text("\n  ".join(map(printable, content.split("\n"))), style=style)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> RenderableType:
    headers = (Column(header, overflow="fold") for header in columns)
    grid = Table(*headers, box=None, pad_edge=False, show_header=any(columns), header_style="dim")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return Padding(grid, (0, 0, 0, 2), expand=False)


def section(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> list[RenderableType]:
    """A table under a title, or nothing if it has no rows."""
    return [Text(), text(title, "bold"), table(columns, rows)] if rows else []


def show(parts: Iterable[RenderableType]) -> None:
    _write(sys.stdout, parts)


def show_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def warn(warning: str) -> None:
    _write(sys.stderr, [Text.assemble(("warning: ", "yellow"), message(warning))])


def complain(error: str) -> None:
    _write(sys.stderr, [Text.assemble(("error: ", "bold red"), message(error))])


class Meter:
    """Progress on standard error: a moving line in a terminal, and a line for each stage in a log."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._line = progress, progress.add_task("", total=None, visible=False)

    def stage(self, doing: str, done: int = 0, total: int = 1) -> None:
        self.update(doing, done, total)
        if self._progress.disable and done < total:
            self.log(f"{doing}: {done + 1} of {total}" if total > 1 else doing)

    def update(self, doing: str, done: int, total: int) -> None:
        self._progress.update(self._line, description=printable(doing), completed=done, total=total, visible=True)

    def log(self, line: str) -> None:
        _write(sys.stderr, [text(line)])


@contextmanager
def metering() -> Iterator[Meter]:
    console = Console(stderr=True)
    doing = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), BarColumn(16), MofNCompleteColumn(), TimeElapsedColumn(), doing
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        yield Meter(progress)


def _write(stream: TextIO, parts: Iterable[RenderableType]) -> None:
    console = Console(file=stream, width=None if stream.isatty() else _NO_WRAPPING, force_jupyter=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part, soft_wrap=isinstance(part, Text))
    lines = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    stream.write(lines.encode(console.encoding, "backslashreplace").decode(console.encoding))
    stream.flush()
