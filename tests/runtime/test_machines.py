"""Old drivers, Jetsons and Windows, as far as they can be pretended, and the self-test."""

import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api import self_test
from lstmtrt_direct.api.migration.manifest import read_toml
from lstmtrt_direct.api.self_test.cases import CASES, Case
from lstmtrt_direct.check.simulation import Simulation
from lstmtrt_direct.readers.keras.stores import hdf5
from lstmtrt_direct.runtime.compatibility import load_refusal
from lstmtrt_direct.system import backend, cuda, installing
from tests.models import stack_model
from tests.support import ROOT


def pretend_driver(monkeypatch, version, installed=("tensorrt_rtx_cu13_libs", "tensorrt_cu13_libs")):
    gpu = cuda.Gpu(0, "GeForce RTX 3090", "8.6", version)
    for module in (cuda, backend):
        monkeypatch.setattr(module, "why_no_gpu", lambda: None)
        monkeypatch.setattr(module, "current_gpu", lambda: gpu)
    monkeypatch.setattr(cuda, "on_gpu", nullcontext)
    monkeypatch.setattr(installing, "_is_installed", installed.__contains__)
    return gpu


def test_an_old_driver_is_named_with_the_command_that_suits_it(monkeypatch):
    gpu = pretend_driver(monkeypatch, "12.4")
    message = r'needs NVIDIA driver 580 .* only CUDA 12\.4.*pip uninstall .* pip install "\.\[(rtx|tensorrt)-cu12\]"'
    with pytest.raises(lt.Error, match=message):
        lt.build_engine(stack_model())
    assert "driver 580" in load_refusal(None, backend.load_backend(), gpu)
    assert '".[rtx-cu12]"' in installing.how_to_install("tensorrt_rtx")
    assert {"rtx-cu12", "tensorrt-cu12"} <= set(read_toml(ROOT / "pyproject.toml")["project"]["optional-dependencies"])


@pytest.mark.parametrize(
    ("driver", "wheel", "needs"), [("12.0", 12, None), ("13.1", 12, None), ("13.0", 13, None), ("11.8", 12, "525")]
)
def test_a_driver_needs_only_the_wheels_major_version(monkeypatch, driver, wheel, needs):
    refusal = installing.driver_refusal("tensorrt", pretend_driver(monkeypatch, driver, [f"tensorrt_cu{wheel}_libs"]))
    assert needs in refusal if needs else refusal is None


def test_a_jetson_is_not_sent_to_the_wheels(monkeypatch):
    monkeypatch.setattr(installing, "_JETSON_MARK", __file__)
    assert "--system-site-packages" in installing.how_to_install("tensorrt")


def test_a_migration_logs_past_console_streams_that_fail_once_redirected(tmp_path):
    code = """if True:
        import io, pathlib, sys
        from lstmtrt_direct.api.migration.worker import _send_output_to
        class Console(io.TextIOWrapper):
            def write(self, text): raise OSError(6, "The handle is invalid")
        sys.stdout, sys.stderr = (Console(open(fd, "wb", closefd=False)) for fd in (1, 2))
        _send_output_to(pathlib.Path(sys.argv[1]))
        print("\\u03c3 out"), print("err", file=sys.stderr)
    """
    subprocess.run([sys.executable, "-c", code, tmp_path / "log"], check=True, cwd=ROOT)
    assert (tmp_path / "log").read_text("utf-8").split() == ["\u03c3", "out", "err"]


def test_hdf5_has_a_time_limit_without_a_processor_timer(monkeypatch, tmp_path):
    (tmp_path / "hang.py").write_text("import time; time.sleep(60)")
    monkeypatch.delattr(signal, "setitimer")
    monkeypatch.setattr(hdf5, "_WORKER", tmp_path / "hang.py")
    monkeypatch.setattr(hdf5, "_CLOCK_MARGIN", 0.05)
    with pytest.raises(lt.Error, match="hung on it"):
        hdf5.load(b"x")


def test_the_self_tests_engines_pass_on_the_mock_gpu(mock, monkeypatch):
    monkeypatch.setattr(self_test, "_MOST_THREADS", 1)
    trials = self_test.self_test(lambda *_: None)["trials"]
    assert [trial for trial in trials if trial["fault"] or not 0 < trial["error"] < 1e-2] == []
    assert {trial["strategy"] for trial in trials} >= {"auto", "loop"}
    assert all(mock.calls(launch) for launch in ("kernel", "plan", "graph"))


@pytest.mark.skipif(not cuda.why_no_gpu(), reason="the plans would be run")
def test_the_self_test_reports_wrong_outputs_and_failed_builds(monkeypatch):
    from lstmtrt_direct.cli.doctor import _self_test

    builds = [("fp32", "loop")]
    monkeypatch.setattr(
        self_test, "CASES", [Case("off", CASES[0].make, builds), Case("broken", lambda _: 1 / 0, builds)]
    )
    monkeypatch.setattr(self_test, "Simulation", lambda spec: lambda x: Simulation(spec)(x) + 1e-3)
    result = _self_test()
    off, broken = (trial["fault"] for trial in result.data["trials"])
    assert (result.status, "off by 1.0e-03" in off, "division by zero" in broken) == (1, True, True)
