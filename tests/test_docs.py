"""The manual's examples run, and its generated page is current. `mkdocs build --strict` checks its links."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import lstmtrt_direct as lt
from lstmtrt_direct.cli import app
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
EXAMPLE_PAGES = [page for page in PAGES if "```python" in page.read_text() and page != TUTORIAL]
VERBS = typer.main.get_command(app).commands


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(script):
    """Only the calls of lstmtrt, since the rest installs things."""
    return "\n".join(re.findall(r"\blstmtrt .*", script.replace("\\\n", "")))


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that holds the samples, as a clone does."""
    for folder in ("weights", "translators", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_python_examples(page, run, tmp_path):
    pytest.importorskip("tensorflow")
    (tmp_path / "examples.py").write_text("\n".join(blocks(page, "python")))
    run(sys.executable, "examples.py")


def test_readme_commands(run, tmp_path):
    """Installing is tested by tests/install."""
    run("bash", "-euc", commands("".join(blocks(ROOT / "README.md", "sh"))))
    assert (tmp_path / "sensor.plan").stat().st_size > 1000


def test_the_tutorial_from_top_to_bottom(run, tmp_path):
    if not pytest.importorskip("benchmarks.triton_server").SERVER.exists():
        pytest.skip("tests/run installs the server")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL):
        if language == "sh":
            run("bash", "-euc", commands(code))
        else:
            (tmp_path / "step.py").write_text(code)
            run(sys.executable, "step.py")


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
