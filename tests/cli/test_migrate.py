"""migrate, from the manifest to the plans."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lstmtrt_direct.api.migration import record
from lstmtrt_direct.api.task import Task
from lstmtrt_direct.runtime.plan import Plan
from tests.models import stack_model
from tests.support import ROOT


def write_manifest(**models):
    tables = (
        f"[[model]]\nname = '{name}'\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        for name, settings in models.items()
    )
    Path("models.toml").write_text("\n".join(tables))


def statuses():
    return {each["name"]: each["status"] for each in json.loads(Path("engines/report.json").read_text())["models"]}


GOOD = {"source": "stack.safetensors", "io": "stack.io.npz"}


def test_the_example_manifest_builds_a_model_of_each_framework(lstmtrt):
    pytest.importorskip("torch")
    pytest.importorskip("tensorflow")
    data = lstmtrt("migrate --json", ROOT / "translators" / "manifest.toml").data
    assert statuses() == {"sensor_bilstm": "built", "ocr": "built", "reverse_seq2seq": "built"}
    for model in data["models"]:
        assert model["verification"]["comparisons"][0]["against"] == "source"
        assert Plan.load(model["plan"]).info.signature.ranges["batch"] == (1, 8, 64)


def test_failures_cost_only_their_own_model_and_set_the_status(lstmtrt, wrong_io):
    differing = {"source": "stack.safetensors", "io": wrong_io}
    write_manifest(missing={"source": "nothing.h5"}, wrong=differing, good=GOOD)
    answer = lstmtrt("migrate models.toml", status=2)
    assert statuses() == {"missing": "failed", "wrong": "differs", "good": "built"}
    assert [path.name for path in Path("engines").glob("*.plan")] == ["good.plan"]
    assert "nothing.h5: there is no such file" in answer.out
    assert "1 failed, 1 differs, 1 built" in answer.out
    assert "[3/3]" in answer.err
    assert "Outputs differ" in Path("engines/logs/wrong.log").read_text()
    write_manifest(wrong=differing, good=GOOD)
    lstmtrt("migrate models.toml", status=1)
    assert statuses() == {"wrong": "differs", "good": "skipped"}


def test_what_is_unchanged_is_skipped(lstmtrt):
    def again(flags=""):
        return lstmtrt(f"migrate models.toml --json {flags}").data["models"][0]["status"]

    write_manifest(good=GOOD)
    assert again() == "built"
    os.utime("stack.safetensors")
    assert again() == "skipped"
    assert again("--force") == "built"
    Path("engines/good.plan").write_bytes(b"cut short")
    assert again() == "built"
    Path("engines/.records/good.json").write_text("{")
    assert again() == "built"
    plan = Path("engines/good.plan").read_bytes()
    stack_model(seed=1).save("stack.safetensors")
    lstmtrt("migrate models.toml", status=1)
    assert Path("engines/good.plan").read_bytes() == plan


def test_everything_that_decides_a_plan_is_an_ingredient(lstmtrt, monkeypatch):
    def digest(**settings):
        return record.ingredients_of(Task.of({**GOOD, **settings}))

    shutil.copytree(ROOT / "weights" / "reverse_seq2seq", "tf")
    for part in list(Path("tf").glob("model.ckpt.*")):
        Path("tf", part.name.replace("model", "later")).write_bytes(part.read_bytes() + b"\0")
    Path("a.json").write_text("1")
    seen = [digest(precision="fp16"), digest(verify=False), digest(shapes={"batch": 2}), digest(facts={"a": 1})]
    for settings, changed, content in [
        ({}, "stack.io.npz", "other"),
        ({"facts": {"architecture": "a.json"}}, "a.json", "2"),
        ({"source": "tf"}, "tf/checkpoint", 'model_checkpoint_path: "later.ckpt"'),
        ({"source": "tf/model.ckpt.index"}, "tf/model.ckpt.data-00000-of-00001", "other"),
    ]:
        before = digest(**settings)
        Path(changed).write_text(content)
        assert digest(**settings) != before, changed
    seen.append(digest())
    monkeypatch.setattr(record.load_backend(), "version", "99")
    seen.append(digest())
    assert len(set(seen)) == len(seen)


def test_a_script_is_judged_by_the_model_that_it_makes(lstmtrt):
    scripted = Task.of({"source": "net.py:make"})
    digests = [record.ingredients_of(scripted, stack_model(seed=seed)) for seed in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]


def test_a_crash_is_a_failure_of_one_model(lstmtrt):
    pytest.importorskip("torch")
    Path("bad.py").write_text("import os\ndef crash(): os.abort()\ndef leave(): os._exit(0)\n")
    write_manifest(crash={"source": "bad.py:crash"}, leave={"source": "bad.py:leave"}, good=GOOD)
    crash, leave, good = lstmtrt("migrate models.toml --json", status=2).data["models"]
    assert (crash["status"], leave["status"], good["status"]) == ("failed", "failed", "built")
    assert crash["detail"] == "its process was ended by signal 6 (Aborted) while reading"
    assert "bad.py" in Path(crash["log"]).read_text()


def test_a_model_that_hangs_is_given_up(lstmtrt):
    pytest.importorskip("torch")
    Path("slow.py").write_text("import time\ndef make(): time.sleep(600)\n")
    write_manifest(slow={"source": "slow.py:make"})
    assert "after 1 s" in lstmtrt("migrate models.toml --timeout 1", status=2).out


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_worker_and_is_resumed(lstmtrt, sent):
    write_manifest(first=GOOD, second=GOOD)
    with subprocess.Popen(
        [sys.executable, "-m", "lstmtrt_direct", "migrate", "models.toml", "-j", "1"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
        start_new_session=True,
    ) as process:
        assert "first: built" in process.stderr.readline()
        while not Path("engines/logs/second.log").exists():
            time.sleep(0.01)
        (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)  # Ctrl-C reaches the whole group
        assert "Traceback" not in process.stderr.read()  # which ends only when every process has let go of the pipe
    if sent != signal.SIGKILL:
        assert (process.returncode, statuses()) == (130, {"first": "built", "second": "interrupted"})
    lstmtrt("migrate models.toml")
    assert statuses() == {"first": "skipped", "second": "built"}


def test_a_folder_is_migrated_with_the_files_beside_each_model(lstmtrt):
    Path("stack.toml").write_text("shapes = { batch = [1, 2, 4] }")
    odd = os.fsdecode(b"caf\xe9")  # not UTF-8
    for suffix in (".h5", ".io.npz"):
        Path(f"sensor{suffix}").rename(f"{odd}{suffix}")
    lstmtrt("migrate . --precision tf32")
    assert statuses() == {"caf": "built", "stack": "built"}
    info = Plan.load("engines/stack.plan").info
    assert (info.precision, info.signature.ranges) == ("tf32", {"batch": (1, 2, 4), "time": (6, 6, 6)})
    assert Plan.load("engines/caf.plan").info.signature.ranges == {"batch": (8, 8, 8)}
    lstmtrt("migrate . --precision tf32")
    assert statuses() == {"caf": "skipped", "stack": "skipped"}
