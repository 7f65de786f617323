"""The few CUDA driver calls that running an engine takes. The driver is loaded on first use."""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import numpy.typing as npt

from .._errors import Error

_ALL_MEMORY = ctypes.c_byte * (1 << 46)


@cache
def driver() -> Any:
    return import_module("cuda.bindings.driver")


def checked(result: tuple[Any, ...]) -> Any:
    """The value that a driver call returned beside its status."""
    if result[0]:
        raise Error(f"CUDA failed with {result[0].name}")
    return result[-1]


@cache
def why_no_gpu() -> str | None:
    try:
        (status,) = driver().cuInit(0)
    except ImportError as error:
        return f"cuda-bindings cannot be imported ({error})"
    except (RuntimeError, OSError):
        return "no NVIDIA driver was found"
    return f"CUDA found no usable GPU ({status.name})" if status else None


def _started_driver() -> Any:
    """The driver answers nothing before cuInit, which `why_no_gpu` calls."""
    if reason := why_no_gpu():
        raise Error(f"a GPU is needed, and {reason}")
    return driver()


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    compute_capability: str
    cuda_version: str  # the newest that the driver supports

    @property
    def architecture(self) -> int:
        """86 for compute capability 8.6."""
        return int(self.compute_capability.replace(".", ""))

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.compute_capability})"


def current_gpu() -> Gpu:
    """The GPU of this thread's CUDA context, as torch.cuda.set_device leaves it, or else the first."""
    cu = _started_driver()
    status, device = cu.cuCtxGetDevice()
    device = checked(cu.cuDeviceGet(0)) if status else device
    major, minor = (
        checked(cu.cuDeviceGetAttribute(attribute, device))
        for attribute in (
            cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    version = checked(cu.cuDriverGetVersion())
    name = checked(cu.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    return Gpu(int(device), name, f"{major}.{minor}", f"{version // 1000}.{version % 1000 // 10}")


class _PrimaryContext:
    """The context that PyTorch and CuPy use too. Every call of an engine enters it, which a generator would slow."""

    def __init__(self, index: int) -> None:
        cu = _started_driver()
        self._context = checked(cu.cuDevicePrimaryCtxRetain(checked(cu.cuDeviceGet(index))))
        self._push, self._pop = cu.cuCtxPushCurrent, cu.cuCtxPopCurrent

    def __enter__(self) -> None:
        checked(self._push(self._context))

    def __exit__(self, *_: object) -> None:
        self._pop()


@cache
def on_gpu(index: int) -> AbstractContextManager[None]:
    """The GPU's context is kept for the life of the process."""
    return _PrimaryContext(index)


class Owned:
    """A CUDA resource, released with this object. Create it under `on_gpu`."""

    def __init__(self, handle: Any, release: Any) -> None:
        self.handle = handle
        finalizer = weakref.finalize(self, _release, int(checked(driver().cuCtxGetDevice())), release, handle)
        finalizer.atexit = False


def _release(index: int, release: Any, handle: Any) -> None:
    with on_gpu(index):
        release(handle)


class DeviceMemory(Owned):
    def __init__(self, size: int) -> None:
        super().__init__(checked(driver().cuMemAlloc(max(size, 1))), driver().cuMemFree)
        self.address, self.size = int(self.handle), size


class PinnedMemory(Owned):
    def __init__(self, size: int) -> None:
        super().__init__(checked(driver().cuMemAllocHost(max(size, 1))), driver().cuMemFreeHost)
        self.address, self.size = int(self.handle), size


def host_view(address: int, shape: tuple[int, ...], dtype: str) -> npt.NDArray[Any]:
    """An array over pinned memory, valid only while that lives."""
    return np.ndarray(shape, dtype, buffer=_ALL_MEMORY.from_address(address))  # type: ignore[arg-type]


def new_stream() -> Owned:
    cu = driver()
    return Owned(checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)), cu.cuStreamDestroy)


def new_event() -> Owned:
    cu = driver()
    return Owned(checked(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)), cu.cuEventDestroy)


def send(address: int, array: npt.NDArray[Any], stream: int) -> None:
    """The array may go once this returns: CUDA has read pageable memory by then."""
    dense = np.ascontiguousarray(array)
    if dense.size:
        checked(driver().cuMemcpyHtoDAsync(address, dense.ctypes.data, dense.nbytes, stream))


def uploaded(array: npt.NDArray[Any]) -> DeviceMemory:
    memory, stream = DeviceMemory(array.nbytes), new_stream()
    send(memory.address, array, int(stream.handle))
    checked(driver().cuStreamSynchronize(stream.handle))
    return memory


def downloaded(address: int, shape: tuple[int, ...], dtype: str) -> npt.NDArray[Any]:
    array = np.empty(shape, dtype)
    if array.size:
        checked(driver().cuMemcpyDtoH(array.ctypes.data, address, array.nbytes))
    return array


def is_capturing(stream: int) -> bool:
    return bool(stream and checked(driver().cuStreamIsCapturing(stream)))


@contextmanager
def beside_any_capture() -> Iterator[None]:
    """Lets this thread allocate memory while a CUDA graph is being captured."""
    cu = driver()
    before = checked(cu.cuThreadExchangeStreamCaptureMode(cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    try:
        yield
    finally:
        cu.cuThreadExchangeStreamCaptureMode(before)
