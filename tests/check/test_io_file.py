import io
import zipfile

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.io_file import load_io
from lstmtrt_direct.schema import Builder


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


X, H = (np.random.default_rng(0).standard_normal(shape).astype("f") for shape in ((6, 2, 5), (1, 2, 4)))


def named_model():
    builder = Builder()
    a, b = (builder.input(name, "float32", ["time", "batch", 5]) for name in ("left/x:0", "right"))
    return builder.finish([("gap", a - b), ("total", a.reduce("sum", [0]))], source="a test")


GAP, TOTAL = X - X / 2, X.sum(0)


@pytest.mark.parametrize(
    ("unnamed", "named", "compared"),
    [
        ((X, X / 2, GAP, TOTAL), {}, True),
        ((X, X / 2), {}, False),
        ((), {"total": TOTAL, "right": X / 2, "gap": GAP, "left/x:0": X}, True),
        ((), {"right": X / 2, "left_x": X}, False),
        ((), {"right": X / 2, "in_0": X, "out_0": GAP, "total": TOTAL}, True),
    ],
)
def test_names_of_numpy_or_of_the_model(tmp_path, unnamed, named, compared):
    np.savez(tmp_path / "io.npz", *unnamed, **named)
    report = lt.verify(named_model(), io=tmp_path / "io.npz")
    assert report.ok and ("Reference and given outputs" in str(report)) == compared


@pytest.mark.parametrize(
    ("unnamed", "named", "message"),
    [
        ((X, X, GAP), {}, "are not the model's inputs and then its outputs"),
        ((TOTAL, GAP, X, X), {}, "are not the model's inputs and then its outputs"),
        ((), {"x": X, "y": X}, r"the model's inputs are \['left/x:0', 'right'\]"),
        ((), {"left_x": X, "right": X, "gap": GAP}, "all of the outputs or none"),
        ((X,), {"right": X}, "use those names"),
    ],
)
def test_names_that_do_not_fit_the_model(tmp_path, unnamed, named, message):
    np.savez(tmp_path / "io.npz", *unnamed, **named)
    with pytest.raises(lt.Error, match=f"io.npz: .*{message}"):
        lt.verify(named_model(), io=tmp_path / "io.npz")


@pytest.mark.parametrize(
    "keys", [("x", "y"), ("inputs", "expected"), ("X_test", "y_pred"), ("input_0", "output_0"), ("arr_0", "total")]
)
def test_the_usual_names_of_a_lone_input(tmp_path, keys):
    builder = Builder()
    model = builder.finish([("total", builder.input("signal", "float32", [6, 2, 5]) * 2)], source="a test")
    np.savez(tmp_path / "io.npz", **{keys[1]: 2 * X, keys[0]: X})
    assert "given outputs: agree" in str(lt.verify(model, io=tmp_path / "io.npz"))
    np.savez(tmp_path / "io.npz", x=X, input=X)
    with pytest.raises(lt.Error, match="use those names"):
        lt.verify(model, io=tmp_path / "io.npz")


def test_a_module_is_asked_for_its_parameters(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.nn.GRU(5, 4).requires_grad_(False)
    y, h = module(torch.tensor(X), torch.tensor(H))
    np.savez(tmp_path / "named.npz", output_1=h, hx=H, output_0=y, input=X)
    np.savez(tmp_path / "unnamed.npz", X, H, y, h)
    np.savez(tmp_path / "usual.npz", x=X, **dict(zip(("out_0", "out_1"), module(torch.tensor(X)))))
    for name in ("named.npz", "unnamed.npz", "usual.npz"):
        assert "given outputs: agree" in str(lt.verify(module, io=tmp_path / name))
    np.save(tmp_path / "x.npy", X)
    assert "the given inputs: input (6, 2, 5)" in str(lt.verify(module, io=tmp_path / "x.npy"))


def test_unnamed_arrays_that_fit_in_two_ways_are_refused(tmp_path):
    torch = pytest.importorskip("torch")

    class Masked(torch.nn.Module):
        def forward(self, x, mask=None):
            return x if mask is None else x * mask

    np.savez(tmp_path / "io.npz", X, X)
    with pytest.raises(lt.Error, match="fit the model in several ways"):
        lt.verify(Masked(), io=tmp_path / "io.npz")
