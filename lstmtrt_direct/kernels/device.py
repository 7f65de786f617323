"""Loads compiled kernels onto the GPU, and asks it for its limits. Use all of this under `cuda.on_gpu`."""

import ctypes
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any, Literal, TypeAlias

from ..system import cuda
from .compiler import compile_source, known_architectures
from .variants import DeviceLimits

Mode: TypeAlias = Literal["plain", "cooperative", "overlapping"]

_MOST_CLUSTER_BLOCKS = 16


class Function:
    """A kernel that takes one struct."""

    def __init__(self, code: bytes, name: str, *, shared_bytes: int = 0, large_clusters: bool = False) -> None:
        cu = cuda.driver()
        self._module = cuda.Owned(cuda.checked(cu.cuModuleLoadData(code)), cu.cuModuleUnload)
        self.handle = cuda.checked(cu.cuModuleGetFunction(self._module.handle, name.encode()))
        attributes = cu.CUfunction_attribute
        self._set(attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
        if large_clusters:
            self._set(attributes.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)

    def _set(self, attribute: Any, value: int) -> None:
        cuda.checked(cuda.driver().cuFuncSetAttribute(self.handle, attribute, value))


class Launch:
    """A call of a kernel, prepared once. Its `argument` may be changed between calls."""

    def __init__(
        self,
        function: Function,
        argument: ctypes.Structure,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared_bytes: int = 0,
        mode: Mode = "plain",
    ) -> None:
        cu = cuda.driver()
        self.argument, self._function = argument, function
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(argument))
        self._config, pointers = None, ctypes.addressof(self._pointers)
        self._launch = cu.cuLaunchCooperativeKernel if mode == "cooperative" else cu.cuLaunchKernel
        self._before = (function.handle, *grid, *block, shared_bytes)
        self._after = (pointers,) if mode == "cooperative" else (pointers, 0)
        if mode == "overlapping":
            self._config, self._launch = _config(grid, block, shared_bytes, _overlapping()), cu.cuLaunchKernelEx

    def __call__(self, stream: int) -> None:
        if self._config is None:
            result = self._launch(*self._before, stream, *self._after)
        else:
            self._config.hStream = stream
            result = self._launch(self._config, self._function.handle, *self._after)
        if result[0]:
            cuda.checked(result)


def _config(grid: Sequence[int], block: Sequence[int], shared_bytes: int, attribute: Any) -> Any:
    config = cuda.driver().CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = grid
    config.blockDimX, config.blockDimY, config.blockDimZ = block
    config.sharedMemBytes, config.attrs, config.numAttrs = shared_bytes, [attribute], 1
    return config


@cache
def _overlapping() -> Any:
    """Programmatic dependent launch."""
    attribute = cuda.driver().CUlaunchAttribute()
    attribute.id = cuda.driver().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    return attribute


def compile_target(architecture: int) -> str:
    """Machine code, or for a GPU that is newer than NVRTC, PTX that the driver compiles."""
    known = [each for each in known_architectures() if each <= architecture]
    return f"sm_{architecture}" if architecture in known else f"compute_{max(known, default=architecture)}"


@cache
def copy_kernel(gpu: cuda.Gpu) -> Function:
    return Function(_copy_code(gpu), "copy_strided")


@cache
def device_limits(gpu: cuda.Gpu) -> DeviceLimits:
    cu = cuda.driver()

    def attribute(name: str) -> int:
        key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(cuda.checked(cu.cuDeviceGetAttribute(key, gpu.index)))

    shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    has_clusters = gpu.architecture >= 90 and attribute("CLUSTER_LAUNCH")
    return DeviceLimits(
        architecture=gpu.architecture,
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        shared_bytes=shared_bytes,
        clusters=_resident_clusters(gpu, shared_bytes) if has_clusters else (),
        has_cooperative_launch=bool(attribute("COOPERATIVE_LAUNCH")),
    )


def _resident_clusters(gpu: cuda.Gpu, shared_bytes: int) -> tuple[int, ...]:
    """Asked of a kernel that takes all the shared memory, so that each block has a multiprocessor to itself."""
    cu = cuda.driver()
    function = Function(_copy_code(gpu), "copy_strided", shared_bytes=shared_bytes, large_clusters=True)

    def resident(blocks: int) -> int:
        cluster = cu.CUlaunchAttribute()
        cluster.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z = blocks, 1, 1
        config = _config((blocks, 1, 1), (32, 1, 1), shared_bytes, cluster)
        status, count = cu.cuOccupancyMaxActiveClusters(function.handle, config)
        return 0 if status else int(count)

    return tuple(takewhile(bool, map(resident, range(2, _MOST_CLUSTER_BLOCKS + 1))))


def _copy_code(gpu: cuda.Gpu) -> bytes:
    return compile_source("copy.cu", compile_target(gpu.architecture))
