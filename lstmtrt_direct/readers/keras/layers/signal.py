"""The signal processing of tf.signal and keras.ops, with their own argument names and conventions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._errors import Unsupported
from ....schema import Value, arrays
from ....schema.arrays import Complex
from ....schema.base import NDArray

_RAISED_COSINES = {"hann": 0.5, "hamming": 0.54}


def _window(name: str, length: int) -> NDArray:
    """Periodic, as TensorFlow has it: a window of an odd length is symmetric all the same."""
    if length == 1:
        return np.ones(1)
    return _RAISED_COSINES[name] - (1 - _RAISED_COSINES[name]) * np.cos(
        2 * np.pi * np.arange(length) / (length - length % 2)
    )


def _enclosing_power_of_two(length: int) -> int:
    return 1 << (length - 1).bit_length()


def _tf_window(window_fn: Any, length: int) -> NDArray | None:
    if window_fn not in ("hann", None):
        raise Unsupported("a file does not hold the code of window_fn; give the live model")
    return _window(window_fn, length) if window_fn else None


def _tf_stft(
    x: Value,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: Any = "hann",
    pad_end: bool = False,
) -> Complex:
    length, window = fft_length or _enclosing_power_of_two(frame_length), _tf_window(window_fn, frame_length)
    return arrays.stft(x, length, frame_step, window, frame_length=frame_length, pad_end=pad_end)


def _tf_inverse_stft(
    z: Complex, frame_length: int, frame_step: int, fft_length: int | None = None, window_fn: Any = "hann"
) -> Value:
    length, window = fft_length or _enclosing_power_of_two(frame_length), _tf_window(window_fn, frame_length)
    return arrays.istft(z, length, frame_step, window, frame_length=frame_length, divide_by_envelope=False)


def _tf_frame(
    x: Value, frame_length: int, frame_step: int, pad_end: bool = False, pad_value: float = 0, axis: int = -1
) -> Value:
    return arrays.frame(x, frame_length, frame_step, axis, pad_end=pad_end, pad_value=pad_value)


def _tf_mfccs(x: Value) -> Value:
    """A DCT of type II, scaled as in HTK."""
    bins = x.builder.sizes.fix(x.shape[-1], "it is the number of mel bins")
    basis: NDArray = np.sqrt(2 / bins) * np.cos(np.pi * np.outer(np.arange(bins) + 0.5, np.arange(bins)) / bins)
    return x @ basis


TENSORFLOW: dict[str, Callable[..., Any]] = {
    "fft": lambda z: arrays.fft(z),
    "ifft": lambda z: arrays.ifft(z),
    "rfft": lambda x, fft_length=(None,): arrays.rfft(x, *fft_length),
    "irfft": lambda z, fft_length=(None,): arrays.irfft(z, *fft_length),
    "stft": _tf_stft,
    "inverse_stft": _tf_inverse_stft,
    "frame": _tf_frame,
    "overlap_and_add": lambda x, frame_step: arrays.overlap_add(x, frame_step),
    "mfccs_from_log_mel_spectrograms": _tf_mfccs,
    "complex": lambda real, imag: Complex.from_parts(
        real if isinstance(real, Value) else imag.builder.operand(real), imag
    ),
}


def _parts(z: Complex) -> list[Value]:
    """Keras 3 has no complex type, and passes a real and an imaginary part."""
    return [z.real, z.imag]


def _padded_window(window: Any, length: int, fft_length: int) -> NDArray | None:
    if window is None:
        return None
    before = (fft_length - length) // 2
    return np.pad(
        _window(window, length) if isinstance(window, str) else window, (before, fft_length - length - before)
    )


def keras_stft(
    x: Value, sequence_length: int, sequence_stride: int, fft_length: int, window: Any = None, center: bool = True
) -> list[Value]:
    weights = _padded_window(window, sequence_length, fft_length)
    return _parts(arrays.stft(x, fft_length, sequence_stride, weights, center="reflect" if center else None))


def _keras_istft(
    x: Sequence[Value],
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = None,
    center: bool = True,
) -> Value:
    weights = _padded_window(window, sequence_length, fft_length)
    if weights is not None:  # divided by the envelope that it would have in an endless signal
        squares = np.pad(weights**2, (0, -fft_length % sequence_stride)).reshape(-1, sequence_stride)
        weights = weights / np.resize(squares.sum(0), fft_length)
    signal = arrays.istft(Complex(*x), fft_length, sequence_stride, weights, divide_by_envelope=False)
    start = fft_length // 2 if center else 0
    return signal.slice(-1, start, signal.shape[-1] - start if length is None else start + length)


KERAS: dict[str, Callable[..., Any]] = {
    "fft": lambda x: _parts(arrays.fft(Complex(*x))),
    "rfft": lambda x, fft_length=None: _parts(arrays.rfft(x, fft_length)),
    "irfft": lambda x, fft_length=None: arrays.irfft(Complex(*x), fft_length),
    "stft": keras_stft,
    "istft": _keras_istft,
    "extractsequences": lambda x, sequence_length, sequence_stride: arrays.frame(x, sequence_length, sequence_stride),
}
