import shutil
from importlib.util import find_spec

import pytest

from tests.support import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NEEDS = {
    "forget_bias_drift": ["tensorflow"],
    "keras_bilstm": ["matplotlib"],
    "tf1_seq2seq": ["tensorflow"],
    "torch_crnn": ["matplotlib", "torch"],
}
NOTEBOOKS = pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)


@NOTEBOOKS
def test_a_notebook_is_stored_without_outputs(path):
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in nbformat.read(path, 4).cells)


@NOTEBOOKS
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path, monkeypatch):
    if missing := [name for name in NEEDS[path.stem] if not find_spec(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that figures are drawn inline, as they are for a user
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    shutil.copytree(ROOT / "weights", tmp_path / "weights")
    (tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(path, 4)
    nbclient.execute(notebook, cwd=tmp_path / "notebooks", timeout=600)
    pages = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert any("Outputs agree" in page for page in pages)
