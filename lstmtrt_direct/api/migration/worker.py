"""Builds one model in a process of its own, so that a crash in a framework or in TensorRT costs only that model."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from ..._errors import Error, located
from ...check.report.findings import Findings
from ..loaded_model import Built, LoadedModel, Stage
from ..messages import explain, hearing_warnings
from ..task import Task
from .outcome import Outcome
from .record import Slot, ingredients_of


@dataclass(frozen=True)
class Order:
    task: Task
    slot: Slot
    force: bool

    def finished_before(self) -> Outcome | None:
        """What can be told without reading the model."""
        try:
            return None if self.force or self.task.is_script else self.slot.up_to_date(ingredients_of(self.task))
        except (Error, OSError):  # the worker will meet the same fault, and report it
            return None


class Worker:
    """The parent's end. The child sends the name of each stage, and last an Outcome."""

    def __init__(self, order: Order) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self.order, self.stage, self._started = order, "starting", time.monotonic()
        self.connection, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_serve, args=(order, theirs))
        self._process.start()
        theirs.close()

    def poll(self, timeout: int | None) -> Outcome | None:
        """The outcome, once there is one. The process is then gone."""
        seconds = time.monotonic() - self._started
        ended = not self._process.is_alive()
        outcome = self._received()
        if outcome is None and ended:
            outcome = Outcome(status="failed", detail=f"its process {self._ending()} while {self.stage}")
        if outcome is None and timeout and seconds > timeout:
            outcome = Outcome(status="failed", detail=f"it was still {self.stage} after {timeout} s; raise --timeout")
        if outcome is None:
            return None
        self.stop()
        return outcome.model_copy(update={"seconds": round(seconds, 1), "log": str(self.order.slot.log)})

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()

    def _received(self) -> Outcome | None:
        try:
            while self.connection.poll():
                message = self.connection.recv()
                if isinstance(message, Outcome):
                    return message
                self.stage = message
        except (EOFError, OSError):
            self._process.join(1)  # it has closed its end, so it is about to be gone
        return None

    def _ending(self) -> str:
        code = self._process.exitcode or 0
        return f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


def _serve(order: Order, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers an interrupt
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with hearing_warnings(lambda warning: print("warning:", ascii(warning))) as heard:
        try:
            _send_output_to(order.slot.log)
            outcome = _migrate(order, lambda doing, *_: parent.send(doing[0].lower() + doing[1:]), heard)
        except Exception as error:  # one model's failure, of whatever kind, is that model's outcome
            if not isinstance(error, Error):
                traceback.print_exc()
            outcome = Outcome(status="failed", detail=explain(error), warnings=tuple(heard))
    sys.stdout.flush()
    parent.send(outcome)


def _migrate(order: Order, stage: Stage, heard: list[str]) -> Outcome:
    task, slot = order.task, order.slot
    stage("Reading", 0, 1)
    # Files are digested before they are read, so that one which changes meanwhile is built again next time.
    with located(task.source):
        of_files = None if task.is_script else ingredients_of(task)
    loaded = LoadedModel.read(task)
    ingredients = of_files or ingredients_of(task, loaded.model)
    if not order.force and (earlier := slot.up_to_date(ingredients)):
        return earlier
    built = loaded.build_plan(slot.plan, stage)
    outcome = _outcome(built, slot.plan, heard)
    if built.ok:
        slot.remember(ingredients, outcome)
    return outcome


def _outcome(built: Built, plan: Path, heard: list[str]) -> Outcome:
    report = built.report
    if report is not None:
        print(report)
    return Outcome(
        status="built" if built.ok else "differs",
        plan=str(plan) if built.ok else None,
        tensorrt=built.info.tensorrt,
        detail="Not verified" if report is None else _verdict(report._findings),
        warnings=tuple(heard),
        verification=None if report is None else report.to_dict(),
    )


def _verdict(findings: Findings) -> str:
    return ". ".join([findings.verdict, *map(str, findings.causes)])


def _send_output_to(log: Path) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    # On Windows the old streams go on writing as if to a console, which fails now that they lead to a file.
    sys.stdout, sys.stderr = (
        open(stream.fileno(), "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        for stream in (sys.stdout, sys.stderr)
    )
    faulthandler.enable()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
