"""The manual's examples run, its links lead somewhere, and its generated page is current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that holds the samples, as a clone does."""
    for folder in ("weights", "translators"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, run, tmp_path):
    pytest.importorskip("tensorflow")
    (tmp_path / "examples.py").write_text("\n".join(blocks(page, "python")))
    run(sys.executable, "examples.py")


def test_readme_commands(run, tmp_path):
    """Installing is tested by tests/install."""
    commands = re.findall(r"\blstmtrt .*", "".join(blocks(ROOT / "README.md", "sh")))
    run("bash", "-euc", "\n".join(commands))
    assert (tmp_path / "sensor.plan").stat().st_size > 1000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_supported_page_is_current():
    pytest.importorskip("tensorflow")
    generator = runpy.run_path(str(ROOT / "docs" / "make_supported.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "run python docs/make_supported.py"
