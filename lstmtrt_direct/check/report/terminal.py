"""A report as text. Everything goes through `Text`, so that no name is taken for markup."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from .findings import DIFFERENCE_COLUMNS, Comparison, Findings, printable

_STYLES = {"ok": "green", "ran": "green", "DIFFERS": "red", "did not run": "yellow"}
_STEP_RANGES = 6
_MOST_CURVES = 3
_NO_WRAPPING = 10_000


def renderable(findings: Findings) -> RenderableType:
    return Group(*_parts(findings))


def plain_text(findings: Findings) -> str:
    text = io.StringIO()
    Console(file=text, width=_NO_WRAPPING, color_system=None, force_jupyter=False).print(renderable(findings))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _parts(findings: Findings) -> Iterator[RenderableType]:
    yield _text(findings.verdict, "bold green" if findings.ok else "bold red")
    yield _text(findings.subject)
    yield _table((), (run.cells for run in findings.runs))
    for comparison in findings.comparisons:
        yield Text()
        yield from _comparison(comparison)
    for cause in findings.causes:
        yield Text()
        yield _text(f"Cause: {cause}", "bold")
        yield _text(f"Fix: {cause.fix}")
    if findings.notes:
        yield Text()
        yield from map(_text, findings.notes)


def _comparison(comparison: Comparison) -> Iterator[RenderableType]:
    yield _text(comparison.heading, "bold")
    yield _table(DIFFERENCE_COLUMNS, (output.cells for output in comparison.outputs))
    if comparison.first_difference:
        yield _indented(_text(str(comparison.first_difference)))
    for name, errors in comparison.curves[:_MOST_CURVES]:
        if max(errors) > comparison.tolerance:
            yield _indented(_text(f"Error of {name} by time step: {_worst_by_range(errors)}"))


def _worst_by_range(errors: Sequence[float]) -> str:
    width = math.ceil(len(errors) / _STEP_RANGES)
    ranges = [(start, min(start + width, len(errors)) - 1) for start in range(0, len(errors), width)]
    return ", ".join(f"{a if a == b else f'{a}-{b}'}: {max(errors[a : b + 1]):.1e}" for a, b in ranges)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    cells = [[_text(cell, _STYLES.get(cell, "") if i == 1 else "") for i, cell in enumerate(row)] for row in rows]
    headers = [Column(header, overflow="fold") for header in columns or [""] * len(cells[0])]
    table = Table(*headers, box=None, pad_edge=False, show_header=bool(columns), header_style="dim")
    for row in cells:
        table.add_row(*row)
    return _indented(table)


def _indented(part: RenderableType) -> RenderableType:
    return Padding(part, (0, 0, 0, 2), expand=False)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)
