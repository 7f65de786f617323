import io
import zipfile

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.io_file import load_io


def test_arrays_come_in_numerical_order(tmp_path):
    np.savez_compressed(tmp_path / "io.npz", out_0=[1.5], **{f"in_{i}": [i] for i in reversed(range(11))})
    inputs, outputs = load_io(tmp_path / "io.npz")
    assert ([x.item() for x in inputs], [y.item() for y in outputs]) == (list(range(11)), [1.5])


def declaring_terabytes(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("in_0.npy", header.getvalue())


def cut_short(path):
    np.savez(path, in_0=np.zeros(100))
    path.write_bytes(path.read_bytes()[:300])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "cannot read it"),
        (lambda path: path.write_text("in_0"), "not an .npz file"),
        (cut_short, "damaged"),
        (lambda path: np.savez(path, x=[1], y=[2]), r"it holds \['x', 'y'\]; expected in_0"),
        (lambda path: np.savez(path, in_0=[1], out_1=[2]), "no gaps"),
        (lambda path: np.savez(path, out_0=[1]), "expected in_0"),
        (lambda path: np.savez(path, in_0=np.array([{}])), "not an .npz file of numbers"),
        (lambda path: np.savez(path, in_0=["a"]), "give an array of numbers"),
        (declaring_terabytes, "over the limit"),
    ],
)
def test_bad_files(tmp_path, write, message):
    write(tmp_path / "io.npz")
    with pytest.raises(lt.Error, match=f"io.npz: .*{message}"):
        load_io(tmp_path / "io.npz")
