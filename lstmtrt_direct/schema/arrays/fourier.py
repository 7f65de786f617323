"""Discrete Fourier transforms. TensorRT has no FFT layer, so they are GEMMs with the DFT matrix.

A long transform of a fixed length is factored into shorter ones. One of a dynamic length computes its matrix in the
engine, so its cost is quadratic.
"""

import math
from typing import Literal, TypeAlias

import numpy as np

from ..._errors import Error
from ..._limits import check_tensor_size
from .. import compose, dims
from ..builder import Builder
from ..dims import Dim
from ..value import Value
from .arithmetic import remainder
from .complex import Complex

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None

_MAX_UNFACTORED_LENGTH = 1024
_MAX_DYNAMIC_LENGTH = math.isqrt(2**31 - 1)  # the product of two indices must fit in 32 bits
_SCALE_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def fft(x: Complex | Value, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Complex:
    x = _last_axis(x, axis, n)
    return _finished(_dft(x, x.shape[-1]), axis, x.shape[-1], _scale_power(norm))


def ifft(x: Complex | Value, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Complex:
    x = _last_axis(x, axis, n)
    scaled = _scaled(Complex.of(x.builder, x).conj(), x.shape[-1], 1 - _scale_power(norm))
    return _dft(scaled, x.shape[-1]).conj().map(lambda part: part.move(-1, axis))


def rfft(x: Value, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Complex:
    signal = _last_axis(x, axis, n)
    n = signal.shape[-1]
    spectrum = _dft(signal, n // 2 + 1)
    # Rounding must not leave these a sign, which would turn a phase of pi into -pi.
    imag = compose.where(_is_real_bin(x.builder, n), 0.0, spectrum.imag)
    return _finished(Complex(spectrum.real, imag), axis, n, _scale_power(norm))


def irfft(x: Complex | Value, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Value:
    n = 2 * (x.shape[_any_part(x).axis(axis)] - 1) if n is None else n
    half = Complex.of(x.builder, _last_axis(x, axis, n // 2 + 1))
    # Each other bin also stands for its mirror image, which adds the same real part.
    half = _scaled(half * compose.where(_is_real_bin(x.builder, n), 1.0, 2.0), n, 1 - _scale_power(norm))
    if _factor(n):
        signal = fft(half.conj(), n).real
    else:
        roots = _roots(x.builder, n // 2 + 1, n, n)
        signal = half.real @ roots.real + half.imag @ roots.imag
    return signal.move(-1, axis)


def _dft(x: Complex | Value, bins: Dim) -> Complex:
    """The first bins of the transform along the last axis."""
    *front, n = x.shape
    if not (rows := _factor(n)):
        roots = _roots(x.builder, n, bins, n)
        return x @ roots if isinstance(x, Complex) else roots.map(x.__matmul__)
    # One step of Cooley and Tukey's algorithm: transform the columns, twiddle, and transform the rows.
    columns = n // rows
    grid = Complex.of(x.builder, x).map(lambda part: part.reshape(*front, rows, columns).swap(-1, -2))
    twiddled = _dft(grid, rows) * _roots(x.builder, columns, rows, n)
    done = _dft(twiddled.map(lambda part: part.swap(-1, -2)), columns)
    return done.map(lambda part: part.swap(-1, -2).reshape(*front, n).narrow(-1, 0, bins))


def _factor(n: Dim) -> int | None:
    """The factor nearest to the square root, if the length is worth factoring and can be."""
    if not isinstance(n, int) or n <= _MAX_UNFACTORED_LENGTH:
        return None
    return next((each for each in range(math.isqrt(n), 1, -1) if n % each == 0), None)


def _roots(builder: Builder, rows: Dim, columns: Dim, n: Dim) -> Complex:
    """exp(-2 pi i * row * column / n)"""
    if isinstance(n, int):
        shape = dims.fixed(rows), dims.fixed(columns)
        check_tensor_size("the matrix of a Fourier transform", shape)
        steps = np.outer(*map(np.arange, shape)) % n
        return Complex.of(builder, np.exp(-2j * np.pi * np.arange(n) / n).round(12)[steps])
    builder.sizes.require(_MAX_DYNAMIC_LENGTH, ">=", n, "a Fourier transform along a dynamic axis has a longest length")
    turns = remainder(compose.arange(builder, rows).unsqueeze(1) * compose.arange(builder, columns), n) / n
    angle = turns * (-2 * math.pi)
    return Complex(angle.unary("cos"), angle.unary("sin"))


def _is_real_bin(builder: Builder, n: Dim) -> Value:
    """Which bins of a real signal's spectrum are their own mirror images: the first, and the last of an even length."""
    bins = compose.arange(builder, n // 2 + 1)
    return bins.equal(0) | (bins * 2).equal(n)


def _last_axis(x: Complex | Value, axis: int, n: Dim | None) -> Complex | Value:
    """The axis moved to the end, and cut or padded with zeros to n entries."""
    if isinstance(n, int) and n < 1:
        raise Error(f"a Fourier transform has the length {n}; it must be at least 1")

    def fitted(part: Value) -> Value:
        part = part.cast("float").move(axis, -1)
        if n is None:
            return part
        return compose.pad(part, -1, 0, dims.maximum(n - part.shape[-1], 0)).narrow(-1, 0, n)

    return x.map(fitted) if isinstance(x, Complex) else fitted(x)


def _finished(z: Complex, axis: int, n: Dim, scale_power: float) -> Complex:
    return _scaled(z, n, scale_power).map(lambda part: part.move(-1, axis))


def _scaled(z: Complex, n: Dim, scale_power: float) -> Complex:
    if not scale_power:
        return z
    length = z.builder.operand(n, "float")
    return z / (length if scale_power == 1 else length.unary("sqrt"))


def _scale_power(norm: Norm) -> float:
    """The power of the length that divides the forward transform."""
    if norm not in _SCALE_POWERS:
        raise Error(f"norm is {norm!r}; use 'backward', 'ortho' or 'forward'")
    return _SCALE_POWERS[norm]


def _any_part(x: Complex | Value) -> Value:
    return x.real if isinstance(x, Complex) else x
