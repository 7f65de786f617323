"""PyTorch's and CuPy's CUDA arrays. Neither library is imported here unless the caller has passed its arrays."""

import sys
from typing import Any, Protocol

from .._errors import Error


class ArrayLibrary(Protocol):
    def prepared(self, array: Any, dtype: str, gpu: int, name: str) -> Any:
        """The array, contiguous and of that type."""

    def address(self, array: Any) -> int: ...

    def copied(self, array: Any) -> Any: ...

    def current_stream(self, gpu: int) -> int: ...

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any: ...


class _Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._types = {name: getattr(torch, name) for name in ("float32", "int32", "int64", "bool")}
        # The public call makes a Stream object, which takes a tenth as long as a small engine runs.
        self.current_stream = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
        )

    def prepared(self, array: Any, dtype: str, gpu: int, name: str) -> Any:
        if array.get_device() != gpu:
            raise _wrong_gpu(name, array.get_device(), gpu)
        if array.dtype is not self._types[dtype]:
            _check_conversion(name, str(array.dtype).removeprefix("torch."), dtype)
            array = array.detach().to(self._types[dtype])
        return array.contiguous()

    def address(self, array: Any) -> int:
        address: int = array.data_ptr()
        return address

    def copied(self, array: Any) -> Any:
        return array.detach().clone()

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        return like.new_empty(shape, dtype=self._types[dtype])


class _CuPy:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def prepared(self, array: Any, dtype: str, gpu: int, name: str) -> Any:
        if array.device.id != gpu:
            raise _wrong_gpu(name, array.device.id, gpu)
        _check_conversion(name, array.dtype.name, dtype)
        with array.device:
            return array.astype(dtype, order="C", copy=False)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def copied(self, array: Any) -> Any:
        with array.device:
            return array.copy()

    def current_stream(self, gpu: int) -> int:
        with self._cupy.cuda.Device(gpu):
            return int(self._cupy.cuda.get_current_stream().ptr)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        with like.device:
            return self._cupy.empty(shape, dtype)


_libraries: dict[str, ArrayLibrary] = {}


def library_of(array: Any) -> ArrayLibrary | None:
    """None for anything that is on the host, or can be brought there."""
    if getattr(array, "is_cuda", False) is True:
        return _libraries.get("torch") or _libraries.setdefault("torch", _Torch(sys.modules["torch"]))
    if type(array).__module__ == "cupy":
        return _libraries.get("cupy") or _libraries.setdefault("cupy", _CuPy(sys.modules["cupy"]))
    return None


def _check_conversion(name: str, found: str, wanted: str) -> None:
    """Values on the device are not looked at, so only the types can show that a conversion is safe."""
    if "complex" in found or ("float" in found and "float" not in wanted) or (wanted == "bool" and found != wanted):
        raise Error(f"input {name!r} is a CUDA tensor of {found}; convert it to {wanted} first")


def _wrong_gpu(name: str, found: int, gpu: int) -> Error:
    return Error(f"input {name!r} is on GPU {found}, but the engine is on GPU {gpu}; move it there")
