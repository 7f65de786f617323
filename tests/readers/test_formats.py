"""Files as people have them: of any name, in any place, or not what they seem."""

import gzip
import io
import os
import pickle
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import save

import lstmtrt_direct as lt
from lstmtrt_direct.readers.formats import Format, detect
from tests.fuzzing import run_capped
from tests.support import DATA, ROOT

KERAS = (ROOT / "weights" / "sensor_bilstm.h5").read_bytes()
PORTABLE = (DATA / "portable" / "format1.safetensors").read_bytes()
BARE = save({"weight_ih_l0": np.ones((16, 3), np.float32), "weight_hh_l0": np.ones((16, 4), np.float32)})
READABLE = {"keras": (KERAS, {}), "portable": (PORTABLE, {}), "bare": (BARE, {"batch_first": True})}


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return content.getvalue()


@pytest.mark.parametrize("name", ["model", "model.PB", "model.data-1.h5"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (KERAS, Format.KERAS_HDF5),
        (bytes(512) + KERAS, Format.KERAS_HDF5),
        (PORTABLE, Format.PORTABLE),
        (BARE, Format.SAFETENSORS),
        # The first byte of a header's length may be that of a pickle.
        ((0x280).to_bytes(8, "little") + b"{}".ljust(0x280), Format.SAFETENSORS),
        (zipped("config.json", "model.weights.h5"), Format.KERAS_ARCHIVE),
        (zipped("a/data.pkl"), Format.TORCH_PICKLE),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), Format.TORCH_PICKLE),
        (zipped("a/data.pkl", "a/constants.pkl"), Format.TORCHSCRIPT),
        (zipped("a/archive_format"), Format.TORCH_EXPORT),
        (b"\x0a\x03\x0a\x01x", Format.TENSORFLOW),
    ],
    ids=lambda value: value.name if isinstance(value, Format) else "",
)
def test_the_format_comes_from_the_content(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert detect(tmp_path / name) is expected


@pytest.mark.parametrize("opening", [b"\x80\x02", b"\x89HDF\r\n\x1a\n", b"ftrt", b"\x10\0\0\0\0\0\0\0{"])
def test_a_checkpoints_shard_may_start_with_any_bytes(tmp_path, opening):
    (tmp_path / "a.index").touch()
    (tmp_path / "a.data-00000-of-00001").write_bytes(opening + bytes(64))
    assert detect(tmp_path / "a.data-00000-of-00001") is Format.TENSORFLOW


@pytest.mark.parametrize("kind", READABLE)
@pytest.mark.parametrize(
    "name",
    ["no extension", "Modèle 模型/WEIGHTS.PT", "-a [b] {c} $d %e*.pb", "a.py:b", os.fsdecode(b"latin\xe9"), "n" * 255],
    ids=range(6),
)
def test_any_name_will_do_to_read_and_to_write(tmp_path, kind, name):
    content, facts = READABLE[kind]
    plain, odd, link = tmp_path / "plain", tmp_path / "in" / name, tmp_path / "link.onnx"
    odd.parent.mkdir(parents=True)
    for path in (plain, odd):
        path.write_bytes(content)
    link.symlink_to(odd)
    odd.chmod(0o444)
    odd.parent.chmod(0o555)
    expected = lt.read(plain, **facts).model_dump()
    assert lt.read(str(odd), **facts).model_dump() == expected
    assert os.listdir(odd.parent) == [odd.name]
    odd.parent.chmod(0o755)
    lt.read(link, **facts).save(tmp_path / "out" / name)
    assert lt.read(tmp_path / "out" / name).model_dump() == expected


ONNX = b"\x08\x08\x12\x07pytorch\x3a\x02\x0a\x00\x42\x02\x10\x11"
NOT_MODELS = {
    "empty": (b"", "empty"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    "onnx": (ONNX, "ONNX.*give the Keras, PyTorch or TensorFlow"),
    "page": (b"<!DOCTYPE html><title>Not found</title>", "web page"),
    "plan": (b"vtrt" + bytes(100), "TensorRT plan"),
    "gzip": (gzip.compress(KERAS), "unpack"),
    "npz": (zipped("in_0.npy"), "neither a Keras nor a PyTorch"),
    "zeros": (bytes(4096), "damaged"),
    "one byte": (b"\x80", "damaged"),
    "cut zip": (zipped("config.json")[:-30], "cut short"),
    "cut keras": (KERAS[:50_000], "cut short"),
    "cut header": (PORTABLE[:500], "cut short"),
    "cut tensors": (PORTABLE[:-1], "cut short"),
    "odd metadata": ((18).to_bytes(8, "little") + b'{"__metadata__":1}', "damaged"),
}


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_what_is_no_model_is_named(tmp_path, kind):
    content, said = NOT_MODELS[kind]
    (tmp_path / "model.h5").write_bytes(content)
    with pytest.raises(lt.Error, match=rf"model\.h5: .*{said}"):
        lt.read(tmp_path / "model.h5")


@pytest.mark.parametrize(
    "opener", [lt.read, lt.load_engine, lambda path: lt.verify(DATA, io=path)], ids=["model", "plan", "io"]
)
@pytest.mark.parametrize(
    "make",
    [
        Path.mkdir,
        os.mkfifo,
        lambda path: path.symlink_to("gone"),
        lambda path: path.symlink_to(path),
        lambda path: path.symlink_to("/dev/zero"),
    ],
    ids=["empty folder", "pipe", "broken link", "loop", "device"],
)
def test_what_is_no_file_is_refused_at_once(tmp_path, opener, make):
    make(tmp_path / "odd")
    with pytest.raises(lt.Error, match="odd: "):
        opener(tmp_path / "odd")


@pytest.mark.parametrize("path", ["", "a\0b", "n" * 5000], ids=range(3))
def test_what_is_no_path_is_refused(path):
    with pytest.raises(lt.Error):
        lt.read(path)
    with pytest.raises(lt.Error):
        lt.read(DATA / "portable" / "format1.safetensors").save(path)


def test_what_a_file_declares_is_checked_before_memory_is_taken(tmp_path):
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", "x")
        archive.getinfo("model.weights.h5").file_size = 1 << 40
    with zipfile.ZipFile(tmp_path / "io.npz", "w") as archive, archive.open("in_0.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**9,)})
    (tmp_path / "keras").write_bytes(KERAS)
    with h5py.File(tmp_path / "keras", "r+") as file:
        file["model_weights"].create_dataset("huge", (10**6, 10**6), "float32", chunks=(10, 10))
    code = """
import sys
import lstmtrt_direct as lt
for attempt in (lambda: lt.read(sys.argv[1]), lambda: lt.read(sys.argv[2]), lambda: lt.verify("", io=sys.argv[3])):
    try:
        attempt()
    except lt.Error as error:
        print(error)
"""
    lines = run_capped(code, *(tmp_path / name for name in ("archive", "keras", "io.npz")), megabytes=1000)
    assert ["over the limit" in line for line in lines] == [True] * 3
