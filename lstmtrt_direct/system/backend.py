"""Which TensorRT is in use, and everything that differs between its versions.

Differences are found by asking what exists, not by version number.
"""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

from .._errors import Error
from .cuda import current_gpu, why_no_gpu
from .installing import driver_refusal, how_to_install

Precision: TypeAlias = Literal["fp32", "tf32", "fp16"]
BackendName: TypeAlias = Literal["tensorrt", "tensorrt_rtx"]

BACKENDS: tuple[BackendName, ...] = ("tensorrt", "tensorrt_rtx")
BACKEND_VARIABLE = "LSTMTRT_BACKEND"
_TYPE_NAMES = {
    "float32": "FLOAT", "float16": "HALF", "bfloat16": "BF16", "int32": "INT32", "int64": "INT64", "bool": "BOOL",
}  # fmt: skip

_log = logging.getLogger(__name__)


class Backend:
    def __init__(self, name: BackendName) -> None:
        self.name = name
        self.trt: Any = import_module(name)
        self.version = str(self.trt.__version__)
        self._heard = threading.local()

    def __str__(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.version}"

    @property
    def is_rtx(self) -> bool:
        return self.name == "tensorrt_rtx"

    @property
    def builds_without_gpu(self) -> bool:
        return self.is_rtx

    @property
    def always_uses_tf32(self) -> bool:
        """RTX rounds the operands of float32 products to TF32 whatever the flag says."""
        return self.is_rtx

    @property
    def picks_kernels_untimed(self) -> bool:
        """RTX goes by rules, so it does not find quicker layouts of a product, as releases that time them can."""
        return self.is_rtx

    @property
    def misreads_reshaped_state(self) -> bool:
        """RTX 1.5 may keep a recurrence in the shape that its start had before a reshape, and index it as if not."""
        return self.is_rtx

    @property
    def merges_copied_states(self) -> bool:
        """RTX 1.5 keeps two recurrences in one buffer if one's next value is the other, as in a delay line."""
        return self.is_rtx

    @property
    def skips_invariant_padding(self) -> bool:
        """RTX 1.5 unrolls a loop of dynamic length, and pads a GEMM's loop-invariant operand in the unrolled part only.

        A run that is too short to enter that part then reads stale memory.
        """
        return self.is_rtx

    @property
    def confuses_entries(self) -> bool:
        """In a kernel that reduces, RTX 1.5 may reuse what it computed for x[t] where x[t - 1] or x[0] is meant.

        It overlooks the offset of a concatenation, and that a slice of one entry is broadcast. It makes such slices
        itself, to unroll a short sum, softmax or GEMM.
        """
        return self.is_rtx

    @property
    def fails_on_reshaped_lookups(self) -> bool:
        """RTX 1.5 fails a check of its own ("def_tactic_desc") on a gather that is transposed and then reshaped."""
        return self.is_rtx

    @property
    def has_rnn_v2(self) -> bool:
        return hasattr(self.trt.INetworkDefinition, "add_rnn_v2")

    @property
    def has_cumulative(self) -> bool:
        return hasattr(self.trt.INetworkDefinition, "add_cumulative")

    @property
    def has_general_top_k(self) -> bool:
        """The top-k layer takes integers and a dynamic k from release 8.6, which also brought the cast layer."""
        return hasattr(self.trt.INetworkDefinition, "add_cast")

    @property
    def has_int64(self) -> bool:
        return hasattr(self.trt.DataType, "INT64")

    @property
    def size_type(self) -> str:
        """The type of a shape layer's output."""
        return "int64" if self.has_int64 else "int32"

    def dtype(self, name: str) -> Any:
        return getattr(self.trt.DataType, _TYPE_NAMES[name])

    def dtype_name(self, dtype: Any) -> str:
        return next((ours for ours, theirs in _TYPE_NAMES.items() if theirs == dtype.name), str(dtype.name))

    def port_type(self, dtype: str) -> str:
        return "int32" if dtype == "int64" and not self.has_int64 else dtype

    # Messages

    @cached_property
    def logger(self) -> Any:
        """TensorRT keeps the first logger that it is given, so there is one, and it sorts messages by thread."""
        trt, heard = self.trt, self._heard

        def log(_: object, severity: Any, message: str) -> None:
            # Not above INFO: errors reach the caller in an exception, unless a second try at the build succeeds.
            is_complaint = int(severity) <= int(trt.ILogger.Severity.WARNING)
            _log.log(logging.INFO if is_complaint else logging.DEBUG, "TensorRT: %s", message)
            if int(severity) <= int(trt.ILogger.Severity.ERROR) and hasattr(heard, "errors"):
                heard.errors.append(message)

        return type("Logger", (trt.ILogger,), {"log": log})()

    @contextmanager
    def listening(self) -> Iterator[list[str]]:
        """Collect the errors that TensorRT logs during the block."""
        self._heard.errors = []
        yield self._heard.errors

    def failure(self, doing: str) -> Error:
        said = " ".join(" ".join(dict.fromkeys(getattr(self._heard, "errors", []))).split())
        return Error(f"{self} could not {doing}: {said or 'it gave no reason'}")

    # Networks

    def create_builder(self) -> Any:
        # Without a GPU, older releases end the process here.
        if not self.builds_without_gpu and (reason := why_no_gpu()):
            raise Error(f"{self} needs a GPU even to define a network, and {reason}; TensorRT-RTX needs none")
        if not self.builds_without_gpu:
            self.require_driver()
        return self.trt.Builder(self.logger)

    def require_driver(self) -> None:
        """Before TensorRT first uses the GPU, where it would report an old driver as some other fault."""
        if refusal := driver_refusal(self.name, current_gpu()):
            raise Error(refusal)

    def create_network(self, builder: Any) -> Any:
        flags = self.trt.NetworkDefinitionCreationFlag
        flag = flags.STRONGLY_TYPED if hasattr(flags, "STRONGLY_TYPED") else flags.EXPLICIT_BATCH
        return builder.create_network(1 << int(flag))

    def is_strongly_typed(self, network: Any) -> bool:
        if not hasattr(self.trt.BuilderFlag, "FP16"):
            return True
        flags = self.trt.NetworkDefinitionCreationFlag
        return hasattr(flags, "STRONGLY_TYPED") and bool(network.get_flag(flags.STRONGLY_TYPED))

    def has_implicit_batch(self, network: Any) -> bool:
        return self.has_rnn_v2 and bool(network.has_implicit_batch_dimension)  # both went in release 10

    def has_shape(self, tensor: Any) -> bool:
        """False after a faulty layer. Older releases then give a length of -1, on which len() would raise."""
        try:
            return bool(tensor.shape.__len__() >= 0)
        except RuntimeError:
            return False

    def add_cast(self, network: Any, tensor: Any, dtype: str) -> Any:
        if hasattr(network, "add_cast"):
            return network.add_cast(tensor, self.dtype(dtype))
        layer = network.add_identity(tensor)
        layer.set_output_type(0, self.dtype(dtype))
        return layer

    def pin_type(self, network: Any, output: Any, dtype: str) -> None:
        """A weakly typed network's outputs are float32 unless they are told otherwise."""
        if not self.is_strongly_typed(network):
            output.dtype = self.dtype(dtype)

    def add_integer_range(self, network: Any, shape: Any, start: Any, step: Any) -> Any:
        linspace, int32 = self.trt.FillOperation.LINSPACE, self.dtype("int32")
        typed_on_creation = hasattr(self.trt.IFillLayer, "to_type")
        layer = network.add_fill((1,), linspace, int32) if typed_on_creation else network.add_fill((1,), linspace)
        for index, tensor in enumerate((shape, start, step)):
            layer.set_input(index, tensor)
        if not typed_on_creation:
            layer.set_output_type(0, int32)
        return layer

    def add_cumulative_sum(self, network: Any, tensor: Any, axis: Any, reverse: bool) -> Any:
        return network.add_cumulative(tensor, axis, self.trt.CumulativeOperation.SUM, False, reverse)

    def create_config(
        self, builder: Any, precision: Precision, *, for_this_gpu: bool, named: Sequence[str] = ()
    ) -> Any:
        if for_this_gpu:
            self.require_driver()
        config, flags = builder.create_builder_config(), self.trt.BuilderFlag
        targets = ["CURRENT"] if for_this_gpu else [f"SM{each.replace('.', '')}" for each in named]
        if targets and hasattr(config, "set_compute_capability"):
            config.num_compute_capabilities = len(targets)
            for index, target in enumerate(targets):
                if not config.set_compute_capability(getattr(self.trt.ComputeCapability, target), index):
                    raise Error(f"{self} turned down the target GPU {target}; name others with gpus=...")
        if precision == "fp32" and hasattr(flags, "TF32"):
            config.clear_flag(flags.TF32)
        if precision == "fp16" and not hasattr(self.trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED"):
            config.set_flag(flags.FP16)
        if self.has_rnn_v2:
            # These releases would otherwise load cuDNN and cuBLAS, which nothing here needs.
            config.set_tactic_sources(0)
        return config

    @property
    def nameable_capabilities(self) -> tuple[str, ...]:
        """The compute capabilities that it can build for without having such a GPU."""
        names = getattr(getattr(self.trt, "ComputeCapability", None), "__members__", ())
        return tuple(f"{name[2:-1]}.{name[-1]}" for name in names if name.startswith("SM"))

    @property
    def has_timing_cache(self) -> bool:
        """RTX times nothing while it builds. It compiles kernels at start-up, and caches those."""
        return not self.is_rtx

    @property
    def has_kernel_cache(self) -> bool:
        return hasattr(self.trt, "IRuntimeCache")

    # Execution contexts. Their workspace is ours, so that the plans of an engine share one.

    def create_runtime_config(self, engine: Any, *, specialises: bool) -> Any:
        """RTX's notes ask for REQUIRE_USER_ALLOCATION under capture, but with it every enqueue of 1.5 fails."""
        config = engine.create_runtime_config()
        config.set_execution_context_allocation_strategy(self.trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if not specialises:
            config.dynamic_shapes_kernel_specialization_strategy = (
                self.trt.DynamicShapesKernelSpecializationStrategy.NONE
            )
        return config

    def create_context(self, engine: Any, config: Any) -> Any:
        if config is not None:
            return engine.create_execution_context(config)
        if hasattr(self.trt, "ExecutionContextAllocationStrategy"):
            return engine.create_execution_context(self.trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        return engine.create_execution_context_without_device_memory()

    def workspace_bytes(self, engine: Any) -> int:
        """For the largest shapes. RTX 1.5 has crashed in runs of new shapes when it was asked about each one."""
        return int(engine.device_memory_size_v2 if self.shares_profiles else engine.device_memory_size)

    @property
    def shares_profiles(self) -> bool:
        """Before TensorRT 10, a plan with one optimisation profile can have only one context."""
        return hasattr(self.trt.ICudaEngine, "device_memory_size_v2")

    def set_workspace(self, context: Any, address: int, size: int) -> None:
        if hasattr(context, "set_device_memory"):
            context.set_device_memory(address, size)
        else:
            context.device_memory = address


def load_backend(name: str | None = None) -> Backend:
    """The TensorRT that is asked for, by argument or by environment variable, or else the first usable one."""
    name = name or os.environ.get(BACKEND_VARIABLE) or None
    if name is not None and name not in BACKENDS:
        raise Error(f"the backend is {name!r}; choose {' or '.join(map(repr, BACKENDS))}")
    reasons = []
    for candidate in BACKENDS:
        if name in (None, candidate):
            try:
                backend = _imported(candidate)
            except (ImportError, OSError) as error:
                reasons.append(f"{candidate}: {error}")
                continue
            if name or _usable(backend):
                return backend
    raise Error(f"no TensorRT can be imported ({'; '.join(reasons)}). {how_to_install(name or 'tensorrt_rtx')}")


def backend_of(network: Any) -> Backend:
    """The TensorRT that a user's network belongs to."""
    if type(network).__name__ != "INetworkDefinition":
        raise Error(f"the network is a {type(network).__name__}; give a TensorRT INetworkDefinition")
    return load_backend("tensorrt_rtx" if "rtx" in type(network).__module__ else "tensorrt")


@cache
def _imported(name: BackendName) -> Backend:
    return Backend(name)


def _usable(backend: Backend) -> bool:
    return backend.builds_without_gpu or not why_no_gpu() or find_spec("tensorrt_rtx") is None
