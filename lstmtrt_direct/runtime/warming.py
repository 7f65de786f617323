"""Meets in advance whatever would stall a later call: compiling, allocating, and shapes that are new to TensorRT."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..system import cuda
from .chunking import InChunks
from .routes import Route
from .scratch import Call
from .session import Session


def warm_up(session: Session, bucket_axis: str | None, bucket_lengths: Sequence[int]) -> None:
    ranges, selection = session.signature.ranges, session.selection
    _, usual, largest = ({axis: sizes[point] for axis, sizes in ranges.items()} for point in range(3))
    buckets = [{**usual, bucket_axis: length} for length in bucket_lengths if bucket_axis and not selection.kernels]
    with session.idle() as call:
        for sizes in (largest, *buckets):
            _run_on_zeros(session, selection.route_for(sizes), call)
        route = selection.route_for(usual)
        for step in route.steps:
            if isinstance(step, InChunks):
                _meet_chunk_sizes(session, route, step, call)
        _run_on_zeros(session, route, call)


def _meet_chunk_sizes(session: Session, route: Route, step: InChunks, call: Call) -> None:
    """It ends at the best size for the route."""
    costs = step.size.costs(step.rows)
    for _, size in sorted(zip(costs, step.size.classes), reverse=True):
        step.size.start_with(size)
        _run_on_zeros(session, replace(route, steps=[replace(step, rows=1)]), call)
    step.size.start_with(size)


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
