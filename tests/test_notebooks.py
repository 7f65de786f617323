import re
import shutil
from importlib.util import find_spec

import pytest

from tests.support import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NEEDS = {
    "forget_bias_drift": ["matplotlib", "tensorflow"],
    "keras_bilstm": ["matplotlib"],
    "tf1_seq2seq": ["matplotlib", "tensorflow"],
    "torch_crnn": ["matplotlib", "torch"],
}
NOTEBOOKS = pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def shown(notebook, kind):
    return [output.data[kind] for output in outputs(notebook) if kind in output.get("data", ())]


def verdicts(notebook):
    return re.findall(r"Outputs (?:agree|differ)", "".join(shown(notebook, "text/html")))


@NOTEBOOKS
def test_a_notebook_is_stored_with_the_outputs_of_one_clean_run(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), f"run jupyter execute --inplace {path}"
    assert shown(notebook, "image/png")
    assert [output for output in outputs(notebook) if output.get("name") == "stderr" or "traceback" in output] == []
    text = "".join([*shown(notebook, "text/plain"), *(output.get("text", "") for output in outputs(notebook))])
    assert re.findall(r"(?<![\w.])/\w+/\S+", text) == [], "an output shows a path of the machine that ran it"


@NOTEBOOKS
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path, monkeypatch):
    if missing := [name for name in NEEDS[path.stem] if not find_spec(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that figures are drawn inline, as they are for a user
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    shutil.copytree(ROOT / "weights", tmp_path / "weights")
    (tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(path, 4)
    stored = verdicts(notebook)
    nbclient.execute(notebook, cwd=tmp_path / "notebooks", timeout=600)
    assert "Outputs agree" in stored and verdicts(notebook) == stored
