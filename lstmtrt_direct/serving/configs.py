"""The text of config.pbtxt, for Triton's TensorRT backend and for its Python backend."""

import math
from collections.abc import Iterable, Iterator

from .._errors import Error
from ..runtime.plan import PlanInfo
from ..runtime.signature import concrete_shape
from ..schema import Port, dims
from ..schema.dims import Shape
from .wire import BATCH, Wire, why_not_batched

_DATA_TYPES = {"float32": "TYPE_FP32", "int32": "TYPE_INT32", "int64": "TYPE_INT64", "bool": "TYPE_BOOL"}
_MOST_SEQUENCES = 4096
_MOST_STATE_ENTRIES = 1 << 27  # of all open sequences together
_IDLE_SECONDS = 60  # Triton's own default drops a stream's state after one second
_MOST_GRAPHS = 64


class _Config:
    def __init__(self, info: PlanInfo, name: str) -> None:
        self.info, self.name, self.signature = info, name, info.signature
        self.fixed = self.signature.fixed_sizes
        self.max_batch = 0

    def text(self) -> str:
        lines = [
            f"# {_quoted(self.needs())[1:-1]}",
            f"name: {_quoted(self.name)}",
            *self._backend(),
            f"max_batch_size: {self.max_batch}",
            *(f"input {{ name: {_quoted(port.name)} {self._tensor(port)} }}" for port in self.signature.user_inputs),
            *(f"output {{ name: {_quoted(port.name)} {self._tensor(port)} }}" for port in self.signature.user_outputs),
        ]
        if self.signature.state_count:
            lines += _block("sequence_batching", self._sequence_batching())
        elif self.max_batch:
            lines.append("dynamic_batching { }")
        return "\n".join(lines) + "\n"

    def needs(self) -> str:
        capability = self.info.compute_capability
        gpu = f"a GPU of compute capability {capability}" if capability else "an Ampere GPU or a later one"
        return f"The server needs {self.info.tensorrt} and {gpu}"

    def warnings(self) -> Iterator[str]:
        raise NotImplementedError

    def _backend(self) -> Iterator[str]:
        raise NotImplementedError

    def _tensor(self, port: Port) -> str:
        raise NotImplementedError

    def _sequence_batching(self) -> Iterator[str]:
        yield f"max_sequence_idle_microseconds: {_IDLE_SECONDS * 1_000_000}"
        sizes = {axis: low for axis, (low, _, _) in self.signature.ranges.items()}
        entries = sum(math.prod(concrete_shape(port, sizes)) for port in self.signature.state_inputs)
        most_open = max(min(_MOST_SEQUENCES, _MOST_STATE_ENTRIES // entries), self.max_batch, 1)
        yield f"oldest {{ max_candidate_sequences: {most_open} }}"

    def _dims(self, shape: Shape) -> list[int]:
        sizes = (dims.substitute(size, self.fixed) for size in shape)
        return [size if isinstance(size, int) else -1 for size in sizes]


class PlanConfig(_Config):
    """Triton runs the plain plan, and keeps each sequence's state itself."""

    def __init__(self, info: PlanInfo, name: str) -> None:
        super().__init__(info, name)
        signature = self.signature
        # Triton has to know the shape of the zeros that a state starts from, so its axes are held at their least.
        of_state = dims.names(*(size for port in signature.state_inputs for size in port.shape))
        self.fixed |= {axis: low for axis, (low, _, _) in signature.ranges.items() if axis in of_state}
        held = {axis: (size,) * 3 for axis, size in self.fixed.items() if axis != "batch"}
        signature = signature.model_copy(update={"ranges": signature.ranges | held})
        batch_is_first = all(port.shape[:1] == (BATCH,) for port in (*signature.inputs, *signature.outputs))
        if batch_is_first and not why_not_batched(signature, mixes_rows=info.mixes_rows):
            self.max_batch = signature.ranges["batch"][2]

    def needs(self) -> str:
        return next(self.warnings(), super().needs())

    def warnings(self) -> Iterator[str]:
        if self.info.backend == "tensorrt_rtx":
            yield (
                f"Triton's TensorRT backend cannot load this plan, which is for {self.info.tensorrt}. Export again "
                "with --python-backend; or with --backend tensorrt, on the server's kind of GPU and TensorRT release"
            )

    def _backend(self) -> Iterator[str]:
        yield 'platform: "tensorrt_plan"'
        if self.info.capturable:
            # Triton captures only the batch sizes that it is told of. Other axes then have their usual size.
            batches = sorted({*range(1, min(self.max_batch, _MOST_GRAPHS)), self.max_batch})
            graphs = ["graphs: true", *(f"graph_spec {{ batch_size: {batch} }}" for batch in batches)]
            yield from _block("optimization", _block("cuda", graphs))

    def _tensor(self, port: Port) -> str:
        sizes = self._sizes(port)
        # Triton has no tensors without axes, so one entry per row travels as (batch, 1).
        shape = f"dims: {sizes}" if sizes else "dims: [1] reshape { shape: [] }"
        return f"data_type: {self._data_type(port)} {shape}"

    def _sequence_batching(self) -> Iterator[str]:
        yield from super()._sequence_batching()
        for old, new in zip(self.signature.state_inputs, self.signature.outputs[-self.signature.state_count :]):
            tensor = f"data_type: {self._data_type(old)} dims: {self._sizes(old)}"
            names = f"input_name: {_quoted(old.name)} output_name: {_quoted(new.name)} {tensor}"
            yield from _block("state", [names, f'initial_state {{ name: "zeros" {tensor} zero_data: true }}'])

    def _sizes(self, port: Port) -> list[int]:
        if not port.shape:
            raise Error(f"{port.name!r} is a scalar, which Triton cannot send; export with --python-backend")
        return self._dims(port.shape[1 if self.max_batch else 0 :])

    def _data_type(self, port: Port) -> str:
        # The plan's TensorRT need not be installed here, so it cannot be asked.
        lacks_int64 = self.info.tensorrt.startswith("TensorRT 8.")
        return _DATA_TYPES["int32" if lacks_int64 and port.dtype == "int64" else port.dtype]


class PythonConfig(_Config):
    """Triton hands batches of requests to our own runner, which keeps the state."""

    def __init__(self, info: PlanInfo, name: str, *, is_simulated: bool) -> None:
        super().__init__(info, name)
        self.is_simulated = is_simulated
        self._unbatched_because = why_not_batched(self.signature, mixes_rows=info.mixes_rows)
        self.max_batch = 0 if self._unbatched_because else self.signature.ranges["batch"][2]

    def needs(self) -> str:
        if self.is_simulated:
            return "The server needs lstmtrt_direct in its Python, and simulates the engine on the CPU"
        return f"{super().needs()}, and lstmtrt_direct in its Python"

    def warnings(self) -> Iterator[str]:
        if self._unbatched_because:
            yield f"Triton will run requests one at a time, since {self._unbatched_because}"
        for port in (*self.signature.user_inputs, *self.signature.user_outputs):
            if (wire := Wire(port, bool(self.max_batch))).batch_axis:
                yield f"Triton batches along the first axis, so {port.name!r} travels as {(BATCH, *wire.row_shape)}"

    def _backend(self) -> Iterator[str]:
        yield 'backend: "python"'
        if self.is_simulated:
            yield "instance_group { kind: KIND_CPU count: 1 }"

    def _tensor(self, port: Port) -> str:
        return f"data_type: {_DATA_TYPES[port.dtype]} dims: {self._dims(Wire(port, bool(self.max_batch)).row_shape)}"


def _block(name: str, lines: Iterable[str]) -> list[str]:
    return [f"{name} {{", *(f"  {line}" for line in lines), "}"]


def _quoted(text: str) -> str:
    """A string of protobuf's text format, in ASCII."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(escaped)}"'
