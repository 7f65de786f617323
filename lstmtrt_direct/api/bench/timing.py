"""The one way in which everything here is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

_WARM_UP = 10


class Timing(NamedTuple):
    """Microseconds per call."""

    median: float
    p10: float
    p90: float


def measure(run: Callable[[], object], synchronize: Callable[[], object], repeats: int = 200) -> Timing:
    """Wall time of one call at a time, from its start until the GPU has finished."""
    times = []
    for _ in range(_WARM_UP + repeats):
        start = time.perf_counter()
        run()
        synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    deciles = statistics.quantiles(times[_WARM_UP:], n=10, method="inclusive")
    return Timing(median=deciles[4], p10=deciles[0], p90=deciles[8])


def in_cuda_graph(run: Callable[[], Any]) -> Callable[[], Any]:
    """The same work, captured by PyTorch. Each replay returns the same output tensors, refilled."""
    torch = import_module("torch")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    with torch.cuda.graph(graph, stream=stream):
        outputs = run()
    return _Replay(graph, outputs, run)


@dataclass(frozen=True)
class _Replay:
    graph: Any
    outputs: Any
    captured: object  # owns the weights and buffers that the graph points to

    def __call__(self) -> Any:
        self.graph.replay()
        return self.outputs
