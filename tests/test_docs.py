"""The manual's examples run, and its generated page is current. `mkdocs build --strict` checks its links."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import lstmtrt_direct as lt
from lstmtrt_direct.cli import app
from tests.support import ROOT, forgetting_registrations

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
EXAMPLE_PAGES = [page for page in PAGES if "```python" in page.read_text() and page != TUTORIAL]
VERBS = typer.main.get_command(app).commands


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A working folder that holds the samples. What an example registers is forgotten afterwards."""
    for folder in ("weights", "translators"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    with forgetting_registrations():
        yield tmp_path


def run_python(code):
    Path("example.py").write_text(code)
    runpy.run_path("example.py", run_name="__main__")


def run_commands(script):
    """Only the calls of lstmtrt, since the rest installs things, which tests/install covers."""
    for command in re.findall(r"\blstmtrt (.*)", script.replace("\\\n", "")):
        done = CliRunner().invoke(app, shlex.split(command, comments=True))
        assert done.exit_code == 0, f"{command}\n{done.output}"


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_python_examples(page, clone):
    pytest.importorskip("tensorflow")
    run_python("\n".join(blocks(page, "python")))


@pytest.mark.parametrize("page", ["README.md", "docs/command.md"])
def test_commands(page, clone):
    run_commands("".join(blocks(ROOT / page, "sh")))
    assert (clone / "sensor.plan").stat().st_size > 1000


def test_the_tutorial_from_top_to_bottom(clone, capsys):
    if not pytest.importorskip("benchmarks.triton_server").SERVER.exists():
        pytest.skip("tests/run installs the server")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL):
        (run_commands if language == "sh" else run_python)(code)
    *_, from_python, from_triton = capsys.readouterr().out.splitlines()
    assert from_python == f"{from_triton} {from_triton}"


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: lstmtrt_direct\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == lt.__all__


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_is_in_the_manual_with_all_its_flags_and_its_help_has_a_valid_example(verb):
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("command.md", "migrating.md"))
    flags = [flag.opts for flag in VERBS[verb].params if flag.opts[0].startswith("-")]
    assert f"`{verb}" in manual
    assert [names for names in flags if not any(re.search(rf"[` ]{name}[` ]", manual) for name in names)] == []
    if verb != "doctor":
        (example,) = re.findall(rf"Example: lstmtrt {verb} (.*)", VERBS[verb].help)
        assert VERBS[verb].make_context(verb, example.split()).params


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_supported_page_is_current():
    pytest.importorskip("tensorflow")
    generator = runpy.run_path(str(ROOT / "docs" / "make_supported.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "run python docs/make_supported.py"
