"""Files of many versions of Keras, against the outputs of the version that wrote each. No Keras is needed."""

import codecs
import functools
import json
import subprocess
import sys

import h5py
import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.keras import list_weights
from lstmtrt_direct.schema import ops
from tests.readers.keras.samples import (
    FOLDER,
    SAMPLES,
    TAGGER,
    beside,
    datasets,
    edited_config,
    edited_hdf5,
    facts_of,
    io_of,
    members_of,
    write_archive,
)
from tests.support import ROOT, RUNNERS, assert_matches, load_io, make_runner

ARCHIVE = "keras-3.3.3/sequential_tagger.keras"
WEIGHTS = "keras-2.2.4/sequential_tagger.weights.h5"
NEW_WEIGHTS = "keras-3.16/sequential_tagger.weights.h5"


def assert_reads_as(sample, path, tolerance=1e-4, **facts):
    xs, ys = io_of(sample)
    assert_matches(lt.reference(lt.read(path, **facts))(*xs), ys, tolerance)


@functools.cache
def read_sample(sample):
    return lt.read(FOLDER / sample, io_of(sample)[0], **facts_of(sample))


def cells_of(model):
    return [node.op.cell for node in model.graph.nodes if isinstance(node.op, ops.Recurrent)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_sample(sample, on):
    xs, ys = io_of(sample)
    runner = make_runner(on, read_sample(sample), xs)
    runner(*xs)
    assert_matches(runner(*xs), ys)


def test_no_framework_is_imported():
    script = (
        "import sys, lstmtrt_direct as lt; [lt.read(path) for path in sys.argv[1:]];"
        "assert not {'keras', 'tf_keras', 'tensorflow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, FOLDER / TAGGER, FOLDER / ARCHIVE], check=True, cwd=ROOT)


def test_the_quick_start_sample():
    xs, ys = load_io(ROOT / "weights" / "sensor_bilstm.io.npz")
    model = lt.read(ROOT / "weights" / "sensor_bilstm.h5", xs)
    assert repr(model) == "<Model (sensors: float32[batch, 50, 3]) -> (state: float32[batch, 4])>"
    assert_matches(lt.reference(model)(*xs), ys)


def test_the_translator_builds_a_plan(tmp_path):
    script, source = ROOT / "translators" / "keras_to_plan.py", ROOT / "weights" / "sensor_bilstm.h5"
    subprocess.run([sys.executable, script, source, tmp_path / "sensor.plan"], check=True, cwd=ROOT)
    assert (tmp_path / "sensor.plan").stat().st_size > 1000


def test_token_ids_take_their_integer_type_from_the_example():
    path, facts = FOLDER / WEIGHTS, facts_of(WEIGHTS)
    assert lt.read(path, **facts).inputs[0].dtype == "float32"
    model = lt.read(path, np.ones((2, 3), "int64"), **facts)
    assert (model.inputs[0].dtype, model.open_axes) == ("int64", ("batch", "time"))
    with pytest.raises(lt.Error, match="embedding_1"):
        lt.reference(model)(np.array([[1, 11]]))


def test_features_stay_floats_whatever_the_example():
    assert lt.read(ROOT / "weights" / "sensor_bilstm.h5", np.ones((1, 50, 3), int)).inputs[0].dtype == "float32"


def test_reset_returns_a_stateful_model_to_its_start():
    xs, _ = io_of("keras-2.2.4/stateful.h5")
    runner = lt.reference(read_sample("keras-2.2.4/stateful.h5"))
    first, second = runner(*xs), runner(*xs)
    runner.reset()
    assert np.abs(first[1] - second[1]).max() > 1e-2
    assert_matches(runner(*xs), first)


def test_cells_remember_their_source():
    gru, _, lstm = cells_of(read_sample("keras-2.2.4/cudnn.h5"))
    assert (gru.conventions.framework, gru.conventions.gate_order) == ("Keras 2.2.4", "zrn")
    assert lstm.conventions.second_bias.shape == (12,)
    assert "cuDNN's layout" in lstm.conventions.changes[0]
    assert "0.2 * x" in cells_of(read_sample(TAGGER))[0].conventions.changes[0]


def test_the_version_of_keras_3_is_assumed_aloud_where_it_matters():
    facts = {"architecture": beside(NEW_WEIGHTS, ".json")}
    with pytest.warns(lt.AssumptionWarning, match="keras_version"):
        assert_reads_as(NEW_WEIGHTS, FOLDER / NEW_WEIGHTS, **facts)
    assert_reads_as(ARCHIVE, FOLDER / NEW_WEIGHTS, keras_version="3.3", **facts)


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: json.dumps(json.loads(text), indent=2).replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(text).encode(),
        lambda text: text.replace("_1", "_7").encode(),
    ],
    ids=["byte-order mark", "CRLF", "UTF-16", "dumped twice", "layers renumbered"],
)
def test_architectures_as_people_save_them(encode, tmp_path):
    (path := tmp_path / "modèle 1.JSON").write_bytes(encode(beside(WEIGHTS, ".json").read_text()))
    assert_reads_as(WEIGHTS, FOLDER / WEIGHTS, architecture=path)
    assert str(path) in lt.read(FOLDER / WEIGHTS, architecture=str(path)).source_files


def as_bfloat16(array):
    return (array.view("u4") >> 16).astype("<u2").view("V2")


@pytest.mark.parametrize(
    ("convert", "tolerance"),
    [(np.float64, 1e-4), (lambda array: array.astype(">f4"), 1e-4), (np.float16, 2e-3), (as_bfloat16, 2e-2)],
)
def test_weights_of_other_types(convert, tolerance, tmp_path):
    with edited_hdf5(TAGGER, tmp_path / "model") as file:
        for name in datasets(file):
            array = file[name][()]
            del file[name]
            file.create_dataset(name, data=convert(array), compression="gzip")
    assert_reads_as(TAGGER, tmp_path / "model", tolerance)


def test_attributes_in_chunks(tmp_path):
    with edited_hdf5(TAGGER, tmp_path / "model") as file:
        for group, name in ((file["model_weights"], "layer_names"), (file["model_weights/gru_1"], "weight_names")):
            names = group.attrs.pop(name)
            group.attrs[f"{name}0"], group.attrs[f"{name}1"] = names[:1], names[1:]
    assert_reads_as(TAGGER, tmp_path / "model")


def test_theano_kernels_are_flipped(tmp_path):
    sample = "keras-2.2.4/time_distributed.h5"
    with edited_hdf5(sample, tmp_path / "model") as file:
        file.attrs["backend"] = "theano"
        for kernel in (file[name] for name in datasets(file) if file[name].ndim == 4):
            kernel[...] = kernel[()][::-1, ::-1]
    assert_reads_as(sample, tmp_path / "model")


def test_settings_of_training_are_passed_over(tmp_path):
    with edited_config(TAGGER, tmp_path / "model") as config:
        config["config"][2]["config"]["kernel_constraint"] = {"class_name": "WeightClip", "config": {"c": 0.5}}
    assert_reads_as(TAGGER, tmp_path / "model")


def test_an_archive_unpacked_and_zipped_again(tmp_path):
    members = members_of(ARCHIVE)
    for name, content in members.items():
        (tmp_path / name).write_bytes(content)
    assert_reads_as(ARCHIVE, tmp_path)
    assert_reads_as(ARCHIVE, write_archive(tmp_path / "again", {f"model/{n}": data for n, data in members.items()}))


@pytest.mark.parametrize("prefix", ["layers\\", "_layer_checkpoint_dependencies/"])
def test_group_names_of_windows_and_of_early_archives(prefix, tmp_path):
    with edited_hdf5(NEW_WEIGHTS, tmp_path / "weights") as file:
        for name in list(file["layers"]):
            file.move(f"layers/{name}", f"{prefix}{name}_2")
    assert_reads_as(NEW_WEIGHTS, tmp_path / "weights", **facts_of(NEW_WEIGHTS))


def test_list_weights():
    assert list_weights(FOLDER / WEIGHTS)[0] == ("embedding_1/embeddings:0", (11, 4))
    assert ("layers/gru/cell/vars/2", (2, 9)) in list_weights(FOLDER / NEW_WEIGHTS)
    assert list_weights(FOLDER / TAGGER) is None
    assert list_weights(FOLDER / ARCHIVE) is None


def test_optimizer_state_is_never_loaded(tmp_path):
    with edited_hdf5(TAGGER, tmp_path / "model") as file:
        file["optimizer_weights/elsewhere"] = h5py.ExternalLink("missing.h5", "/")
    assert_reads_as(TAGGER, tmp_path / "model")


@pytest.mark.parametrize("sample", [TAGGER, WEIGHTS, NEW_WEIGHTS])
def test_data_that_an_application_keeps_beside_the_weights(sample, tmp_path):
    with edited_hdf5(sample, tmp_path / "model.h5") as file:
        file["labels"] = np.zeros(3, [("name", "S8"), ("weight", "f4")])
        file["history/optimizer"] = "adam"
    assert_reads_as(sample, tmp_path / "model.h5", **facts_of(sample))


def test_a_keras_newer_than_was_tested():
    with pytest.warns(lt.AssumptionWarning, match="Keras 3.99.0 is newer than Keras 3.16"):
        lt.read(FOLDER / ARCHIVE, keras_version="3.99.0")
