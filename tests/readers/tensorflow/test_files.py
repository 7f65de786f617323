"""Files as people have them, and files that cannot be read."""

import gzip
import shutil
import sys

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.tensorflow import list_candidates
from tests.readers.tensorflow.cases import edit_graph, unpack
from tests.support import assert_matches

SHARD = "model.ckpt.data-00000-of-00001"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def check(found, source):
    model = lt.read(source, **found.options)
    assert_matches(lt.reference(model)(*found.inputs), found.outputs)
    return model


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("loop_float64", ["model.ckpt", "model.ckpt.index", "model.ckpt.meta", SHARD, "checkpoint", "."]),
        ("loop_layer_norm", ["model.ckpt", "model.ckpt.meta", "."]),
        ("loop_gru_and_rnn", ["saved_model", "saved_model/saved_model.pb", "saved_model/variables/variables", "."]),
        ("text_format", ["graph.pb", "."]),
    ],
)
def test_a_model_can_be_named_by_any_of_its_files(tf, tmp_path, name, paths):
    folder = tmp_path / "mes modèles [v1] *"
    found = unpack(name, folder)
    for path in paths:
        check(found, folder / path)


def test_every_file_that_was_read_is_recorded(case, tmp_path):
    found = case("loop_float64")
    read = set(check(found, tmp_path).source_files)
    assert read >= {str(tmp_path / name) for name in ("model.ckpt.index", "model.ckpt.meta", SHARD)}


@pytest.mark.parametrize("latest", [r"/home/ann/runs/mod\303\250le-20", r"C:\\runs\\modèle-20", "modèle-20"])
def test_the_checkpoint_file_may_come_from_another_machine(case, tmp_path, latest):
    found = case("loop_float64")
    for file in tmp_path.glob("model.ckpt.*"):
        file.rename(tmp_path / file.name.replace("model.ckpt", "modèle-20"))
        (tmp_path / file.name.replace("model.ckpt", "modèle-30")).write_bytes(b"not the latest")
    (tmp_path / "checkpoint").write_bytes(f'\ufeffmodel_checkpoint_path: "{latest}"\r\n'.encode())
    check(found, tmp_path)
    (tmp_path / "checkpoint").unlink()
    with pytest.raises(lt.Error, match="several models; name one of modèle-20, modèle-30"):
        lt.read(tmp_path)


def test_upper_case_suffixes_links_and_missing_extensions_do_not_matter(case, tmp_path):
    found = case("loop_float64")
    for file in tmp_path.glob("model.ckpt.*"):
        file.rename(tmp_path / file.name.upper())
    (tmp_path / "elsewhere").mkdir()
    (link := tmp_path / "elsewhere" / "link").symlink_to(tmp_path / "MODEL.CKPT.META")
    for source in (tmp_path, tmp_path / "MODEL.CKPT.INDEX", link):
        check(found, source)
    frozen = unpack("both_ways_no_lengths", tmp_path / "frozen")
    for name in ("weights", "weights.h5", "weights.meta", "weights.index"):
        check(frozen, shutil.copy(frozen.source, tmp_path / "frozen" / name))
        (tmp_path / "frozen" / name).unlink()


def test_a_checkpoint_without_its_graph_is_read_from_its_variables(case, tmp_path):
    found = case("loop_float64")
    (tmp_path / "model.ckpt.meta").unlink()
    assert list_candidates(tmp_path) is None
    model = lt.read(tmp_path, forget_bias=1.0, cell_clip=None, time_major=False)
    assert_matches(lt.reference(model)(*found.inputs), found.outputs)


@pytest.mark.parametrize(
    ("name", "file", "change", "message"),
    [
        ("loop_float64", SHARD, None, f"data shard {SHARD} is missing"),
        ("loop_float64", "model.ckpt.index", None, "index, model.ckpt.index, is missing"),
        ("loop_float64", SHARD, lambda data: data[:100], "damaged or cut short"),
        ("loop_float64", SHARD, lambda data: bytes(len(data)), "damaged or cut short"),
        ("loop_float64", SHARD, lambda data: b"", f"{SHARD}: the file is empty"),
        ("loop_float64", SHARD, lambda data: LFS_POINTER, f"{SHARD}: this is a Git LFS pointer"),
        ("loop_float64", "model.ckpt.index", lambda data: LFS_POINTER, "index: this is a Git LFS pointer"),
        ("loop_float64", "model.ckpt.index", lambda data: data[:-9], "index: this is not a whole checkpoint table"),
        ("loop_float64", "model.ckpt.index", lambda data: data[20:], "damaged or cut short"),
        ("loop_float64", "model.ckpt.meta", lambda data: data[:9000], "meta: the file is damaged, cut short"),
        ("loop_float64", "model.ckpt.meta", lambda data: LFS_POINTER, "meta: this is a Git LFS pointer"),
        ("loop_layer_norm", "model.ckpt", lambda data: data[:500], "damaged, cut short"),
        ("text_format", "graph.pb", lambda data: data[:5000], "damaged"),
        ("loop_gru_and_rnn", "saved_model/variables/variables.index", None, "variables.index, is missing"),
    ],
)
def test_a_missing_or_damaged_part_is_named(case, tmp_path, name, file, change, message):
    found, path = case(name), tmp_path / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(lt.Error, match=message):
        found.read()


def test_a_damaged_shard_is_not_read_again_for_a_second_try_at_the_examples(case, tmp_path):
    found = case("loop_partitioned_variables")
    (tmp_path / SHARD).write_bytes(b"\1" * (tmp_path / SHARD).stat().st_size)
    with pytest.raises(lt.Error, match="damaged or cut short"):
        found.read(example_inputs=found.inputs)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x08\x07\x12\x07pytorch:\x02\x12\x00B\x02\x10\x0b", "an ONNX file.*give the Keras, PyTorch or TensorFlow"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite file"),
        (b'\xef\xbb\xbf{"class_name": "Sequential", "config": {}}', "Keras architecture.*the fact architecture"),
        (b'{"epochs": 3}', "a JSON file, not a model"),
        (gzip.compress(b"model", mtime=0), "unpack it"),
        (b"<!DOCTYPE html><html></html>", "a web page"),
        (b"just some words\n", "damaged, cut short, or of no known format"),
        (b"\xff" * 64, "damaged, cut short, or of no known format"),
    ],
)
def test_other_files_are_recognised_without_tensorflow(tmp_path, monkeypatch, content, message):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    (tmp_path / "model.pb").write_bytes(content)
    with pytest.raises(lt.Error, match=message):
        lt.read(tmp_path / "model.pb")


def test_a_missing_tensorflow_names_its_extra(tmp_path, monkeypatch):
    found = unpack("loop_float64", tmp_path)
    for module in ["tensorflow", *(name for name in sys.modules if name.startswith("tensorflow."))]:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(lt.Error, match="Install the 'tensorflow' extra"):
        found.read()


def test_an_empty_folder_says_what_was_looked_for(tmp_path):
    with pytest.raises(lt.Error, match="holds no SavedModel, checkpoint or frozen graph"):
        lt.read(tmp_path)


def test_tensorflow_2_files_say_which_route_works(tf, tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable([1.0])
    tf.saved_model.save(module, str(tmp_path / "saved"))
    with pytest.raises(lt.Error, match=r"holds no traced function; save it with signatures="):
        lt.read(tmp_path / "saved")
    with pytest.raises(lt.Error, match=r"TensorFlow 2 object checkpoint.*architecture='file.py:function'"):
        lt.read(tf.train.Checkpoint(module=module).save(str(tmp_path / "objects")))


def rewrite_variables(tf, prefix, change):
    reader = tf.train.load_checkpoint(str(prefix))
    arrays = change({name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()})
    names = list(arrays)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * len(names), tensors=[*arrays.values()]
    )


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (np.full(12, np.nan), "the weights 'rnn/lstm_cell/bias' hold NaN or infinite values"),
        (np.full(12, 1e300), "the weights 'rnn/lstm_cell/bias' hold NaN or infinite values"),
        (np.zeros(8), r"'rnn/lstm_cell/bias' has shape \(8,\) in the checkpoint, but \(12,\) in the graph"),
        (None, "does not hold the variable 'rnn/lstm_cell/bias'"),
    ],
)
def test_a_bad_variable_is_named(tf, case, bias, message):
    found = case("loop_float64")
    replaced = {} if bias is None else {"rnn/lstm_cell/bias": bias}
    rewrite_variables(
        tf, found.source, lambda arrays: {"rnn/lstm_cell/kernel": arrays["rnn/lstm_cell/kernel"], **replaced}
    )
    with pytest.raises(lt.Error, match=message):
        found.read()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_are_widened(tf, case, dtype):
    found, results = case("loop_float64"), []
    for stored in (dtype, "float32"):
        rewrite_variables(
            tf, found.source, lambda arrays, stored=stored: {k: tf.cast(v, stored) for k, v in arrays.items()}
        )
        results.append(lt.reference(found.read())(*found.inputs))
    assert_matches(*results, tolerance=0)


def test_a_graph_that_is_not_frozen_asks_for_its_checkpoint(tf, case, tmp_path):
    found = case("loop_float64")
    meta = tf.compat.v1.MetaGraphDef.FromString((tmp_path / "model.ckpt.meta").read_bytes())
    (tmp_path / "graph.pb").write_bytes(meta.graph_def.SerializeToString())
    with pytest.raises(lt.Error, match=r"not frozen.*give the checkpoint with its .meta file"):
        lt.read(tmp_path / "graph.pb", **found.options)


def _declare_huge(nodes):
    nodes["rnn/gru_cell/gates/kernel"].attr["value"].tensor.tensor_shape.dim[0].size = 2**40


def _spoil(nodes):
    tensor = nodes["rnn/gru_cell/gates/bias"].attr["value"].tensor
    tensor.tensor_content = np.full(6, np.inf, "float32").tobytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_declare_huge, "gates/kernel: the size in bytes of a constant.*over the limit"),
        (_spoil, "the weights 'rnn/gru_cell/gates/bias' hold NaN or infinite values"),
        (lambda nodes: nodes["output"].input.__setitem__(0, "output"), "a cycle at 'output'"),
        (lambda nodes: nodes["output"].input.__setitem__(0, "nowhere"), "refers to a node 'nowhere'"),
        (lambda nodes: nodes["rnn/transpose"].input.pop(), "rnn/transpose: no Transpose op has 1 input"),
    ],
)
def test_a_damaged_graph_is_explained(case, change, message):
    found = case("cut_behind_audio_ops")
    edit_graph(found.source, change)
    with pytest.raises(lt.Error, match=message):
        found.read()


def test_a_long_chain_needs_no_deep_recursion(tf, tmp_path):
    with tf.Graph().as_default() as graph:
        x = y = tf.compat.v1.placeholder(tf.float32, [None, 2], "x")
        for _ in range(sys.getrecursionlimit()):
            y = tf.raw_ops.Identity(input=tf.raw_ops.AddV2(x=y, y=x))
    (tmp_path / "chain.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert_matches(
        lt.reference(lt.read(tmp_path / "chain.pb"))(np.ones((1, 2))), np.full((1, 2), sys.getrecursionlimit() + 1.0)
    )
