"""The array functions that the readers share, against NumPy and PyTorch, at dynamic batch and time."""

import dataclasses

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.simulator.kernels import LAYER_KINDS
from lstmtrt_direct.schema import Builder, arrays
from lstmtrt_direct.schema.arrays import Complex
from lstmtrt_direct.system.backend import Backend
from tests.support import RUNNERS, assert_matches, make_runner

torch = pytest.importorskip("torch")
t = torch.from_numpy

SHAPES = {"batch": (1, 2, 3), "time": (20, 32, 45)}
WINDOW = np.hanning(14)[1:-1].astype("float32")
ROWS, COLUMNS = np.array([[0], [-1]]), np.array([2, 0, -3])
KEYS = [
    np.s_[..., -1], np.s_[None, :, 3:-2:2], np.s_[:, ::-1, None, 1], np.s_[:, ROWS, COLUMNS], np.s_[0, :, COLUMNS],
    np.s_[:, [1, -1]], np.s_[ROWS, None, 2],
]  # fmt: skip
NORMS = ["backward", "ortho", "forward"]


def model_of(function, shape=("batch", "time", 6), dtype="float32"):
    builder = Builder()
    outputs = function(builder.input("x", dtype, shape))
    return builder.finish([("y", y.pairs() if isinstance(y, Complex) else y) for y in outputs], source="test")


def as_real(outputs):
    return [np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y for y in map(np.asarray, outputs)]


def as_complex(x):
    return x[..., :3] + 1j * x[..., 3:]


def to_complex(x):
    return Complex(x.narrow(-1, 0, 3), x.narrow(-1, 3, 3))


def torch_stft(x, **options):
    return torch.stft(t(x[..., 0].copy()), 16, 5, 12, t(WINDOW), return_complex=True, **options)


def our_stft(x, **options):
    return arrays.stft(x.index(-1, 0), 16, 5, arrays.centred(x.builder.constant(WINDOW), 16), **options)


def our_istft(x, **options):
    spectrum = our_stft(x, center="reflect")
    window = arrays.centred(x.builder.constant(WINDOW), 16)
    return arrays.istft(spectrum * spectrum.real, 16, 5, window, center=True, **options)


def torch_istft(x, **options):
    return torch.istft(torch_stft(x) * torch_stft(x).real, 16, 5, 12, t(WINDOW), **options)


def complex_formulas(z, w, x):
    return [z * w, z / (w + 4), 2j - z, z * x, 1 / (z + 4j), z**2, z**0.3, z.conj() @ np.full((3, 2), 1 + 2j)]


CASES = {
    "subscripts": (lambda x: [arrays.subscript(x, key) for key in KEYS], lambda x: [x[key] for key in KEYS]),
    "layout": (
        lambda x: [
            arrays.tile(x, [2, 1, 2, 1]),
            arrays.roll(x, 3, 1),
            *arrays.split(x, [2, -1], 1),
            *(arrays.pad(x, {1: (2, 3), -1: (1, -2)}, mode) for mode in ("symmetric", "wrap", "edge")),
        ],
        lambda x: [
            np.tile(x, [2, 1, 2, 1]),
            np.roll(x, 3, 1),
            *np.split(x, [2], 1),
            *(np.pad(x, [(0, 0), (2, 3), (1, 0)], mode)[..., :-2] for mode in ("symmetric", "wrap", "edge")),
        ],
    ),
    "lookups": (
        lambda x: [
            arrays.gather(x, ids := x.narrow(1, 0, 2).argmax(2), 2, batch_axes=1),
            arrays.gather_nd(x, ids.unsqueeze(1), batch_axes=1),
            arrays.one_hot(ids, 4, 1, 2.0, -1.0),
            arrays.sequence_mask(ids, x.shape[1]),
        ],
        lambda x: [
            np.take_along_axis(x, (ids := x[:, :2].argmax(2))[:, None], 2),
            x[np.arange(len(x)), ids[:, 0], ids[:, 1]][:, None],
            np.where(ids[:, None] == np.arange(4)[:, None], 2.0, -1.0),
            np.arange(x.shape[1]) < ids[..., None],
        ],
    ),
    "einsum": (
        lambda x: [arrays.einsum("bti,btj->bji", x, x), arrays.einsum("...i,...i", *[(x * 4000).cast("int")] * 2)],
        lambda x: [np.einsum("bti,btj->bji", x, x), np.einsum("...i,...i", *[(x * 4000).astype("int32")] * 2)],
    ),
    "running sums": (
        lambda x: [arrays.cumsum(x, 1), arrays.cumsum(x, 1, exclusive=True, reverse=True), arrays.cumsum(x > 0, -1)],
        lambda x: [x.cumsum(1), x[:, ::-1].cumsum(1)[:, ::-1] - x, (x > 0).cumsum(-1)],
    ),
    "sorting with ties": (
        lambda x: [
            arrays.argsort(n := x.unary("round"), 1),
            arrays.sort(x, 2, descending=True),
            *arrays.top_k(n.cast("int"), 7, 1),
            arrays.top_k(n, 1, 1, largest=False)[1],
        ],
        lambda x: [
            (n := x.round()).argsort(1, kind="stable"),
            -np.sort(-x, 2),
            -np.sort(-n.astype("int32"), 1)[:, :7],
            (-n).argsort(1, kind="stable")[:, :7],
            n.argmin(1, keepdims=True),
        ],
    ),
    "complex arithmetic": (
        lambda x: [*complex_formulas(z := to_complex(x), z.exp(), z.real), z.abs(), z.angle(), z.log()],
        lambda x: [*complex_formulas(z := as_complex(x), np.exp(z), z.real), abs(z), np.angle(z), np.log(z)],
    ),
    "transforms": (
        lambda x: [
            *(arrays.rfft(x, n, norm=norm) for n, norm in zip((None, 5, 9), NORMS)),
            *(arrays.irfft(to_complex(x), n, norm=norm) for n, norm in zip((None, 3, 9), NORMS)),
            arrays.fft(to_complex(x), 4),
            arrays.ifft(to_complex(x), norm="ortho"),
            arrays.rfft(x).angle(),
        ],
        lambda x: [
            *(np.fft.rfft(x, n, norm=norm) for n, norm in zip((None, 5, 9), NORMS)),
            *(np.fft.irfft(as_complex(x), n, norm=norm) for n, norm in zip((None, 3, 9), NORMS)),
            np.fft.fft(as_complex(x), 4),
            np.fft.ifft(as_complex(x), norm="ortho"),
            np.angle(np.fft.rfft(x)),
        ],
    ),
    "transforms along time": (
        lambda x: [arrays.rfft(x, axis=1), arrays.irfft(to_complex(x), x.shape[1], 1), arrays.fft(x, 32, 1)],
        lambda x: [np.fft.rfft(x, axis=1), np.fft.irfft(as_complex(x), x.shape[1], 1), np.fft.fft(x, 32, 1)],
    ),
    "short-time transforms": (
        lambda x: [
            our_stft(x, center="reflect"),
            our_stft(x, onesided=False, norm="ortho"),
            our_istft(x),
            our_istft(x, length=x.shape[1]),
        ],
        lambda x: [
            torch_stft(x).mT,
            torch_stft(x, center=False, onesided=False, normalized=True).mT,
            torch_istft(x),
            torch_istft(x, length=x.shape[1]),
        ],
    ),
}


def check(runner, name):
    for batch, time in [(1, 20), (3, 45), (2, 31)]:
        x = np.random.default_rng([batch, time]).standard_normal((batch, time, 6), "float32")
        assert_matches(runner(x), as_real(CASES[name][1](x)))


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", CASES)
def test_against_numpy(name, on):
    check(make_runner(on, model_of(CASES[name][0]), shapes=SHAPES, buckets=False), name)


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("name", ["running sums", "sorting with ties"])
def test_without_the_layers_of_later_releases(name, on, monkeypatch):
    monkeypatch.setattr(Backend, "has_cumulative", False)
    monkeypatch.setattr(Backend, "has_general_top_k", False)
    check(make_runner(on, model_of(CASES[name][0]), shapes=SHAPES, buckets=False), name)


def test_ties_are_stable_however_the_layer_breaks_them(monkeypatch):
    kind = LAYER_KINDS["TOPK"]

    def latest_first(layer):
        top_k = kind.make_kernel(layer)

        def kernel(x, *k):
            values, indices = top_k(x[:, ::-1], *k)
            return values, x.shape[1] - 1 - indices

        return kernel

    monkeypatch.setitem(LAYER_KINDS, "TOPK", dataclasses.replace(kind, make_kernel=latest_first))
    check(lt.simulate(model_of(CASES["sorting with ties"][0]), shapes=SHAPES), "sorting with ties")


def test_tensorrt_builds_a_sort_of_more_than_its_layer_takes():
    engine = lt.build_engine(
        model_of(lambda x: [arrays.argsort(x)], (2, "time")), shapes={"time": (1, 9, 5000)}, buckets=False
    )
    assert len(engine._plan.content) > 1000


@pytest.mark.parametrize("name", ["running sums", "sorting with ties", "short-time transforms"])
def test_tensorrt_builds(name, tmp_path):
    lt.build_engine(model_of(CASES[name][0]), shapes=SHAPES, buckets=(32,)).save(tmp_path / "model.plan")
    assert (tmp_path / "model.plan").stat().st_size > 1000


@pytest.mark.parametrize("on", RUNNERS)
def test_long_axes(on):
    """Past what TensorRT's top-k layer takes, and what one DFT matrix is used for."""
    x = np.random.default_rng(0).standard_normal((2, 5000), "float32").round(2)
    model = model_of(
        lambda x: [arrays.argsort(x), z := arrays.rfft(x, norm="ortho"), arrays.irfft(z, norm="ortho")], x.shape
    )
    assert_matches(make_runner(on, model)(x), as_real([x.argsort(kind="stable"), np.fft.rfft(x, norm="ortho"), x]))


@pytest.mark.parametrize("on", RUNNERS)
def test_large_integers_are_told_apart(on):
    x = np.array([[2**24, 2**24 + 1, 2**24], [-(2**30), 1 - 2**30, -1 - 2**30]], "int32")
    model = model_of(
        lambda x: [x.argmax(1), arrays.argmin(x, 1), arrays.argsort(x), arrays.cumsum(x, 0)], x.shape, "int32"
    )
    assert_matches(make_runner(on, model)(x), [x.argmax(1), x.argmin(1), x.argsort(kind="stable"), x.cumsum(0)])


@pytest.mark.parametrize("on", RUNNERS)
def test_nan_and_infinities(on):
    x = np.array([np.nan, -np.inf, 0, np.finfo("float32").min, -np.inf, 1], "float32")
    names = ["equal", "not_equal", "less", "greater", "less_equal", "greater_equal"]
    model = model_of(lambda x: [arrays.argsort(x), *(arrays.COMPARISONS[name](x, 0) for name in names)], x.shape)
    assert_matches(make_runner(on, model)(x), [x.argsort(kind="stable"), *(getattr(np, name)(x, 0) for name in names)])
