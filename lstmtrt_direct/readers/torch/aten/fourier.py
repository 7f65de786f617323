"""Fourier transforms, and the ops that go between real and complex tensors."""

from collections.abc import Callable
from typing import Any

from ...._errors import Unsupported
from ....schema import Dim, Value, arrays
from ....schema.arrays import Complex
from ....schema.dims import Shape
from ..complex_tensor import ComplexTensor, operand, result_like
from ..context import Context
from ..table import Group, Ints
from ..tensor import Memory, TracedTensor, Undetermined

op = Group("Complex numbers and Fourier transforms")


@op("complex")
def from_parts(cx: Context, real: TracedTensor, imag: Value) -> TracedTensor:
    return result_like(real, Complex.from_parts(cx.value(real), imag))


@op("polar")
def polar(cx: Context, abs: TracedTensor, angle: Value) -> TracedTensor:
    return result_like(abs, Complex.from_polar(cx.value(abs), angle))


@op("view_as_complex")
def view_as_complex(cx: Context, x: TracedTensor) -> TracedTensor:
    z = Complex.from_pairs(cx.value(x))
    real = Memory(z.real, x.memory, lambda pairs: pairs.index(-1, 0))
    imag = Memory(z.imag, x.memory, lambda pairs: pairs.index(-1, 1))
    return ComplexTensor(TracedTensor(real, x.dtype), TracedTensor(imag, x.dtype))


class _Pairs(Memory):
    """Both parts of a complex tensor, along a last axis."""

    def __init__(self, z: ComplexTensor) -> None:
        self._parts = z.real.memory, z.imag.memory
        self._contents = [z.real.value, z.imag.value]
        super().__init__(Complex(*self._contents).pairs())

    def read(self) -> Value | Undetermined:
        contents: list[Any] = [part.read() for part in self._parts]
        if contents != self._contents:
            known = all(isinstance(each, Value) for each in contents)
            super().write(Complex(*contents).pairs() if known else Undetermined())
            self._contents = contents
        return super().read()

    def write(self, new: Value | Undetermined) -> None:
        for index, part in enumerate(self._parts):
            part.write(new.index(-1, index) if isinstance(new, Value) else new)


@op("view_as_real")
def view_as_real(cx: Context, z: TracedTensor) -> TracedTensor:
    if not isinstance(z, ComplexTensor):
        raise Unsupported("it takes a complex tensor")
    return TracedTensor(_Pairs(z), z.real.dtype)


@op("real")
def real(cx: Context, z: TracedTensor) -> TracedTensor:
    return z.real if isinstance(z, ComplexTensor) else z


@op("imag")
def imag(cx: Context, z: TracedTensor) -> TracedTensor:
    if not isinstance(z, ComplexTensor):
        raise Unsupported("it takes a complex tensor")
    return z.imag


@op("conj", "conj_physical")
def conj(cx: Context, z: TracedTensor) -> TracedTensor:
    if not isinstance(z, ComplexTensor):
        return z
    real, imag = Memory(cx.value(z.real), z.real.memory), Memory(-cx.value(z.imag), z.imag.memory)
    return ComplexTensor(TracedTensor(real, z.real.dtype), TracedTensor(imag, z.real.dtype))


@op("angle")
def angle(cx: Context, z: TracedTensor) -> TracedTensor:
    return result_like(z, Complex.of(cx.builder, operand(cx, z)).angle())


def _register_transform(name: str, transform: Callable[..., Any], of_others: Callable[..., Any]) -> None:
    """In several dimensions, `transform` goes along the last one and `of_others` along the rest."""

    @op(f"fft_{name}")
    def in_one(cx: Context, x: TracedTensor, n: Dim | None = None, dim: int = -1, norm: Any = None) -> TracedTensor:
        return in_several(cx, x, None if n is None else (n,), (dim,), norm)

    @op(f"fft_{name}2")
    def in_two(
        cx: Context, x: TracedTensor, s: Shape | None = None, dim: Ints = (-2, -1), norm: Any = None
    ) -> TracedTensor:
        return in_several(cx, x, s, dim, norm)

    @op(f"fft_{name}n")
    def in_several(
        cx: Context, x: TracedTensor, s: Shape | None = None, dim: Ints | None = None, norm: Any = None
    ) -> TracedTensor:
        axes = dim or range(-len(s or x.shape), 0)
        lengths = [None if n == -1 else n for n in s or [-1] * len(axes)]
        steps = list(zip([*[of_others] * (len(axes) - 1), transform], lengths, axes, strict=True))
        z = operand(cx, x)
        for function, n, axis in reversed(steps) if transform is arrays.rfft else steps:
            z = function(z, n, axis, norm)
        return result_like(x, z)


_register_transform("fft", arrays.fft, arrays.fft)
_register_transform("ifft", arrays.ifft, arrays.ifft)
_register_transform("rfft", arrays.rfft, arrays.fft)
_register_transform("irfft", arrays.irfft, arrays.ifft)


def _window(cx: Context, window: Value | None, win_length: int | None, n_fft: int) -> Value:
    return arrays.centred(cx.value(1.0).broadcast(win_length or n_fft) if window is None else window, n_fft)


@op("stft")
def stft(
    cx: Context,
    x: TracedTensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> TracedTensor:
    """torch.stft has padded the signal by now, if it is to be centred."""
    if align_to_window or isinstance(onesided, str):
        raise Unsupported("align_to_window, and center in an exported program, have no translation")
    hop, norm = hop_length or n_fft // 4, "ortho" if normalized else None
    weights = _window(cx, window, win_length, n_fft)
    spectrum = arrays.stft(cx.value(x), n_fft, hop, weights, onesided=onesided is not False, norm=norm)  # type: ignore[arg-type]
    spectrum = spectrum.map(lambda part: part.swap(-1, -2))
    return result_like(x, spectrum if return_complex else spectrum.pairs())


@op("istft")
def istft(
    cx: Context,
    z: TracedTensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Dim | None = None,
    return_complex: bool = False,
) -> TracedTensor:
    if return_complex:
        raise Unsupported("it is translated for a real signal")
    spectrum = Complex.of(cx.builder, operand(cx, z)).map(lambda part: part.swap(-1, -2))
    bins = n_fft if onesided is False or (onesided is None and cx.fix(z.shape[-2]) == n_fft) else n_fft // 2 + 1
    cx.sizes.same(z.shape[-2], bins, "the bins of the spectrum and those that n_fft gives")
    signal = arrays.istft(
        spectrum.map(lambda part: part.narrow(-1, 0, n_fft // 2 + 1)),  # PyTorch ignores the mirrored half
        n_fft,
        hop_length or n_fft // 4,
        _window(cx, window, win_length, n_fft),
        center=center,
        length=length,
        norm="ortho" if normalized else None,
    )
    return result_like(z, signal)
