"""The files that the command writes, under a kill and on a full disk, and those that it reads back, when damaged."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.description import describe_plan
from lstmtrt_direct.check.io_file import load_io
from lstmtrt_direct.runtime.plan import Plan
from tests.fuzzing import ROUNDS, mutated_bytes, mutated_json
from tests.support import DATA, ROOT

WRITERS = {
    "convert stack.safetensors -o": ["old"],
    "build stack.safetensors --io stack.io.npz --no-verify -o": ["old", "old.json"],
    "run stack.safetensors --io stack.io.npz --on reference -o": ["old"],
    "verify stack.safetensors -o": ["old.json"],
}
# Past this size a write fails, as on a full disk. With the signal's default action, the process dies inside the write.
CAPPED_COMMAND = """
import resource, signal, sys
from lstmtrt_direct.cli import main
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop()))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
main()
"""


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize(("action", "status"), [("SIG_IGN", 2), ("SIG_DFL", -signal.SIGXFSZ)], ids=["full", "killed"])
def test_a_failed_write_leaves_the_old_file_whole(lstmtrt, line, action, status):
    names = WRITERS[line]
    for name in names:
        Path(name).write_text("old")
    done = subprocess.run(
        [sys.executable, "-B", "-c", CAPPED_COMMAND, *line.split(), names[0], action],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]), "LSTMTRT_CACHE": "off"},
    )
    assert done.returncode == status, done.stderr
    assert [Path(name).read_text() for name in names] == ["old"] * len(names)
    if status == 2:
        assert f"error: cannot write {names[0]}" in done.stderr
        assert not list(Path().glob(".*"))


def test_writing_through_a_link_keeps_the_link(lstmtrt):
    Path("latest").symlink_to("v1")
    lstmtrt("convert stack.safetensors -o latest")
    assert Path("latest").is_symlink()
    assert lt.read("v1").source == "test"


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """One whose description has state, conditions and limits."""
    path = tmp_path_factory.mktemp("plan") / "model.plan"
    model = lt.read(DATA / "portable" / "format1.safetensors")
    lt.build_engine(model, shapes={"batch": (1, 2, 3), "time": 7}).save(path)
    return path


def test_a_mutated_description_is_refused_or_usable(plan):
    path = Path(f"{plan}.json")
    content, refused = path.read_bytes(), 0
    inputs = [x[0] for x in load_io(DATA / "portable" / "format1.io.npz")[0]]
    for seed in range(3 * ROUNDS):
        rng = random.Random(seed)
        changed = (
            json.dumps(mutated_json(rng, json.loads(content))).encode() if seed % 3 else mutated_bytes(rng, content)
        )
        path.write_bytes(changed)
        try:
            info = Plan.load(plan).info
            describe_plan(info)
            info.signature.host_inputs(inputs)
        except lt.Error:
            refused += 1
    path.write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert Plan.load(plan).info.signature.state_count == 1
    assert ROUNDS < refused < 3 * ROUNDS


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_mutated_io_file_is_refused_or_unchanged(tmp_path, save):
    path, arrays = tmp_path / "io.npz", {"in_0": np.arange(6.0).reshape(2, 3), "out_0": np.arange(4)}
    save(path, **arrays)
    content, refused = path.read_bytes(), 0
    for seed in range(5 * ROUNDS):
        path.write_bytes(mutated_bytes(random.Random(seed), content))
        try:
            inputs, outputs = load_io(path)
            assert [x.tolist() for x in (*inputs, *outputs)] == [x.tolist() for x in arrays.values()], seed
        except lt.Error:
            refused += 1
    assert refused > 2 * ROUNDS
