"""A stand-in for the CUDA driver and TensorRT's runtime, so that the logic around them is tested without a GPU.

Device memory is host memory, a plan runs in the simulator, and so does a kernel, from the argument struct that it is
launched with. It checks that every address lies inside a live allocation. No CUDA code runs.
"""

import ctypes
import gc
import itertools
import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver as real_driver

from lstmtrt_direct.build import plans
from lstmtrt_direct.check.kernel_simulation import simulate_cell
from lstmtrt_direct.check.simulator import SimulatedNetwork
from lstmtrt_direct.kernels import arguments, device
from lstmtrt_direct.kernels.packing import PackedCell
from lstmtrt_direct.runtime import device_arrays, layer_kernels, session
from lstmtrt_direct.runtime.signature import concrete_shape
from lstmtrt_direct.system import cuda
from lstmtrt_direct.system.backend import load_backend

OK = real_driver.CUresult.CUDA_SUCCESS
ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MULTIPROCESSOR_COUNT": 132,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
    "CLUSTER_LAUNCH": 1,
    "COOPERATIVE_LAUNCH": 1,
}


class Driver:
    def __init__(self):
        self.attributes, self.log = dict(ATTRIBUTES), []
        self.allocations, self.capturing, self._handles = {}, {}, itertools.count(100)

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(real_driver, name)

        def call(*given):
            self.log.append((name, *given))
            return OK, next(self._handles)

        return call

    def calls(self, name):
        return [entry[1:] for entry in self.log if entry[0] == name]

    def array(self, address, shape, dtype, strides=None):
        start = max(each for each in self.allocations if each <= address)
        return np.ndarray(shape, dtype, self.allocations[start], address - start, strides)

    def enqueue(self, name, stream, work):
        self.log.append((name, stream))
        self.capturing[stream].append(work) if stream in self.capturing else work()
        return (OK,)

    def cuInit(self, flags):
        return (OK,)

    def cuDeviceGet(self, index):
        return OK, index

    def cuCtxGetDevice(self):
        return OK, 0

    def cuDeviceGetName(self, *_):
        return OK, b"mock GPU"

    def cuDriverGetVersion(self):
        return OK, 13000

    def cuDeviceGetAttribute(self, key, _):
        return OK, self.attributes[key.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuOccupancyMaxActiveClusters(self, _, config):
        return OK, 7 * (16 // config.gridDimX)

    def cuMemAlloc(self, size):
        block = np.full(size + 256, 0xFF, np.uint8)  # NaN in every float type
        block = block[-block.ctypes.data % 256 :][:size]
        self.allocations[block.ctypes.data] = block
        self.log.append(("cuMemAlloc", size))
        return OK, block.ctypes.data

    def cuMemFree(self, address):
        self.log.append(("cuMemFree", address))
        del self.allocations[address]

    cuMemAllocHost, cuMemFreeHost = cuMemAlloc, cuMemFree

    def cuMemcpyAsync(self, target, source, size, stream):
        return self.enqueue("copy", stream, lambda: self._move(target, source, (1, size), size, size))

    def cuMemcpy3DAsync(self, copy, stream):
        ends, shape = (int(copy.dstDevice), int(copy.srcDevice)), (copy.Height, copy.WidthInBytes)
        return self.enqueue("copy", stream, lambda: self._move(*ends, shape, copy.dstPitch, copy.srcPitch))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        ctypes.memmove(self.array(target, size, "uint8").ctypes.data, source, size)
        return (OK,)

    def cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, self.array(source, size, "uint8").ctypes.data, size)
        return (OK,)

    def cuMemsetD8Async(self, address, value, count, stream, dtype="uint8"):
        return self.enqueue("set", stream, lambda: self.array(address, count, dtype).fill(value))

    def cuMemsetD32Async(self, *given):
        return self.cuMemsetD8Async(*given, "uint32")

    def cuStreamIsCapturing(self, stream):
        return OK, stream in self.capturing

    def cuStreamBeginCapture(self, stream, mode):
        self.capturing[stream] = []
        return (OK,)

    def cuStreamEndCapture(self, stream):
        return OK, self.capturing.pop(stream)

    def cuGraphGetNodes(self, graph):
        return OK, len(graph)

    def cuGraphInstantiate(self, graph, flags):
        return OK, graph

    def cuGraphLaunch(self, graph, stream):
        return self.enqueue("graph", stream, lambda: [work() for work in graph])

    def cuModuleLoadData(self, code):
        return OK, code

    def cuModuleGetFunction(self, module, name):
        return OK, module

    def cuLaunchKernel(self, variant, blocks, teams, cells, *rest):
        stream, address = rest[4], ctypes.c_void_p.from_address(rest[5]).value
        kind = arguments.Copies if variant == "copy.cu" else arguments.Arguments
        given = kind.from_buffer_copy(kind.from_address(address))
        if variant == "copy.cu":
            return self.enqueue("copy kernel", stream, lambda: [self._copy(each) for each in given.each[:teams]])
        assert teams * given.row_tiles * 8 - given.batch < given.row_tiles * 8, "a team has no rows"
        return self.enqueue("kernel", stream, lambda: self._layer(variant, given, teams, cells))

    def cuLaunchKernelEx(self, config, variant, pointers, _):
        grid = config.gridDimX, config.gridDimY, config.gridDimZ
        return self.cuLaunchKernel(variant, *grid, 0, 0, 0, 0, int(config.hStream), pointers)

    def cuLaunchCooperativeKernel(self, variant, blocks, teams, cells, *rest):
        assert blocks * teams * cells <= self.attributes["MULTIPROCESSOR_COUNT"]
        return self.cuLaunchKernel(variant, blocks, teams, cells, *rest)

    def _move(self, target, source, shape, target_pitch, source_pitch):
        self.array(target, shape, "uint8", (target_pitch, 1))[:] = self.array(source, shape, "uint8", (source_pitch, 1))

    def _viewed(self, view, shape, dtype):
        return self.array(view.data, shape, dtype, [stride * np.dtype(dtype).itemsize for stride in view.strides])

    def _copy(self, copy):
        def box(side):
            rows = self.array(side.rows, copy.shape[0], "int64") if side.rows else np.arange(copy.shape[0])
            return self._viewed(side, (rows.max(initial=-1) + 1, *copy.shape[1:]), f"V{copy.item_bytes}"), rows

        (target, to), (source, rows) = box(copy.target), box(copy.source)
        target[to] = source[rows]

    def _layer(self, variant, given, teams, count):
        layer = variant.layer
        turns = -(-given.batch // (8 * given.row_tiles * teams)) * (given.steps * layer.turns_per_step + 1)
        if size := variant.mailbox_bytes * given.row_tiles * teams * count * turns:
            mailboxes = self.array(given.mailboxes.data, size, "uint8")
            assert (mailboxes == 0xFF).all()
            mailboxes.fill(0)
        widths = {"x": layer.fused_input or layer.input_columns, "padding": 1}
        types = {"x": layer.input_type, "y": layer.output_type, "padding": layer.padding_type}
        matrices = [(layer.k_steps, layer.state_parts), (-(-layer.fused_input // 16), layer.input_parts)]
        shapes = [(layer.unit_tiles, steps, layer.gate_pairs, parts, 32, 8) for steps, parts in matrices]
        for cell in given.cells[:count]:
            tensors = {
                name: self._viewed(
                    view, (given.steps, given.batch, widths.get(name, layer.hidden)), types.get(name, "f4")
                )
                for name in arguments.TENSORS
                if (view := getattr(cell, name)).data
            }
            packed = map(self.array, cell.weights, [*shapes, (layer.unit_tiles * 8, 10)], ["u2", "u2", "f4"])
            simulate_cell(layer, PackedCell(*packed), bool(cell.reverse), tensors)


class Guarded:
    """The driver as the package sees it. Like the real one, it needs cuInit first, and then a current context."""

    def __init__(self, driver):
        self._driver, self._thread, self.is_started = driver, threading.local(), False

    def __getattr__(self, name):
        found = getattr(self._driver, name)
        return partial(self._call, name, found) if name.startswith("cu") else found

    def _call(self, name, function, *given):
        self.is_started |= name == "cuInit"
        assert self.is_started, f"{name} came before cuInit"
        depth = getattr(self._thread, "depth", 0)
        self._thread.depth = depth + (name == "cuCtxPushCurrent") - (name == "cuCtxPopCurrent")
        if name == "cuCtxGetDevice" and not depth:
            return real_driver.CUresult.CUDA_ERROR_INVALID_CONTEXT, None
        assert depth or name.startswith(("cuInit", "cuDevice", "cuDriver", "cuCtxPush")), f"{name} has no context"
        return function(*given)


class Engine:
    """It is its own runtime config and kernel cache too."""

    device_memory_size = device_memory_size_v2 = 1000

    def __init__(self, driver, spec):
        self.driver, self.spec, self.builder = driver, spec, spec.backend.create_builder()
        self.net = spec.define(self.builder)
        network = self.net.definition
        self.simulator = SimulatedNetwork(spec.backend.trt, network)
        self.inputs = [network.get_input(index) for index in range(network.num_inputs)]
        self.tensors = {
            each.name: each for each in (*self.inputs, *map(network.get_output, range(network.num_outputs)))
        }
        self.num_io_tensors = len(self.tensors)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_mode(self, name):
        return SimpleNamespace(name="INPUT" if any(name == each.name for each in self.inputs) else "OUTPUT")

    def get_tensor_dtype(self, name):
        return self.tensors[name].dtype

    def get_tensor_shape(self, name):
        return tuple(self.tensors[name].shape)

    def get_tensor_profile_shape(self, name, _):
        port = next(port for port in self.spec.model.inputs if port.name == name)
        return [concrete_shape(port, self.spec.sizes_at(point)) for point in range(3)]

    def create_runtime_config(self):
        cache = SimpleNamespace(
            serialize=lambda: b"compiled", deserialize=lambda stored: self.driver.log.append(("cache", stored))
        )
        ignored = dict.fromkeys(["set_runtime_cache", "set_execution_context_allocation_strategy"], lambda _: None)
        return SimpleNamespace(create_runtime_cache=lambda: cache, **ignored)

    def create_execution_context(self, config):
        assert not self.driver.capturing
        return Context(self)


class Context:
    def __init__(self, engine):
        self.engine, self.shapes, self.addresses = engine, {}, {}

    def set_input_shape(self, name, shape):
        low, _, high = self.engine.get_tensor_profile_shape(name, 0)
        self.shapes[name] = shape
        self.engine.driver.log.append(("shape", name, shape))
        return all(least <= size <= most for least, size, most in zip(low, shape, high, strict=True))

    def get_tensor_shape(self, name):
        zeros = {each: np.zeros(shape, self._dtype(each)) for each, shape in self.shapes.items()}
        return self.shapes[name] if name in zeros else self.engine.simulator.run(zeros)[name].shape

    def set_device_memory(self, address, size):
        self.workspace = address, size

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return address % 256 == 0

    def execute_async_v3(self, stream):
        driver, shapes, addresses, workspace = (
            self.engine.driver,
            dict(self.shapes),
            dict(self.addresses),
            self.workspace,
        )

        def work():
            assert shapes == self.shapes, "the context has other shapes than when the graph was captured"
            driver.array(*workspace, "uint8").fill(0xFF)
            inputs = {name: driver.array(addresses[name], shape, self._dtype(name)) for name, shape in shapes.items()}
            for name, y in self.engine.simulator.run(inputs).items():
                driver.array(addresses[name], y.shape, y.dtype)[...] = y

        if stream in driver.capturing and not self.engine.net.capturable:
            return False
        driver.enqueue("plan", stream, work)
        return True

    def _dtype(self, name):
        return self.engine.spec.backend.dtype_name(self.engine.tensors[name].dtype)


class DeviceArray(np.ndarray):
    """What stands for a CUDA tensor."""


class Library:
    def __init__(self, driver):
        self.driver, self.stream = driver, 7

    def array(self, values):
        array = self.empty(values.shape, values.dtype, None)
        array[...] = values
        return array

    def empty(self, shape, dtype, like):
        _, address = self.driver.cuMemAlloc(max(1, int(np.prod(shape)) * np.dtype(dtype).itemsize))
        return self.driver.array(address, shape, dtype).view(DeviceArray)

    def prepared(self, array, dtype, gpu, name):
        return array if array.dtype == dtype and array.flags.c_contiguous else self.array(array.astype(dtype))

    def address(self, array):
        return array.ctypes.data

    def current_stream(self, gpu):
        return self.stream

    copied = array


@contextmanager
def mock_gpu():
    driver, engines, numbers = Driver(), {}, itertools.count()
    driver.library, driver.guarded = Library(driver), Guarded(driver)
    cached = (cuda.why_no_gpu, cuda.on_gpu, device.device_limits, device.copy_kernel)

    def build(spec):
        key = f"plan {next(numbers)}".encode()
        engines[key] = Engine(driver, spec)
        return plans._Built(key, engines[key].net.capturable)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "driver", lambda: driver.guarded)
        patch.setattr(plans, "_build", build)
        patch.setattr(load_backend().trt, "Runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=engines.get))
        patch.setattr(layer_kernels, "compile_layer", lambda variant, target: variant)
        patch.setattr(device, "compile_source", lambda name, target: name)
        found = device_arrays.library_of
        patch.setattr(session, "library_of", lambda x: driver.library if isinstance(x, DeviceArray) else found(x))
        try:
            for function in cached:
                function.cache_clear()
            yield driver
        finally:
            for function in cached[2:]:
                function.cache_clear()
            gc.collect()
            for function in cached:
                function.cache_clear()
