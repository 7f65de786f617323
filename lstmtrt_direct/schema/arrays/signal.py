"""Framing, overlap-add and the short-time Fourier transform. Samples are the last axis, which may be dynamic."""

from functools import reduce

from ..._errors import Error
from .. import compose, dims
from ..dims import Dim
from ..value import Operand, Value
from .complex import Complex
from .fourier import Norm, fft, ifft, irfft, rfft
from .layout import PadMode, pad


def frame(x: Value, length: int, hop: int, axis: int = -1, *, pad_end: bool = False, pad_value: float = 0.0) -> Value:
    """The axis as two, (frames, length). With `pad_end`, a frame starts at every hop, and the last are padded."""
    _check_framing(length, hop)
    axis = x.axis(axis)
    if pad_end:
        count = dims.ceil_divide(x.shape[axis], hop)
        x = compose.pad(x, axis, 0, length - 1, value=pad_value)
    else:
        x.builder.sizes.require(x.shape[axis], ">=", length, "the window must fit in its input")
        count = (x.shape[axis] - length) // hop + 1
    starts = compose.arange(x.builder, count) * hop
    return x.take(starts.unsqueeze(1) + compose.arange(x.builder, length), axis)


def overlap_add(frames: Value, hop: int) -> Value:
    """(..., frames, length) as (..., samples): each frame starts a hop after the last, and overlaps are summed."""
    *front, count, size = frames.shape
    length = frames.builder.sizes.fix(size, "it is the length of overlapping frames")
    _check_framing(length, hop)
    # Frames are split into hops, and the nth hop of each is delayed by n frames. Unlike a lookup, that can be streamed.
    hops = -(-length // hop)
    parts = compose.pad(frames, -1, 0, hops * hop - length).reshape(*front, count, hops, hop)
    total = reduce(Value.__add__, (compose.pad(parts.index(-2, n), -2, n, hops - 1 - n) for n in range(hops)))
    return total.reshape(*front, (count + hops - 1) * hop).narrow(-1, 0, (count - 1) * hop + length)


def centred(window: Value, length: int) -> Value:
    """A window in the middle of `length` entries, as PyTorch and librosa place one that is shorter than the FFT."""
    missing = length - window.shape[-1]
    return compose.pad(window, -1, missing // 2, missing - missing // 2)


def stft(
    x: Value,
    fft_length: int,
    hop: int,
    window: "Operand | None" = None,
    *,
    frame_length: int | None = None,
    center: PadMode | None = None,
    pad_end: bool = False,
    onesided: bool = True,
    norm: Norm = None,
) -> Complex:
    """(..., samples) as (..., frames, bins).

    A frame and the window have `frame_length` samples, which is `fft_length` unless it is given. `center` names the
    mode in which both ends are first padded by half a frame.
    """
    frame_length = frame_length or fft_length
    if center:
        x = pad(x, {-1: (frame_length // 2, frame_length // 2)}, center)
    frames = frame(x, frame_length, hop, pad_end=pad_end)
    return (rfft if onesided else fft)(frames if window is None else frames * window, fft_length, norm=norm)


def istft(
    spectrum: Complex,
    fft_length: int,
    hop: int,
    window: "Operand | None" = None,
    *,
    frame_length: int | None = None,
    center: bool = False,
    length: Dim | None = None,
    onesided: bool = True,
    norm: Norm = None,
    divide_by_envelope: bool = True,
) -> Value:
    """The real signal of (..., frames, bins), cut or padded with zeros to `length` if that is given.

    The envelope is the overlap-add of the squared window. PyTorch and librosa divide by it, and TensorFlow does not.
    """
    frame_length = frame_length or fft_length
    frames = irfft(spectrum, fft_length, norm=norm) if onesided else ifft(spectrum, fft_length, norm=norm).real
    weights = frames.builder.operand(1.0 if window is None else window)
    signal = overlap_add(pad(frames, {-1: (0, frame_length - fft_length)}) * weights, hop)
    if divide_by_envelope:
        envelope = overlap_add((weights * weights).broadcast(frames.shape[-2], frame_length), hop)
        signal = signal / compose.where(envelope > 0, envelope, 1.0)
    start = frame_length // 2 if center else 0
    kept = signal.shape[-1] - 2 * start if length is None else length
    missing = dims.maximum(start + kept - signal.shape[-1], 0)
    return compose.pad(signal, -1, 0, missing).narrow(-1, start, kept)


def _check_framing(length: int, hop: int) -> None:
    if min(length, hop) < 1:
        raise Error(f"frames have a length of {length} and a hop of {hop}; both must be at least 1")
