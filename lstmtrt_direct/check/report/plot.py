"""The error by time step as inline SVG, so that a report needs no plotting library."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from .markup import tag

_WIDTH, _HEIGHT = 660, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 590, 10, 190
_COLOURS = ("#2f7ed8", "#e0780a", "#12a085", "#b558c4", "#8a8f1a", "#d4527e")
_LOWEST_POWER, _HIGHEST_POWER = -9, 3
_MOST_DOTS = 64


@dataclass(frozen=True)
class _Axes:
    """Steps across, and powers of ten upward. Errors beyond the range, zero and infinity too, lie on its edges."""

    steps: int
    low: int
    high: int

    def x(self, step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / (self.steps - 1), 1)

    def y(self, error: float) -> float:
        power = math.log10(min(max(error, 10.0**self.low), 10.0**self.high))
        return round(_BOTTOM - (_BOTTOM - _TOP) * (power - self.low) / (self.high - self.low), 1)


def error_plot(curves: Sequence[tuple[str, Sequence[float]]], tolerance: float) -> Element:
    shown = list(zip(_COLOURS, curves))
    powers = [
        min(max(math.log10(error), _LOWEST_POWER), _HIGHEST_POWER)
        for error in (tolerance / 2, tolerance * 2, *(error for _, (_, errors) in shown for error in errors))
        if error > 0
    ]
    axes = _Axes(max(len(errors) for _, (_, errors) in shown), math.floor(min(powers)), math.ceil(max(powers)))
    limit = axes.y(tolerance)
    svg = tag(
        "svg",
        *_grid(axes),
        tag("line", x1=_LEFT, x2=_RIGHT, y1=limit, y2=limit, stroke="currentColor", stroke_dasharray="5 4"),
        _label("tolerance", _RIGHT + 8, limit + 4, "start"),
        *(part for colour, (_, errors) in reversed(shown) for part in _curve(axes, errors, colour)),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label="Scaled error by time step",
    )
    legend = [tag("span", f"\N{BLACK CIRCLE} {name}", style=f"color: {colour}") for colour, (name, _) in shown]
    return tag("div", svg, tag("p", *legend, class_="legend"))


def _grid(axes: _Axes) -> Iterator[Element]:
    for power in range(axes.high, axes.low - 1, -1 if axes.high - axes.low <= 8 else -2):
        y = axes.y(10.0**power)
        yield tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, stroke="#8884")
        yield _label(f"1e{power}" if power else "1", _LEFT - 8, y + 4, "end")
    spacings = (factor * 10**power for power in range(12) for factor in (1, 2, 5))
    for step in range(0, axes.steps, next(spacing for spacing in spacings if axes.steps <= 12 * spacing)):
        yield _label(str(step), axes.x(step), _BOTTOM + 18, "middle")
    yield _label("time step", (_LEFT + _RIGHT) / 2, _HEIGHT - 4, "middle")
    yield tag("g", _label("scaled error", -(_TOP + _BOTTOM) / 2, 12, "middle"), transform="rotate(-90)")


def _curve(axes: _Axes, errors: Sequence[float], colour: str) -> Iterator[Element]:
    points = [(axes.x(step), axes.y(error)) for step, error in enumerate(errors)]
    yield tag("polyline", points=" ".join(f"{x},{y}" for x, y in points), fill="none", stroke=colour, stroke_width=1.8)
    if len(points) <= _MOST_DOTS:
        yield from (tag("circle", cx=x, cy=y, r=2.4, fill=colour) for x, y in points)


def _label(text: str, x: float, y: float, anchor: str) -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor, fill="currentColor")
