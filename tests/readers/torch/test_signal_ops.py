"""Complex tensors, Fourier transforms, patches and resampling, on x of shape (batch, time, 6)."""

import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import IS_OLDEST, Function, check, floats, read, torch

F = torch.nn.functional
CALLS = [(floats(3, 7, 6),), (floats(2, 10, 6),)]


def pairs(*tensors):
    return [torch.view_as_real(z.resolve_conj()) if z.is_complex() else z for z in tensors]


def complex_arithmetic(x):
    z, w = torch.view_as_complex(x.unflatten(2, (3, 2))), torch.complex(x[..., :3], x[..., 3:] + 9)
    sums = z + w, 2 - z, z - x[..., :1], torch.add(x[..., :1], z, alpha=2), z + 1j, -z.conj(), z.mean(1)
    products = z * w, z / w, x[..., :3] * 2j, 1 / w, z**2, w.sqrt(), z.exp(), w.log(), torch.sgn(z), z @ w.mT
    made = torch.polar(x.abs(), x), x.to(torch.complex64)
    return pairs(*sums, *products, z.abs(), z.angle(), z.real, z.imag, *made)


def complex_layout(x):
    z = torch.view_as_complex(x.unflatten(2, (3, 2)))
    joined = torch.cat([z, x[..., :1]], 2), torch.stack(z.chunk(3, 2)), F.pad(z, (1, 0, 0, 2), value=2.0)
    chosen = z[:, [1, 0], None, 1:], torch.where(x[..., :3] > 0, z, 1j), z.masked_fill(x[..., :3] > 0, 2)
    return pairs(*joined, *chosen, z.permute(2, 0, 1).reshape(3, -1), torch.einsum("bti,btj->bij", z, z.conj()))


def complex_writes(x):
    y = (x * 1).unflatten(2, (3, 2))
    z, out = torch.view_as_complex(y), torch.zeros(x.size(0), 3, dtype=torch.complex64)
    seen = torch.view_as_real(z)
    z[..., :2] *= z[..., 2:].clone()
    z.imag[:, 0] = 5
    seen[:, 1, :, 0] += 1
    out[:, 1:] = z[:, 2, 1:] * torch.tensor([1 + 2j, 3j])
    return pairs(y, z, seen, out)


def short_time(x):
    signal, window = x.flatten(1), torch.hann_window(12)
    z = torch.stft(signal, 16, 4, 12, window, normalized=True, return_complex=True)
    plain = torch.stft(signal[0], 8, window=torch.ones(8), center=False, onesided=False, return_complex=True)
    back = torch.istft(z * z.abs(), 16, 4, 12, window, normalized=True, length=signal.size(1) - 3)
    return pairs(z, plain, back, torch.istft(plain, 8, window=torch.ones(8), center=False))


def transforms(x):
    fft = torch.fft
    once = fft.rfft(x, dim=1), fft.ifft(fft.fft(x, 8, norm="ortho")), fft.irfft(fft.rfft(x) * 1j, 6)
    return pairs(
        *once,
        fft.rfft2(x),
        fft.irfft2(fft.rfftn(x, dim=(1, 2))),
        fft.ifftn(fft.ifft2(fft.fft2(x)), dim=(2,)).conj_physical(),
        fft.irfftn(fft.fftn(x, dim=(1, 2)), (4, 5)),
    )


def folding(x):
    image, window = x[:, None] * torch.tensor([1.0, -2.0])[:, None, None], ((3, 2), (1, 2), (1, 0), (2, 1))
    patches = F.unfold(image, *window)
    return patches, F.fold(patches * patches, image.shape[2:], *window), F.fold(F.unfold(image[0], 2), x.shape[1:], 2)


def strides(x):
    signal = F.pad(x.mT, (0, 3))
    frames = signal.as_strided((*signal.shape[:2], (signal.size(2) - 2) // 2, 4), (*signal.stride()[:2], 2, 1))
    return frames, x.mT.contiguous().as_strided((2, 3), (x.size(1), 2), 1)


def sampling(x):
    image, grid = x.unflatten(2, (2, 3)).transpose(1, 2), x.unflatten(2, (3, 2))
    modes = [(mode, padding) for mode in ("bilinear", "nearest", "bicubic") for padding in ("zeros", "border")]
    samples = [F.grid_sample(image, grid, *mode, align_corners=n % 3 == 0) for n, mode in enumerate(modes)]
    mirrored = [F.grid_sample(image, grid, "bilinear", "reflection", corners) for corners in (True, False)]
    volume = F.grid_sample(image[:, None], x.unflatten(2, (1, 2, 3)), align_corners=False)
    grids = [F.affine_grid(x[:, 0].view(-1, 2, 3), image.shape, corners) for corners in (True, False)]
    return *samples, *mirrored, volume, *grids


FUNCTIONS = {
    "complex arithmetic": complex_arithmetic,
    "complex layout": complex_layout,
    "complex writes": complex_writes,
    "stft": short_time,
    "fft": transforms,
    "fold": folding,
    "as_strided": strides,
    "grid_sample": sampling,
    "meshgrid": lambda x: (
        *torch.meshgrid(torch.arange(x.size(1)), torch.arange(3), indexing="xy"),
        *torch.meshgrid([x[:, 0, 0], x[0, :, 0], x[0, 0]], indexing="ij"),
        *torch.broadcast_tensors(x[:, :1], x[0]),
    ),
    "fractional resizing": lambda x: [
        F.interpolate(x[None].mT, scale_factor=(0.5, factor), mode=mode)
        for factor in (0.25, 1.125, 1.5)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
        if not (mode.startswith("nearest") and factor > 1)
    ],
    "recomputed scale": lambda x: F.interpolate(x.mT, None, 0.75, "linear", recompute_scale_factor=True),
}


@pytest.mark.parametrize("on", ["simulate", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_live(name, on):
    check(Function(FUNCTIONS[name]), *CALLS, on=on)


@pytest.mark.parametrize("front_end", ["trace"] if IS_OLDEST else ["trace", "export"])
@pytest.mark.parametrize("name", ["stft"])
def test_recorded(name, front_end):
    check(Function(FUNCTIONS[name]), CALLS[0], front_end=front_end)


@pytest.mark.filterwarnings("ignore:Every call must have")
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_resizing_rounds_as_pytorch_does(mode):
    check(Function(lambda x: [F.interpolate(x.mT, None, factor, mode) for factor in (0.3, 1.1, 1.5, 2.6)]), CALLS[0])
    check(Function(lambda x: F.interpolate(x[None, None], (4, 5, 9), mode=mode)), CALLS[0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.fft.rfft(x), "returns a complex tensor; return torch.view_as_real"),
        (lambda x: torch.fft.rfft(x).tanh().abs(), "aten::tanh: it has no translation for a complex tensor"),
        (lambda x: (x.mT * 2).as_strided((2, 2), (1, 1)), "call contiguous"),
        (lambda x: x[:, 1:].as_strided((2, 2), (1, 1)), "call contiguous"),
    ],
)
def test_refused(function, message):
    with pytest.raises(lt.Error, match=message):
        read(Function(function), CALLS[0])
