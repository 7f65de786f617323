"""What migrate makes of a manifest or a folder, before it builds anything."""

import os
import random
import shutil
from pathlib import Path

import h5py
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.migration.listing import list_models
from tests.fuzzing import ROUNDS, mutated_bytes
from tests.support import ROOT

WEIGHTS = ROOT / "weights"
EXAMPLE = (ROOT / "translators" / "manifest.toml").read_text()


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(manifest, **flags):
    path = Path("lists", "models.toml")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(manifest if isinstance(manifest, bytes) else manifest.encode())
    return list_models(path, Path("engines"), flags).tasks


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_manifest_is_read_as_editors_save_it(encoding, newline):
    assert listed(EXAMPLE.replace("\n", newline).encode(encoding)) == listed(EXAMPLE)


def test_a_models_settings_come_before_flags_and_those_before_defaults():
    tasks = listed(
        """
        defaults = { precision = "tf32", strategy = "loop", shapes = { batch = 2, time = 3 } }
        [[model]]
        source = 'old\\a.h5'
        facts.architecture = "a.json"
        [[model]]
        source = "/models/b/model.ckpt-300"
        precision = "fp32"
        outputs = "y:0"
        shapes.batch = 4
        """,
        precision="fp16",
    )
    a, b = tasks["a"], tasks["b"]
    assert a.options == {"precision": "fp16", "strategy": "loop", "shapes": {"batch": 2, "time": 3}}
    assert b.options == {"precision": "fp32", "strategy": "loop", "shapes": {"batch": 4, "time": 3}}
    assert (a.source, a.facts, b.outputs) == ("lists/old/a.h5", {"architecture": "lists/a.json"}, ("y:0",))


def test_names_are_safe_and_distinct():
    stated = ["../../etc/x", ".", "a b", "a:b", "Net", "net", "é" * 300, "e\u0301t", "-rf\\u001b[2J"]
    tables = [f'[[model]]\nname = "{name}"\nsource = "m.h5"' for name in stated]
    tables += [f'[[model]]\nsource = "{source}"' for source in ("x/lstm_v1.2.h5", "y/lstm_v1.2.pt", "z/ocr.py:make")]
    tasks = listed("\n".join(tables))
    assert len({name.casefold() for name in tasks}) == len(tables)
    assert {"ét", "etc_x", "model", "rf_2J", "ocr"} < set(tasks)
    assert all(name == Path(name).name and name[0].isalnum() and len(name.encode()) < 200 for name in tasks)
    assert listed("\n".join(reversed(tables))) == tasks


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ("", "lists no models"),
        ("[model]\nsource = 'a'", r"under \[\[model\]\]"),
        ("[[models]]\nsource = 'a'", "'models' is neither"),
        ("defaults = 1\n[[model]]\nsource = 'a'", "defaults is not a table"),
        ("[[model]]\nio = 'a'", "model 1: source is missing"),
        ("[[model]]\nsource = 'a'\n[[model]]\nsource = 'b'\nforget_bias = 1", "model 2: 'forget_bias' .* under facts"),
        ("[[model]]\nsource = 'a'\nprecision = 16", "precision is 16"),
        ("[[model]]\nsource = 'a'\nname = 7", "name is 7"),
        ("[[model]]\nsource = 'a'\nexamples = ['2,3']", "the example '2,3'"),
        ('[[model]]\nsource = "a\\u0000"', "null character"),
        ("[[model]]\nsource = 'a'\n[[model]]\nsource = 'a'", "listed twice"),
        ('[[model]]\nsource = "C:\\models\\a.h5"', "line 2.*single quotes"),
        ("[[model]]\nsource =\xa0'a'", r"line 2.*source =\\xa0"),
        ("[[model]]\nsource = 'é'".encode("cp1252"), "save the file as UTF-8"),
        ("a = " + "[" * 10**5, "not valid TOML"),
        ("[[model]]\nsource = 'a'\nfacts" + ".a" * 10**5 + " = 1", "line 3"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_manifest_is_refused_whole(manifest, said):
    with pytest.raises(lt.Error, match=f"models.toml: .*{said}"):
        listed(manifest)


def test_a_mutated_manifest_is_read_or_refused():
    refused = 0
    for seed in range(5 * ROUNDS):
        try:
            assert listed(mutated_bytes(random.Random(seed), EXAMPLE.encode()))
        except lt.Error:
            refused += 1
    assert ROUNDS < refused < 5 * ROUNDS


def place(**files):
    """Paths under found/, each a copy of a sample or some text."""
    for name, content in files.items():
        (path := Path("found", name)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(content, path) if isinstance(content, Path) else path.write_text(content)


def found():
    listing = list_models(Path("found"), Path("found/engines"), {})
    short = {
        name: [os.path.relpath(path, "found") for path in (t.source, t.io, *t.facts.values()) if path]
        for name, t in listing.tasks.items()
    }
    return short, listing.passed_over


def test_models_are_found_by_content_with_the_files_beside_them():
    keras = WEIGHTS / "sensor_bilstm.h5"
    place(**{
        "no extension": keras, "no extension.io.npz": "", "io.npz": "", "notes.txt": "words", "train.py": "1 / 0",
        "train.toml": "epochs = 3",
        "lfs.H5": "version https://git-lfs", ".git/a.h5": keras, "engines/a.h5": keras,
        "old/weights.h5": keras, "old/model.json": "", "old/io.npz": "",
        "served/saved_model.pb": "", "served/variables/variables.index": "", "served/io.npz": "",
        "net.py": "", "net.toml": "source = 'net.py:make'", "net.pt": "",
    })  # fmt: skip
    with h5py.File("found/old/weights.h5", "r+") as file:
        del file.attrs["model_config"]
    Path("found/old/loop").symlink_to("..")
    assert found() == (
        {
            "lfs": ["lfs.H5"],
            "net": ["net.py:make"],
            "no_extension": ["no extension", "no extension.io.npz"],
            "served": ["served", "served/io.npz"],
            "old": ["old/weights.h5", "old/io.npz", "old/model.json"],
        },
        {"found/net.pt": "its script is built instead"},
    )


def test_of_a_training_run_only_the_latest_checkpoint_is_taken():
    parts = ("meta", "index", "data-00000-of-00001")
    place(**{f"run/{prefix}.{part}": "" for prefix in ("model.ckpt-9", "model.ckpt-10", "best") for part in parts})
    place(**{"run/checkpoint": 'model_checkpoint_path: "/elsewhere/model.ckpt-9"', "run/graph.pbtxt": "node {"})
    tasks, passed_over = found()
    assert tasks == {"run-best": ["run/best"], "run-model.ckpt-9": ["run/model.ckpt-9"]}
    assert set(passed_over) == {"found/run/model.ckpt-10", "found/run/graph.pbtxt"}


def test_a_folders_manifest_is_used_and_an_empty_folder_is_an_error():
    place(**{"notes.txt": "words"})
    with pytest.raises(lt.Error, match="no model was found"):
        found()
    place(**{"manifest.toml": "[[model]]\nsource = 'a.h5'"})
    assert found() == ({"a": ["a.h5"]}, {})


def test_every_file_that_looks_like_a_model_is_accounted_for():
    keras = WEIGHTS / "sensor_bilstm.h5"
    place(**{
        "a.h5": keras, ".old/b.h5": keras, "served/saved_model.pb": "", "served/variables/variables.index": "",
        "served/backup/c.h5": keras, "d.pkl": "", "e.tflite": "", "f.npz": "", "runs.zip": "", "notes.txt": "words",
        "net.py": "class Net(nn.Module): pass", "train.py": "pass", "g.json": '{"class_name": "Sequential"}',
    })  # fmt: skip
    expected = {".old/b.h5", "served/backup/c.h5", "d.pkl", "e.tflite", "f.npz", "runs.zip", "net.py", "g.json"}
    tasks, passed_over = found()
    assert (set(tasks), set(passed_over)) == ({"a", "served"}, {f"found/{name}" for name in expected})
    place(**{"manifest.toml": "[[model]]\nsource = 'served'"})
    assert found()[1]["found/a.h5"] == "found/manifest.toml does not list it"


def test_a_fact_on_the_command_line_yields_to_a_models_own():
    tasks = listed("[[model]]\nsource = 'a'\nfacts.end_token = 3", facts={"start_token": "1", "end_token": "2"})
    assert tasks["a"].facts == {"start_token": "1", "end_token": 3}
