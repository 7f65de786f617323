"""A task's model, once it has been read, and the work that verbs do on it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._errors import Error, located
from .._files import PathLike, refuse_overwriting
from ..build.options import split_options
from ..build.plans import build_plans
from ..build.ranges import settle_ranges
from ..build.spec import BuildSpec
from ..check.comparison.drawing import draw_inputs
from ..check.comparison.given import load_io_for, read_for_chunks
from ..check.comparison.networks import why_not_run
from ..check.frameworks import instantiated, is_program
from ..check.live import checked
from ..check.report import Report
from ..runtime.engine import Engine
from ..runtime.plan import PlanInfo, plan_files
from ..runtime.signature import Signature
from ..schema import Model
from ..schema.base import NDArray
from .sequence_length import refuse_use_of_length
from .task import Task
from .verification import verification

Stage = Callable[[str, int, int], None]  # what is being done, parts done, parts in all


@dataclass(frozen=True)
class Built:
    engine: Engine
    model: Model  # as it was built, with its state
    report: Report | None  # None if verifying was turned off

    @property
    def ok(self) -> bool:
        return self.report is None or self.report.ok

    @property
    def info(self) -> PlanInfo:
        assert self.engine._plan.info is not None
        return self.engine._plan.info


@dataclass(frozen=True)
class LoadedModel:
    task: Task
    source: Any  # the path, or the module that file.py:function returned
    model: Model
    given: tuple[NDArray, ...] | None  # the io file's inputs, or ones in the example shapes
    expected: tuple[NDArray, ...] = ()  # the io file's outputs
    check_pending: bool = False

    @classmethod
    def read(cls, task: Task, *, defer_check: bool = False) -> "LoadedModel":
        """A deferred check is made by `verify`, which reports a difference where this would raise."""
        source, scripts = instantiated(task.source, task.facts)
        given, expected = task.placeholders(), tuple[NDArray, ...]()
        if task.io:
            given, expected = load_io_for(task.io, source, task.for_reader, streaming=task.streaming)
        with located(task.source if scripts else ""):
            model = read_for_chunks(source, given or None, task.for_reader, streaming=task.streaming)
            if task.check and not defer_check and is_program(source):
                one_call = tuple(x[0] for x in given) if Signature.of(model).in_chunks(given) else given
                model = checked(model, source, one_call or None, task.for_reader)
        files = (*model.source_files, *scripts, *([os.path.abspath(task.io)] if task.io else []))
        model = model.model_copy(update={"source_files": files})
        return cls(task, source, model, given or None, expected, task.check and defer_check)

    def example_inputs(self) -> tuple[NDArray, ...] | None:
        """The inputs of one call. For example shapes they are drawn, since ones would hide most mistakes."""
        signature = Signature.of(self.model)
        if self.given and self.task.examples:
            ranges = settle_ranges(self.model, self.given, self.task.shapes)
            return tuple(chunks[0] for chunks in draw_inputs(self.model, Signature.of(self.model, ranges)))
        has_state = bool(signature.state_count) or self.task.streaming
        if self.given and has_state and signature.in_chunks(self.given):
            return tuple(chunks[0] for chunks in self.given)
        return self.given

    def spec(self) -> BuildSpec:
        with located(self.task.source):
            examples, task = self.example_inputs(), self.task
            if task.streaming:
                refuse_use_of_length(self.source, examples, task.for_reader, self.model, task.time_axis)
            return BuildSpec.of(self.model, examples, split_options(task.options)[0])

    def verify(self, engine: Engine | None = None) -> Report:
        task = self.task
        with located(task.source):
            return verification(
                self.source,
                self.given,
                self.expected or None,
                engine,
                {**task.for_reader, **task.options, "check": self.check_pending},
                files=self.model.source_files,
                shapes_only=bool(task.examples),
            )

    def build(self, stage: Stage) -> Built:
        spec = self.spec()
        with located(self.task.source):
            engine = build_plans(spec, lambda done, total: stage(f"Building with {spec.backend}", done, total))
        if not self.task.verify:
            return Built(engine, spec.model, None)
        stage("Verifying", 0, 1)
        try:
            return Built(engine, spec.model, self.verify(None if why_not_run(spec) else engine))
        except Error as error:
            raise Error(
                f"{error}\nThe engine was built, but not verified, so not saved; --no-verify saves it"
            ) from error

    def check_output(self, path: PathLike, *other_sources: PathLike) -> None:
        """Refuse, before the work is done, what could not be written after it."""
        if os.path.isdir(path) or str(path).endswith(os.sep):
            raise Error(f"cannot write {path}: it is a folder; give a file name")
        refuse_overwriting(path, (*self.model.source_files, *other_sources))

    def build_plan(self, plan: PathLike, stage: Stage) -> Built:
        """Nothing is written unless the outputs agree."""
        for path in (plan, *plan_files(plan)):
            self.check_output(path)
        built = self.build(stage)
        if built.ok:
            built.engine.save(plan)
        return built
