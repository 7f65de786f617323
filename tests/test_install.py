"""What an installation with few extras can do. tests/install does the same in real, clean environments."""

import ast
import re
import subprocess
import sys

import pytest

from lstmtrt_direct.api.migration.manifest import read_toml
from tests.support import ROOT

PACKAGE = ROOT / "lstmtrt_direct"
PROJECT = read_toml(ROOT / "pyproject.toml")
FRAMEWORKS = ("torch", "tensorflow", "keras", "tf_keras", "matplotlib", "google", "ml_dtypes", "onnx")
WEIGHTS = ROOT / "weights"


def without(modules, *arguments):
    """The command, in a Python in which `modules` cannot be imported."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); from lstmtrt_direct.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT)


def test_a_keras_file_is_built_with_no_framework(tmp_path):
    done = without(FRAMEWORKS, "build", WEIGHTS / "sensor_bilstm.h5", "-o", tmp_path / "a.plan")
    assert done.returncode == 0, done.stderr
    assert "Source not compared" in done.stdout
    assert (tmp_path / "a.plan").stat().st_size > 1000


@pytest.mark.parametrize(
    ("source", "extra"),
    [
        ("ocr_crnn.pt", "torch"),
        ("ocr_crnn.py:make", "torch"),
        ("reverse_seq2seq", "tensorflow"),
        ("sensor_bilstm.h5", "rtx"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(tmp_path, source, extra):
    done = without((*FRAMEWORKS, "tensorrt", "tensorrt_rtx"), "build", WEIGHTS / source, "-o", tmp_path / "a.plan")
    assert (done.returncode, extra in PROJECT["project"]["optional-dependencies"]) == (2, True)
    assert f'pip install ".[{extra}]"' in done.stderr


def test_importing_the_package_imports_only_the_standard_library():
    code = "import sys; before = set(sys.modules); import lstmtrt_direct; print(*set(sys.modules) - before)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"lstmtrt_direct"}


def test_a_wheel_holds_every_file_of_the_package():
    files = [path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    patterns = PROJECT["tool"]["setuptools"]["package-data"]["lstmtrt_direct"]
    packaged = {path for pattern in patterns for path in PACKAGE.glob(pattern)}
    assert {path for path in files if path.suffix != ".py"} == packaged >= {PACKAGE / "py.typed"}


def test_the_source_parses_as_the_oldest_python():
    oldest = tuple(map(int, re.findall(r"\d+", PROJECT["project"]["requires-python"])))
    assert all(ast.parse(path.read_bytes(), str(path), feature_version=oldest).body for path in PACKAGE.rglob("*.py"))
