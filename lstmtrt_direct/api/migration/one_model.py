"""Reads, builds and verifies one model, and says all that its user should know about the result."""

import os
import runpy
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._errors import Error, located
from ...check.report.findings import Findings
from ...readers.partial import is_partial
from ...schema import Port
from ...schema.model import described
from ..loaded_model import Built, LoadedModel, Stage
from ..task import Task
from .outcome import Outcome
from .record import Slot, ingredients_of, source_files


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


def migrate(order: Order, stage: Stage, heard: list[str]) -> Outcome:
    """In a process of its own, since the file of layer translations registers them for the whole process."""
    task, slot = order.task, order.slot
    stage("Reading", 0, 1)
    # Files are digested before they are read, so that one which changes meanwhile is built again next time.
    with located(task.source):
        of_files = None if task.is_script else ingredients_of(task)
    if task.layers:
        with located(task.layers):
            _run_translations(Path(task.layers))
    loaded = LoadedModel.read(task)
    ingredients = of_files or ingredients_of(task, loaded.model)
    if not order.force and (earlier := slot.up_to_date(ingredients)):
        return earlier
    built = loaded.build_plan(slot.plan, stage)
    outcome = _outcome(loaded, built, slot.plan, heard)
    if built.ok:
        slot.remember(ingredients, outcome, () if task.is_script else _further_files(loaded))
    return outcome


def _run_translations(script: Path) -> None:
    if not script.is_file():
        raise Error("there is no such file; layers names a Python file that calls lt.register_keras_layer")
    sys.path.insert(0, str(script.resolve().parent))  # it may import its neighbours
    try:
        runpy.run_path(str(script), run_name=f"{script.stem}_translations")
    except Error:
        raise
    except (Exception, SystemExit) as error:  # the file's own code may raise anything
        raise Error(f"running it fails: {type(error).__name__}: {error}") from error


def _further_files(loaded: LoadedModel) -> list[str]:
    """Those that only reading finds, such as a graph's vocabulary."""
    known = {
        os.path.abspath(path) for path in (*map(str, source_files(Path(loaded.task.source))), loaded.task.io or "")
    }
    return [path for path in loaded.model.source_files if path not in known and os.path.isfile(path)]


def _outcome(loaded: LoadedModel, built: Built, plan: Path, heard: list[str]) -> Outcome:
    report, partial = built.report, is_partial(loaded.model)
    if report is not None:
        print(report)

    def without_state(ports: Sequence[Port]) -> tuple[str, ...]:
        return tuple(map(described, ports[: len(ports) - loaded.model.state_count]))

    def notes(kind: str) -> tuple[str, ...]:
        return tuple(note.text for note in loaded.model.notes if note.kind == kind)

    return Outcome(
        status="differs" if not built.ok else "partial" if partial else "built",
        plan=str(plan) if built.ok else None,
        tensorrt=built.info.tensorrt,
        detail="Not verified" if report is None else _verdict(report._findings),
        partial=partial,
        inputs=without_state(loaded.model.inputs),
        outputs=without_state(loaded.model.output_ports()),
        compared_with="nothing, since verifying is off"
        if report is None
        else _compared_with(report._findings, loaded.task),
        assumptions=notes("assumed"),
        unused=notes("unused"),
        changes=notes("changed"),
        warnings=tuple(heard),
        verification=None if report is None else report.to_dict(),
    )


def _verdict(findings: Findings) -> str:
    return ". ".join([findings.verdict, *map(str, findings.causes)])


def _compared_with(findings: Findings, task: Task) -> str:
    source = next(run for run in findings.runs if run.runner == "source")
    if source.ran:
        return source.detail
    if any(comparison.against == "source" for comparison in findings.comparisons):
        return f"the outputs in {task.io}"
    return f"only the float64 reference: {source.detail.replace('(--io)', '(the setting io)')}"
