"""Keeps several workers busy until every model has an outcome."""

import os
import signal
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Protocol

from ..._errors import Error
from ...system.backend import load_backend
from ..task import Task
from .one_model import Order
from .outcome import Outcome
from .record import Slot
from .worker import Worker

_MOST_DEFAULT_JOBS = 4  # each may hold a framework and a TensorRT, a gigabyte or two
_POLL_SECONDS = 0.2


class Meter(Protocol):
    """Where progress is shown."""

    def update(self, doing: str, done: int, total: int) -> None: ...

    def log(self, line: str) -> None: ...


class Batch:
    def __init__(self, tasks: Mapping[str, Task], folder: Path, meter: Meter) -> None:
        self._tasks, self._folder, self._meter = tasks, folder, meter
        self._outcomes: dict[str, Outcome] = {}
        self._workers: list[Worker] = []

    def run(self, jobs: int | None, timeout: int | None, force: bool) -> list[Outcome]:
        """The outcomes in the order of the tasks, also after an interrupt."""
        jobs = jobs or self._default_jobs()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot make the folder {self._folder}: {error.strerror}") from error
        waiting = deque(Order(task, Slot(self._folder, name), force) for name, task in self._tasks.items())
        try:
            with _terminating_as_interrupt(), suppress(KeyboardInterrupt):
                while waiting or self._workers:
                    if waiting and len(self._workers) < jobs:
                        self._start(waiting.popleft())
                    else:
                        self._collect(timeout)
        finally:
            for worker in self._workers:
                worker.stop()
        unfinished = Outcome(status="interrupted", detail="Run the same command again to go on")
        return [
            self._outcomes.get(name, unfinished).model_copy(update={"name": name, "source": task.source})
            for name, task in self._tasks.items()
        ]

    def _default_jobs(self) -> int:
        """A TensorRT that times its kernels needs the GPU to itself."""
        if any(load_backend(name).has_timing_cache for name in {task.backend for task in self._tasks.values()}):
            return 1
        return min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS)

    def _start(self, order: Order) -> None:
        if earlier := order.finished_before():
            self._finish(order, earlier)
        else:
            self._workers.append(Worker(order))

    def _collect(self, timeout: int | None) -> None:
        doing = "; ".join(f"{worker.order.slot.name}: {worker.stage}" for worker in self._workers)
        self._meter.update(doing, len(self._outcomes), len(self._tasks))
        wait([worker.connection for worker in self._workers], _POLL_SECONDS)
        for worker in list(self._workers):
            if outcome := worker.poll(timeout):
                self._workers.remove(worker)
                self._finish(worker.order, outcome)

    def _finish(self, order: Order, outcome: Outcome) -> None:
        self._outcomes[order.slot.name] = outcome
        self._meter.log(f"[{len(self._outcomes)}/{len(self._tasks)}] {order.slot.name}: {outcome.status}")


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """So that a job scheduler's SIGTERM also leaves a report."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
