"""What cannot be read is refused with the file, the layer and the cause."""

import json
import re

import h5py
import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras.samples import (
    FOLDER,
    TAGGER,
    beside,
    edited_config,
    edited_hdf5,
    members_of,
    write_archive,
)

KERNEL = "model_weights/gru_1/gru_1/kernel:0"
ARCHIVE = "keras-3.3.3/sequential_tagger.keras"
WEIGHTS = "keras-2.2.4/sequential_tagger.weights.h5"


def assert_refused(path, *words, **options):
    with pytest.raises(lt.Error, match=re.escape(str(path))) as caught:
        lt.read(path, **options)
    for word in words:
        assert word in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"peepholes": True}, ["gru_1 (GRU)", "peepholes is unknown"]),
        ({"activation": "snake"}, ["gru_1 (GRU)", "layers={'snake': translate}"]),
        ({"activation": "gelu"}, ["'gelu' is unknown"]),  # Keras 2.0 had none, so it is the user's own
        ({"activation": "softmax"}, ["gru_1", "cannot use the activation 'softmax'"]),
        ({"units": 5}, ["gru_1", "(6, 9)", "(6, 15)"]),
        ({"units": 10**15}, ["gru_1", "(6, 9)"]),
        ({"units": "many"}, ["gru_1 (GRU)", "units is 'many'"]),
        ({"use_bias": False}, ["gru_1", "needs 2 weights", "has 3"]),
        ({"reset_after": True}, ["gru_1", "(9,)", "(2, 9)"]),
        ({"num_constants": 1}, ["num_constants is 1"]),
        ({"dtype": "int8_from_float32"}, ["not quantised"]),
    ],
)
def test_settings(settings, words, tmp_path):
    with edited_config(TAGGER, tmp_path / "model") as config:
        config["config"][2]["config"].update(settings)
    assert_refused(tmp_path / "model", *words)


def test_all_layers_without_a_translation_are_listed_and_none_is_run(tmp_path):
    function = {"module": "os", "class_name": "function", "config": "abort"}
    with edited_config(TAGGER, tmp_path / "model") as config:
        config["config"][1]["config"]["layer"]["class_name"] = "IndRNN"
        config["config"].append({"class_name": "Lambda", "config": {"name": "pool", "function": function}})
        config["config"].append({"class_name": "Dense", "module": "mine", "config": {"name": "head", "units": 2}})
    words = ["bidirectional_1/lstm_1 (IndRNN)", "pool (Lambda)", "layers={'pool': translate}", "head (Dense)"]
    assert_refused(tmp_path / "model", *words)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_weights_that_are_not_finite(value, tmp_path):
    with edited_hdf5(TAGGER, tmp_path / "model") as file:
        del file[KERNEL]
        file[KERNEL] = np.full((6, 9), value)
    assert_refused(tmp_path / "model", "gru_1", "kernel", "NaN or infinite")


def virtual(file, other):
    layout = h5py.VirtualLayout((6, 9), "f4")
    layout[:] = h5py.VirtualSource(other, "kernel", (6, 9))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    ("replace", "words"),
    [
        (lambda file, other: file.update({KERNEL: h5py.ExternalLink(other, "kernel")}), "is a link"),
        (lambda file, other: file.update({KERNEL: h5py.SoftLink("/model_weights")}), "is a link"),
        (lambda file, other: file.create_dataset(KERNEL, (6, 9), "f4", external=[(other, 0, 216)]), "another file"),
        (virtual, "another file"),
        (lambda file, other: file.create_dataset(KERNEL, (10**6, 10**6), "f4", chunks=(1, 1)), "over the limit"),
        (lambda file, other: file.create_dataset(KERNEL, (6, 9), "f4"), "not written to its end"),
        (lambda file, other: file.update({KERNEL: "text"}), "not numbers"),
        (lambda file, other: file.update({KERNEL: file["model_weights/gru_1"]}), "nesting"),
        (lambda file, other: None, "is missing"),
    ],
)
def test_weights_that_are_not_plain_arrays_in_the_file(replace, words, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["kernel"] = np.ones((6, 9), "f4")
    with edited_hdf5(TAGGER, tmp_path / "model") as file:
        del file[KERNEL]
        replace(file, str(tmp_path / "other.h5"))
    assert_refused(tmp_path / "model", words)


@pytest.mark.parametrize("sample", [TAGGER, ARCHIVE])
def test_a_file_cut_short(sample, tmp_path):
    (tmp_path / "model").write_bytes((FOLDER / sample).read_bytes()[:9000])
    assert_refused(tmp_path / "model", "damaged or cut short")


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"keras_version": "0.3.3"}, "only Keras 1, 2 and 3"),
        ({"keras_version": "4.0.0"}, "only Keras 1, 2 and 3"),
        ({"model_config": "{"}, "not the JSON that Keras writes"),
        ({"model_config": "[" * 500 + "]" * 500}, "nesting"),
        ({"model_config": "[" * 10**5}, "not the JSON that Keras writes"),
        ({"model_config": json.dumps({"class_name": "Tagger", "config": {}})}, "subclassed"),
    ],
)
def test_attributes(attributes, words, tmp_path):
    with edited_hdf5(TAGGER, tmp_path / "model") as file:
        file.attrs.update(attributes)
    assert_refused(tmp_path / "model", words)


@pytest.mark.parametrize(("at", "damage"), [(10929, b"\xff"), (2064, bytes(16))], ids=["crash", "endless loop"])
def test_damage_that_the_hdf5_library_does_not_survive(at, damage, tmp_path):
    """The type of a text attribute, and the first object of the heap of texts."""
    content = (FOLDER / "keras-2.2.4/time_distributed.h5").read_bytes()
    (tmp_path / "model").write_bytes(content[:at] + damage + content[at + len(damage) :])
    assert_refused(tmp_path / "model", "damaged")


def test_hdf5_of_something_else(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = np.ones(3)
    assert_refused(tmp_path / "data.h5", "not written by Keras")


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"model.weights.h5": "version https://git-lfs.github.com/spec/v1"}, "Git LFS"),
        ({"config.json": " " * (65 << 20)}, "over the limit"),
        ({"model.weights.h5": bytes(65 << 20)}, "over the limit"),
        ({"model.weights.h5": None}, "has no model.weights.h5"),
    ],
    ids=["pointer", "huge config", "zip bomb", "no weights"],
)
def test_archives(members, words, tmp_path):
    kept = {name: content for name, content in (members_of(ARCHIVE) | members).items() if content}
    assert_refused(write_archive(tmp_path / "model", kept), words)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ["no architecture", "--set architecture="]),
        ({"architecture": "missing.json"}, ["missing.json", "no such file"]),
        ({"architecture": beside("keras-3.16/sequential_tagger", ".json")}, ["Keras 3", "Keras 2.2.4"]),
        ({"architecture": beside("tf_keras-2.22/stateful", ".json")}, ["3 layers with weights", "the file has 4"]),
        ({"forget_bias": 1}, ["not a fact of a Keras file"]),
    ],
)
def test_weights_without_their_architecture(options, words):
    assert_refused(FOLDER / WEIGHTS, *words, **options)


@pytest.mark.parametrize(
    ("examples", "words"),
    [((np.ones((2, 3, 4)),), "has shape (2, 3, 4)"), ((np.ones((2, 3)),) * 2, "2 example inputs; the model takes 1")],
)
def test_examples_that_do_not_fit(examples, words):
    assert_refused(FOLDER / TAGGER, words, example_inputs=examples)


def test_a_layer_that_feeds_itself(tmp_path):
    with edited_config("keras-2.2.4/cudnn.h5", tmp_path / "model") as config:
        layer = config["config"]["layers"][1]
        layer["inbound_nodes"][0][0][0] = layer["name"]
    assert_refused(tmp_path / "model", "depends on its own output")
