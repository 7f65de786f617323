"""What migrate tells of each model beside its status, and the steps that its messages name."""

import re
from pathlib import Path

import h5py
import pytest

from lstmtrt_direct.api.migration.listing import list_models
from lstmtrt_direct.api.migration.one_model import Order
from lstmtrt_direct.api.migration.record import Slot
from tests.readers.tensorflow.cases import unpack

TRANSLATION = """
import numpy as np
import lstmtrt_direct as lt

def softmax_layer(layer, x):
    weights = np.exp(x @ layer.weights[0] + layer.weights[1])
    return weights / weights.sum(axis=-1, keepdims=True)

lt.register_keras_layer("Affine", softmax_layer, keeps_mask=False)
"""


def test_a_checkpoint_without_its_graph_is_partial(lstmtrt):
    pytest.importorskip("tensorflow")
    unpack("queue_and_phase", Path("found"))
    for name in ("model.ckpt.meta", "io.npz"):
        Path("found", name).unlink()
    (model,) = lstmtrt("migrate found --json").data["models"]
    assert (model["status"], model["partial"]) == ("partial", True)
    assert "dense/kernel" in model["unused"][0] and "time_major" in " ".join(model["assumptions"])
    assert model["compared_with"].startswith("only the float64 reference: a checkpoint with no graph")
    shown = lstmtrt("migrate found").out
    assert all(words in shown for words in ("skipped (partial)", "Compared with: only", "Assumed: ", "dense/kernel"))
    assert f"Takes: {model['inputs'][0]}" in shown


def test_a_project_is_migrated_by_following_the_messages(lstmtrt):
    pytest.importorskip("tensorflow")
    unpack("iterator_and_vocabulary_file", Path("found"))
    Path("found/io.npz").unlink()
    (model,) = lstmtrt("migrate found --json", status=2).data["models"]
    assert "state the fact max_length" in model["detail"]
    Path(re.search(r"settings go in (.*?), as in", model["detail"])[1]).write_text("facts = { max_length = 3 }")
    (model,) = lstmtrt("migrate found --json --shape batch=2 --shape time=3").data["models"]
    assert re.fullmatch(r"TensorFlow 2\S+ on the CPU", model["compared_with"])
    assert model["outputs"] == ["ids: int32[batch, 3]", "lengths: int32[batch]"]
    assert any("cut behind its IteratorGetNext" in each for each in model["changes"])
    task = list_models(Path("found"), Path("engines"), {"shapes": {"batch": 2, "time": 3}}).tasks["model"]
    order = Order(task, Slot(Path("engines"), "model"), force=False)
    assert order.finished_before().status == "skipped"
    Path("found/data/vocab.txt").write_text("other\nwords\n")
    assert order.finished_before() is None


def test_a_manifest_names_a_file_of_layer_translations(lstmtrt):
    with h5py.File("sensor.h5", "r+") as file:
        config = file.attrs["model_config"]
        config = config if isinstance(config, str) else config.decode()
        file.attrs["model_config"] = config.replace('"class_name": "Dense"', '"class_name": "Affine"')
    Path("models.toml").write_text("[[model]]\nsource = 'sensor.h5'\nio = 'sensor.io.npz'\nlayers = 'own.py'")
    assert "own.py: there is no such file" in lstmtrt("migrate models.toml", status=2).out
    Path("own.py").write_text(TRANSLATION)
    (model,) = lstmtrt("migrate models.toml --json").data["models"]
    assert (model["status"], model["compared_with"]) == ("built", "the outputs in sensor.io.npz")
    Path("own.py").write_text("1 / 0")
    assert "own.py: running it fails: ZeroDivisionError" in lstmtrt("migrate models.toml", status=2).out
