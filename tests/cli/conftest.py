import json
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from typer.testing import CliRunner

import lstmtrt_direct as lt
from lstmtrt_direct.cli import app
from tests.models import stack_model
from tests.support import ROOT


@dataclass
class Answer:
    status: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)


@pytest.fixture
def lstmtrt(tmp_path, monkeypatch):
    """Runs the command in this process, in a folder that holds the Keras sample and a small portable model."""
    monkeypatch.chdir(tmp_path)
    for name in ("sensor_bilstm.h5", "sensor_bilstm.io.npz"):
        shutil.copy(ROOT / "weights" / name, name.replace("_bilstm", ""))
    model, x = stack_model(), np.random.default_rng(0).standard_normal((2, 6, 5), np.float32)
    model.save("stack.safetensors")
    np.savez("stack.io.npz", in_0=x, out_0=lt.reference(model)(x))

    def call(line, *more, status=0):
        result = CliRunner().invoke(app, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        assert "unexpected" not in result.stderr
        return Answer(result.exit_code, result.stdout, result.stderr)

    return call


@pytest.fixture
def no_gpu():
    from lstmtrt_direct.system.cuda import why_no_gpu

    if not why_no_gpu():
        pytest.skip("is about a machine with no GPU")


@pytest.fixture
def wrong_io(lstmtrt):
    """The small model's inputs, with outputs that it does not give."""
    with np.load("stack.io.npz") as io:
        np.savez("wrong.npz", in_0=io["in_0"], out_0=io["out_0"] + 0.01)
    return "wrong.npz"
