"""Builds one model in a process of its own, so that a crash in a framework or in TensorRT costs only that model."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from ..._errors import Error
from ..messages import explain, hearing_warnings
from .one_model import Order, migrate
from .outcome import Outcome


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
            outcome = migrate(order, lambda doing, *_: parent.send(doing[0].lower() + doing[1:]), heard)
        except Exception as error:  # one model's failure, of whatever kind, is that model's outcome
            if not isinstance(error, Error):
                traceback.print_exc()
            outcome = Outcome(status="failed", detail=explain(error), warnings=tuple(heard))
    sys.stdout.flush()
    parent.send(outcome)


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
