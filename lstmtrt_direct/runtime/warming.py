"""Meets in advance whatever would stall a later call: compiling, allocating, and shapes that are new to TensorRT."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from ..system import cuda
from .program import PlanStage
from .routes import Route, evaluator
from .scratch import Call, aligned
from .session import Session


def warm_up(session: Session, bucket_axis: str | None, bucket_lengths: Sequence[int]) -> None:
    ranges, selection = session.signature.ranges, session.selection
    _, usual, largest = ({axis: sizes[point] for axis, sizes in ranges.items()} for point in range(3))
    buckets = [{**usual, bucket_axis: length} for length in bucket_lengths if bucket_axis and not selection.kernels]
    with session.idle() as call:
        for sizes in (largest, *buckets, usual):
            _run_on_zeros(session, selection.route_for(sizes), call)
        stages = enumerate(selection.main.program.stages)
        last_chunks = sum(
            _meet_row_classes(session, index, stage, usual, call)
            for index, stage in stages
            if isinstance(stage, PlanStage) and stage.row_axes
        )
        call.tensors.reserve(selection.route_for(largest).scratch_bytes + last_chunks, call.stream)


def _run_on_zeros(session: Session, route: Route, call: Call) -> None:
    """Twice, since a CUDA graph is captured at the second call."""
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in zip(route.shapes, session.dtypes.values())]
    ports = [cuda.DeviceMemory(size) for size in sizes]
    for memory in ports:
        cuda.checked(cuda.driver().cuMemsetD8Async(memory.address, 0, memory.size, call.stream))
    table = [*(memory.address for memory in ports), call.tensors.reserve(route.scratch_bytes, call.stream)]
    for step in route.steps * 2:
        step(table, call)
    cuda.checked(cuda.driver().cuStreamSynchronize(call.stream))


def _meet_row_classes(session: Session, index: int, stage: PlanStage, sizes: Mapping[str, int], call: Call) -> int:
    """Gives the bytes that a chunk of the caller's arrays can take in scratch memory."""
    loaded, size = session.selection.main, evaluator(sizes)
    buffers = {name: loaded.program.buffers[name] for name in stage.buffers()}
    shapes = {name: tuple(map(size, buffer.shape)) for name, buffer in buffers.items()}
    largest = {
        name: aligned(
            math.prod(stage.shape_with(stage.row_classes[-1], name, shape)) * np.dtype(buffers[name].dtype).itemsize
        )
        for name, shape in shapes.items()
    }
    starts = accumulate(largest.values(), initial=call.tensors.reserve(sum(largest.values()), call.stream))
    addresses = list(zip(largest, starts))
    for rows in stage.row_classes:
        named = tuple((name, stage.shape_with(rows, name, shapes[name])) for name in stage.inputs)
        loaded.executors[index].enqueue(named, addresses, call, recurs=True)
    return sum(size for name, size in largest.items() if name in session.dtypes)
