"""A report as HTML, with no scripts and nothing to fetch."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, tostring

from .findings import DIFFERENCE_COLUMNS, Comparison, Findings
from .markup import tag
from .plot import error_plot

# Every rule is scoped, and text takes the colour around it, because a notebook shows this inside its own page.
_STYLE = """
.lstmtrt { font: 15px/1.5 system-ui, sans-serif; max-width: 52em; overflow-wrap: anywhere }
.lstmtrt h1 { font-size: 1.4em; margin: 0 }
.lstmtrt h2 { font-size: 1.05em; margin: 1.6em 0 .3em }
.lstmtrt p { margin: .4em 0 }
.lstmtrt table { border-collapse: collapse; margin: .5em 0; font-variant-numeric: tabular-nums }
.lstmtrt td, .lstmtrt th { text-align: left; padding: .2em 1.4em .2em 0; border-bottom: 1px solid #8884 }
.lstmtrt th { font-weight: normal; opacity: .7 }
.lstmtrt th, .lstmtrt td.good, .lstmtrt td.bad, .lstmtrt td.skipped { white-space: nowrap }
.lstmtrt td:first-child { min-width: 10em }
.lstmtrt .good { color: #1a8a45 }
.lstmtrt .bad { color: #d6382f }
.lstmtrt .skipped { color: #a87200 }
.lstmtrt .cause { border-left: 4px solid #d6382f; background: #8881; padding: .4em 1em; margin: 1em 0 }
.lstmtrt .legend span { margin-right: 1.4em; font-size: .9em }
.lstmtrt svg { display: block; width: 100%; max-width: 660px; height: auto; font-size: 12px }
""".replace("\n", " ")
_CLASSES = {"ok": "good", "ran": "good", "DIFFERS": "bad", "did not run": "skipped"}


def document(findings: Findings) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", name="color-scheme", content="light dark"),
        tag("title", f"{findings.verdict}: {findings.model}"),
    )
    return "<!doctype html>\n" + _serialised(
        tag("html", head, tag("body", _report(findings), style="margin: 2em"), lang="en")
    )


def fragment(findings: Findings) -> str:
    return _serialised(_report(findings))


def _serialised(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def _report(findings: Findings) -> Element:
    causes = [
        tag("div", tag("p", tag("strong", f"Cause: {cause}")), tag("p", f"Fix: {cause.fix}"), class_="cause")
        for cause in findings.causes
    ]
    return tag(
        "div",
        tag("style", _STYLE),
        tag("h1", findings.verdict, class_="good" if findings.ok else "bad"),
        tag("p", findings.subject),
        *causes,
        *(tag("p", note) for note in findings.notes),
        _table((), (run.cells for run in findings.runs)),
        *(part for comparison in findings.comparisons for part in _comparison(comparison)),
        class_="lstmtrt",
    )


def _comparison(comparison: Comparison) -> Iterator[Element]:
    yield tag("h2", comparison.heading)
    yield _table(DIFFERENCE_COLUMNS, (output.cells for output in comparison.outputs))
    if comparison.first_difference:
        yield tag("p", str(comparison.first_difference))
    if comparison.curves:
        yield error_plot(comparison.curves, comparison.tolerance)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Element:
    header = [tag("tr", *(tag("th", column) for column in columns))] if columns else []
    body = [
        tag("tr", tag("td", name), tag("td", result, class_=_CLASSES[result]), *(tag("td", cell) for cell in rest))
        for name, result, *rest in rows
    ]
    return tag("table", *header, *body)
