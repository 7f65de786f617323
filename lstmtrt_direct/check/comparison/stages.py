"""The comparisons of a verification: the reference with the source, then our networks with the reference."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..._errors import Error
from ...schema import Model
from ...system.backend import Precision
from ..diagnosis import rounding
from ..diagnosis.overflow import fp16_overflow
from ..diagnosis.search import Effort, diagnose
from ..frameworks.runner import SourceRunner
from ..report.findings import Cause, Comparison, RunnerName
from .errors import TOLERANCES, differences
from .locating import locate, locate_in_runner
from .trial import Stacked, Trial

_TITLES = {"simulation": "Simulated network (on the CPU) and reference", "gpu": "GPU engine and reference"}
_FADED = 1000


@dataclass
class Stages:
    precision: Precision
    comparisons: list[Comparison] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def compare_with_source(self, trial: Trial, expected: Stacked, source: SourceRunner | None) -> None:
        """Always to fp32's tolerance, so that a low precision cannot hide a wrong convention."""

        def compared(tolerance: float) -> Comparison:
            title = f"Reference and {'source' if source else 'given outputs'}"
            outputs = differences(trial, trial.reference, expected, tolerance)
            return Comparison("reference", "source", title, tolerance, outputs)

        comparison = compared(TOLERANCES["fp32"])
        if not comparison.ok:
            causes, effort = diagnose(trial, expected)
            only_rounding = len(causes) == 1 and causes[0].kind in rounding.KINDS
            if only_rounding and (allowing_for_it := compared(TOLERANCES[self.precision])).ok:
                self.notes.append(
                    f"The expected outputs are rounded, so they are held to {self.precision}'s tolerance."
                )
                comparison = allowing_for_it
            else:
                self.causes += causes
                self.notes += [] if causes else _without_a_cause(effort, comparison)
                if not only_rounding:
                    location = locate(trial, expected, source, comparison.tolerance)
                    comparison = replace(comparison, first_difference=location)
        self.comparisons.append(comparison)

    def compare_with_reference(
        self, name: RunnerName, trial: Trial, runner: Any, make_runner: Callable[[Model], Any]
    ) -> None:
        got, tolerance = trial.run(runner), TOLERANCES[self.precision]
        outputs = differences(trial, got, trial.reference, tolerance)
        comparison = Comparison(name, "reference", _TITLES[name], tolerance, outputs)
        if not comparison.ok:
            if self.precision == "fp16" and (cause := fp16_overflow(trial, got)) and cause not in self.causes:
                self.causes.append(cause)
            with suppress(Error):  # the difference stands, even if the network with extra outputs cannot be built
                comparison = replace(comparison, first_difference=locate_in_runner(trial, make_runner, tolerance))
        self.comparisons.append(comparison)

    def judge_precision(self) -> None:
        networks = [each for each in self.comparisons if each.against == "reference"]
        agree, on_gpu = all(each.ok for each in networks), any(each.runner == "gpu" for each in networks)
        if self.precision == "tf32" and not on_gpu:
            self.notes.append("A simulation does not show TF32 rounding: only a GPU can tell whether tf32 is safe.")
        elif self.precision == "fp16" and networks and agree:
            how = "on the GPU" if on_gpu else "in simulation; a GPU rounds at other points, so check there too"
            self.notes.append(f"fp16 is safe for this model on these inputs, {how}.")
        elif self.precision == "fp16" and networks:
            self.notes.append("fp16 is not safe for this model on these inputs; verify with tf32 or fp32 instead.")


def _without_a_cause(effort: Effort, comparison: Comparison) -> list[str]:
    cut_short = ", and time ran out before the rest; smaller inputs go faster" if effort.ran_out else ""
    notes = [f"No known mistake reproduces the expected outputs ({effort.tries} were tried{cut_short})."]
    for name, errors in comparison.curves[:1]:
        if errors[0] > max(comparison.tolerance, _FADED * errors[-1]) and max(errors[:2]) == max(errors):
            notes.append(f"The error of {name} is largest at the start and dies away. Compare the initial states.")
    return notes
