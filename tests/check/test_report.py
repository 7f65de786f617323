import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from rich.console import Console

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, compose
from tests.models import random_cell

NAME = "</td><script>alert(1)</script>[bold red]x[/nope]:smile:\x1b[2J"
SHOWN = NAME.replace("\x1b", r"\x1b")
X = np.random.default_rng(0).standard_normal((2, 5, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    builder = Builder()
    with builder.at(NAME):
        x = builder.input("x", "float32", [2, 5, 3]).swap(0, 1)
        y = compose.recurrent(random_cell(np.random.default_rng(0), "rnn", 3, 4), x)[0]
    return builder.finish([(NAME, y)], source=NAME)


@pytest.fixture(scope="module")
def report(model):
    y = lt.reference(model)(X)
    y[2], y[3, 0, 0] = 0.5, np.nan
    return lt.verify(model, X, y)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_a_terminal(report):
    shown = io.StringIO()
    Console(file=shown, force_terminal=True, width=300).print(report)
    for text in (str(report), shown.getvalue()):
        assert f"in or near {SHOWN} (forward)" in text
        assert "\x1b[2J" not in text
    assert str(report).isascii()


def test_the_page_stands_alone_and_names_stay_text(report, tmp_path):
    report.save(tmp_path / "report.html")
    for text in ((tmp_path / "report.html").read_text(encoding="utf-8"), report._repr_html_()):
        page = Page(text)
        assert SHOWN in page.texts
        assert not {"script", "link", "img"} & {tag for tag, _ in page.tags}
        assert not any({"src", "href"} & set(attributes) for _, attributes in page.tags)


def test_the_plot_rises_with_the_error(report):
    points = next(attributes for tag, attributes in Page(report._repr_html_()).tags if tag == "polyline")["points"]
    depths = [float(point.split(",")[1]) for point in points.split()]
    assert depths[3] < depths[2] < depths[0] == depths[1] == depths[4]


def test_json_is_strict_and_is_the_dict(report, tmp_path):
    report.save(tmp_path / "report.json")
    saved = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert saved == report.to_dict()
    (output,) = saved["comparisons"][0]["outputs"]
    assert (saved["ok"], output["name"], output["error"]) == (False, NAME, None)


def test_saving_needs_a_known_format(report, tmp_path):
    with pytest.raises(lt.Error, match=r"end it in \.json or \.html"):
        report.save(tmp_path / "report.txt")
    assert not list(tmp_path.iterdir())


def test_saving_never_replaces_the_source(model, tmp_path):
    model.save(tmp_path / "model.json")
    with pytest.raises(lt.Error, match="read from that file"):
        lt.verify(tmp_path / "model.json").save(tmp_path / "model.json")
