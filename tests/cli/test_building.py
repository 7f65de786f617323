"""build, run, verify, bench, export-triton and doctor."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lstmtrt_direct.runtime.plan import Plan
from lstmtrt_direct.system.cuda import Gpu, why_no_gpu
from tests.support import DATA, assert_matches, load_io

STATEFUL = DATA / "portable" / "format1.safetensors", DATA / "portable" / "format1.io.npz"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_build_says_what_it_compared_and_which_tensorrt_the_plan_is_for(lstmtrt):
    answer = lstmtrt("build sensor.h5 -o sensor.plan --io sensor.io.npz")
    info = Plan.load("sensor.plan").info
    assert info.signature.ranges == {"batch": (8, 8, 8)}
    assert f"The plan is for {info.tensorrt}" in answer.out
    assert "Reference and given outputs: agree" in answer.out
    assert ("nothing ran on a GPU" in answer.out) == bool(why_no_gpu())
    stages = [line.split()[0] for line in answer.err.splitlines()]
    assert stages == ["Reading", "Building", "Building", "Verifying"]  # the plain plan, and the one after the kernel
    assert lstmtrt("inspect sensor.plan --json").data["ranges"] == {"batch": [8, 8, 8]}


def test_flags_reach_the_plan(lstmtrt):
    flags = "--shape x=1x4x5:2x6x5:3x9x5 --precision fp16 --strategy loop --buckets 6 --any-gpu"
    data = lstmtrt(f"build stack.safetensors -o a.plan --json {flags}").data
    assert data["ranges"] == {"batch": [1, 2, 3], "time": [4, 6, 9]}
    assert (data["precision"], data["buckets"], data["verification"]["ok"]) == ("fp16", [6], True)
    assert list(Plan.load("a.plan").buckets) == [6]


def test_a_mismatch_leaves_no_plan_and_an_old_one_whole(lstmtrt, wrong_io):
    assert "was not written" in lstmtrt(f"build stack.safetensors -o a.plan --io {wrong_io}", status=1).out
    assert not list(Path().glob("a.plan*"))
    assert "Not verified" in lstmtrt(f"build stack.safetensors -o a.plan --io {wrong_io} --no-verify").out
    before = contents()
    data = lstmtrt(f"build stack.safetensors -o a.plan --io {wrong_io} --precision tf32 --json", status=1).data
    assert (data["ok"], data["path"]) == (False, None)
    assert contents() == before


def test_a_module_is_made_once_and_compared_with_pytorch(lstmtrt):
    pytest.importorskip("torch")
    Path("net.py").write_text("import torch\ndef make():\n    print('made')\n    return torch.nn.GRU(3, 4)\n")
    answer = lstmtrt("build net.py:make -o a.plan --example 5x2x3 --json")
    assert answer.err.count("made") == 1
    assert answer.data["ranges"] == {"time": [5, 5, 5], "batch": [2, 2, 2]}
    assert answer.data["verification"]["runs"][0]["ran"]
    assert "was read from" in lstmtrt("convert net.py:make -o net.py", status=2).err


def test_verify_tells_by_its_status_and_saves_reports(lstmtrt, wrong_io):
    lstmtrt("verify stack.safetensors --io stack.io.npz -o good.json")
    assert (
        "Outputs differ" in lstmtrt(f"verify stack.safetensors --io {wrong_io} -o bad.json -o bad.html", status=1).out
    )
    assert [json.loads(Path(name).read_text())["ok"] for name in ("good.json", "bad.json")] == [True, False]
    assert "Outputs differ" in Path("bad.html").read_text(encoding="utf-8")


def test_another_shape_is_a_difference(lstmtrt):
    (x,), (y,) = load_io("stack.io.npz")
    np.savez("short.npz", in_0=x, out_0=y[..., :-1])
    lstmtrt("verify stack.safetensors --io short.npz", status=1)


@pytest.mark.parametrize("on", ["reference", "simulate", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("source", "io"), [("sensor.h5", "sensor.io.npz"), STATEFUL], ids=["plain", "in chunks"])
def test_run_writes_an_io_file(lstmtrt, on, source, io):
    answer = lstmtrt(f"run --on {on} -o result --io", io, source)
    assert ("This is not a GPU result" in answer.out) == (on != "gpu")
    for ours, theirs in zip(load_io("result"), load_io(io)):
        assert_matches(ours, theirs)


def test_with_no_gpu_a_model_is_simulated_and_a_plan_is_not(lstmtrt, no_gpu):
    assert lstmtrt("run stack.safetensors --io stack.io.npz --json").data["ran_on"] == "simulate"
    assert "--on simulate" in lstmtrt("run stack.safetensors --io stack.io.npz --on gpu", status=2).err
    lstmtrt("build stack.safetensors -o a.plan --io stack.io.npz --no-verify")
    assert "runs only on a GPU" in lstmtrt("run a.plan --io stack.io.npz", status=2).err
    assert "a.plan cannot run here" in lstmtrt("verify stack.safetensors --plan a.plan", status=2).err
    assert "precision can no longer be set" in lstmtrt("run a.plan --io stack.io.npz --precision fp16", status=2).err
    assert "is a TensorRT plan, not a model" in lstmtrt("verify a.plan", status=2).err
    assert "GPU" in lstmtrt("bench stack.safetensors", status=2).err


@pytest.mark.gpu
def test_a_plan_is_run_and_verified(lstmtrt):
    lstmtrt("build stack.safetensors -o a.plan --shape batch=1:2:4 --shape time=6")
    lstmtrt("verify stack.safetensors --plan a.plan --io stack.io.npz")
    for _ in ("with its description", "without"):
        assert lstmtrt("run a.plan --io stack.io.npz -o result.npz --json").data["ran_on"] == "gpu"
        assert_matches(load_io("result.npz")[1], load_io("stack.io.npz")[1])
        Path("a.plan.json").unlink(missing_ok=True)


@pytest.mark.gpu
def test_bench_times_a_model(lstmtrt):
    data = lstmtrt("bench stack.safetensors --example 2x6x5 --json").data
    assert data["inputs"] == "(2, 6, 5)"
    assert min(row["microseconds"]["median"] for row in data["rows"]) > 0


@pytest.mark.parametrize(
    "line",
    [
        "convert sensor.h5 -o sensor.h5",
        "convert sensor.h5 -o link",
        "convert link -o sensor.h5",
        "convert sensor.h5 -o hard",
        "convert stack.safetensors -o ./stack.safetensors",
        "build sensor.h5 -o sensor.h5",
        "build sensor.h5 --io sensor.io.npz -o sensor.io.npz",
        "build model.json -o model",
        "verify model.json -o model.json",
        "run sensor.h5 --io sensor.io.npz -o sensor.io.npz",
        "run sensor.h5 --io sensor.io.npz -o link",
    ],
)
def test_an_output_never_overwrites_its_source(lstmtrt, line):
    Path("link").symlink_to("sensor.h5")
    for name in ("hard", "model.json"):
        Path(name).hardlink_to("sensor.h5")
    before = contents()
    assert "was read from that file" in lstmtrt(line, status=2).err
    assert contents() == before


def test_export_triton_takes_a_plan_or_a_model(lstmtrt, wrong_io):
    lstmtrt("build stack.safetensors -o first.plan --shape batch=1:2:4 --shape time=6")
    lstmtrt("export-triton first.plan -o repository")
    assert Path("repository/first/1/model.plan").read_bytes() == Path("first.plan").read_bytes()
    lstmtrt("export-triton stack.safetensors -o repository --name second --io stack.io.npz")
    assert 'name: "second"' in Path("repository/second/config.pbtxt").read_text()
    lstmtrt(f"export-triton stack.safetensors -o repository --name third --io {wrong_io}", status=1)
    assert not Path("repository/third").exists()
    lstmtrt("export-triton first.plan -o python --python-backend")
    assert Path("python/first/1/model.plan.json").exists()
    lstmtrt("export-triton stack.safetensors -o python --simulate --no-verify --shape time=2")
    assert "lt.simulate(" in Path("python/stack/1/model.py").read_text()


def abilities(lstmtrt):
    return {each["ability"]: each for each in lstmtrt("doctor --json").data["abilities"]}


def test_doctor_tries_building_and_running(lstmtrt):
    found = abilities(lstmtrt)
    assert found["Build and simulate engines"]["works"]
    assert found["Run engines"]["works"] == (not why_no_gpu())


def test_doctor_says_what_to_install(lstmtrt, monkeypatch):
    for module in ("torch", "tensorflow"):
        monkeypatch.setitem(sys.modules, module, None)
    shown = lstmtrt("doctor").out
    assert 'pip install ".[torch]"' in shown
    assert 'pip install ".[tensorflow]"' in shown


def test_doctor_knows_a_tensorrt_that_refuses_the_gpu(lstmtrt, monkeypatch):
    from lstmtrt_direct.api import machine

    monkeypatch.setattr(
        machine, "cuda", SimpleNamespace(why_no_gpu=lambda: None, current_gpu=lambda: Gpu(0, "H100", "9.0", "13.0"))
    )
    monkeypatch.setattr(machine, "load_backend", lambda name=None: SimpleNamespace(is_rtx=True, version="1.7.0"))
    assert "refuses data-centre GPUs" in abilities(lstmtrt)["Run engines"]["detail"]
