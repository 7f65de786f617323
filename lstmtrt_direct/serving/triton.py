"""Writes an engine into a model repository of Triton Inference Server."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from .._errors import Error
from .._files import PathLike, refuse_overwriting, replacing
from ..runtime.engine import Engine
from ..runtime.plan import PlanInfo
from ..schema import Port, dims

_DATA_TYPES = {"float32": "TYPE_FP32", "int32": "TYPE_INT32", "int64": "TYPE_INT64", "bool": "TYPE_BOOL"}
_OPEN_SEQUENCES = 1024
_IDLE_SECONDS = 60  # Triton's own default drops a stream's state after one second


def export_repository(engine: Engine, folder: PathLike, name: str) -> Path:
    """Write `folder`/`name`/config.pbtxt and `folder`/`name`/1/model.plan, and give `folder`/`name`."""
    plan, home = engine._plan, Path(folder, name)
    if plan.info is None:
        raise Error("the plan came without its .json, which says how it is called; export from the source model")
    if not name or name.startswith(".") or not name.isprintable() or set(name) & set("/\\"):
        raise Error(f"the model's name is {name!r}; give one that can be a folder's, with no slash and no leading dot")
    config, config_path, plan_path = _Config(plan.info, name).text(), home / "config.pbtxt", home / "1" / "model.plan"
    for target in (config_path, plan_path):
        refuse_overwriting(target, engine._source_files)
    with replacing(config_path) as new_config:
        if later := [each.name for each in home.iterdir() if each.name.isdecimal() and int(each.name) > 1]:
            raise Error(f"{home} holds version {later[0]}, which Triton would serve instead; choose another name")
        new_config.write_text(config, encoding="ascii")
        with replacing(plan_path) as new_plan:
            new_plan.write_bytes(plan.content)
    if plan.info.backend == "tensorrt_rtx":
        warnings.warn(_needed_tensorrt(plan.info), stacklevel=2)
    return home


class _Config:
    def __init__(self, info: PlanInfo, name: str) -> None:
        self.info, self.name, self.signature = info, name, info.signature
        # Triton has to know the shape of the zeros that a state starts from, so its axes are held at their least.
        of_state = dims.names(*(size for port in self.signature.state_inputs for size in port.shape))
        ranges = self.signature.ranges.items()
        self.fixed = {axis: low for axis, (low, _, high) in ranges if low == high or axis in of_state}
        self.max_batch = self._max_batch()

    def text(self) -> str:
        lines = [
            f"# {_quoted(_needed_tensorrt(self.info))[1:-1]}",
            f"name: {_quoted(self.name)}",
            'platform: "tensorrt_plan"',
            f"max_batch_size: {self.max_batch}",
            *(self._tensor("input", port) for port in self.signature.user_inputs),
            *(self._tensor("output", port) for port in self.signature.user_outputs),
        ]
        if self.signature.state_count:
            lines += ["sequence_batching {", *(f"  {line}" for line in self._sequence_batching()), "}"]
        elif self.max_batch:
            lines.append("dynamic_batching { }")
        return "\n".join(lines) + "\n"

    def _max_batch(self) -> int:
        """Zero unless Triton may join requests along the first axis of every tensor."""
        low, _, high = self.signature.ranges.get("batch", (0, 0, 0))
        batch_is_first = all(
            port.shape[:1] == (dims.symbol("batch"),) and "batch" not in dims.names(*port.shape[1:])
            for port in (*self.signature.inputs, *self.signature.outputs)
        )
        return high if batch_is_first and low == 1 < high and not self.info.mixes_rows else 0

    def _tensor(self, side: str, port: Port) -> str:
        sizes = self._sizes(port)
        # Triton has no tensors without axes, so one entry per row travels as (batch, 1).
        shape = f"dims: {sizes}" if sizes else "dims: [1] reshape { shape: [] }"
        return f"{side} {{ name: {_quoted(port.name)} data_type: {self._data_type(port)} {shape} }}"

    def _sequence_batching(self) -> Iterator[str]:
        yield f"max_sequence_idle_microseconds: {_IDLE_SECONDS * 1_000_000}"
        yield f"oldest {{ max_candidate_sequences: {_OPEN_SEQUENCES} }}"
        for old, new in zip(self.signature.state_inputs, self.signature.outputs[-self.signature.state_count :]):
            tensor = f"data_type: {self._data_type(old)} dims: {self._sizes(old)}"
            yield "state {"
            yield f"  input_name: {_quoted(old.name)} output_name: {_quoted(new.name)} {tensor}"
            yield f'  initial_state {{ name: "zeros" {tensor} zero_data: true }}'
            yield "}"

    def _sizes(self, port: Port) -> list[int]:
        if not port.shape:
            raise Error(f"{port.name!r} is a scalar, which Triton cannot send; give it an axis in the source model")
        sizes = (dims.substitute(size, self.fixed) for size in port.shape[1 if self.max_batch else 0 :])
        return [size if isinstance(size, int) else -1 for size in sizes]

    def _data_type(self, port: Port) -> str:
        # The plan's TensorRT need not be installed here, so it cannot be asked.
        lacks_int64 = self.info.tensorrt.startswith("TensorRT 8.")
        return _DATA_TYPES["int32" if lacks_int64 and port.dtype == "int64" else port.dtype]


def _needed_tensorrt(info: PlanInfo) -> str:
    if info.backend == "tensorrt_rtx":
        return (
            f"Triton's TensorRT backend cannot load this plan, which is for {info.tensorrt}. Export again with "
            "LSTMTRT_BACKEND=tensorrt, on the server's kind of GPU and with the server's TensorRT release"
        )
    return f"The server needs {info.tensorrt} and a GPU of compute capability {info.compute_capability}"


def _quoted(text: str) -> str:
    """A string of protobuf's text format, in ASCII."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(escaped)}"'
