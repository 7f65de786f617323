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
from ..report.findings import Cause, Comparison, Difference, RunnerName
from .errors import TOLERANCES, differences
from .locating import locate, locate_in_runner
from .noise import is_undecided, judged
from .sampling import Sample
from .trial import Stacked, Trial

_TITLES = {
    "simulation": "Simulated network (on the CPU) and reference",
    "plain_simulation": "Simulated plain plan (on the CPU) and reference",
    "gpu": "GPU engine and reference",
    "plain_gpu": "Plain plan on the GPU and reference",
}
_FADED = 1000
_MOST_DIAGNOSED = 1 << 25  # values, of which the search holds a dozen copies


@dataclass
class Stages:
    precision: Precision
    comparisons: list[Comparison] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def compare_with_source(self, sample: Sample) -> None:
        if not self._differs("reference"):
            self._add(self._explained(sample.trial, sample.expected, sample.differences, sample.runner))

    def compare_with_given(self, trial: Trial, expected: Stacked) -> None:
        self._add(self._explained(trial, expected, judged(trial, trial.reference, expected, TOLERANCES["fp32"]), None))

    def _explained(
        self, trial: Trial, expected: Stacked, outputs: tuple[Difference, ...], source: SourceRunner | None
    ) -> Comparison:
        """Always to fp32's tolerance, so that a low precision cannot hide a wrong convention."""
        title = f"Reference and {'source' if source else 'given outputs'}"
        comparison = Comparison("reference", "source", title, TOLERANCES["fp32"], outputs, inputs=str(trial))
        if comparison.ok:
            return comparison
        if sum(y.size for y in expected) > _MOST_DIAGNOSED:
            self._note("The outputs are too large to search for a cause. Verify with fewer rows or steps to have that.")
            return comparison
        causes, effort = diagnose(trial, expected)
        only_rounding = len(causes) == 1 and causes[0].kind in rounding.KINDS
        if only_rounding:
            tolerance = TOLERANCES[self.precision]
            outputs = differences(trial, trial.reference, expected, tolerance)
            if all(each.ok for each in outputs):
                self._note(f"The expected outputs are rounded, so they are held to {self.precision}'s tolerance.")
                return replace(comparison, tolerance=tolerance, outputs=outputs)
        self.causes += causes
        self.notes += [] if causes else _without_a_cause(effort, comparison)
        if only_rounding:
            return comparison
        return replace(comparison, first_difference=locate(trial, expected, source, comparison.tolerance))

    def compare_with_reference(
        self, name: RunnerName, trial: Trial, runner: Any, make_runner: Callable[[Model], Any]
    ) -> None:
        if self._differs(name):
            return
        reference, tolerance = trial.reference, TOLERANCES[self.precision]  # first, as it needs the most memory
        runner.reset()
        got = trial.run(runner)
        outputs = judged(trial, got, reference, tolerance)
        comparison = Comparison(name, "reference", _TITLES[name], tolerance, outputs, inputs=str(trial))
        if not comparison.ok:
            if self.precision == "fp16" and (cause := fp16_overflow(trial, got)) and cause not in self.causes:
                self.causes.append(cause)
            with suppress(Error):  # the difference stands, even if the network with extra outputs cannot be built
                comparison = replace(comparison, first_difference=locate_in_runner(trial, make_runner, tolerance))
        self._add(comparison)

    def _add(self, new: Comparison) -> None:
        """One trial stands for each runner: the first that differs, or else the first that decides anything."""
        if is_undecided(new.outputs):
            self._note(
                f"On {new.inputs}, rounding alone changes the outputs beyond recognition, as in a chaotic layer. "
                "No two implementations will agree on such inputs."
            )
        old = self._of(new.runner)
        if old is None:
            self.comparisons.insert(0 if new.against == "source" else len(self.comparisons), new)
        elif not new.ok or is_undecided(old.outputs):
            self.comparisons[self.comparisons.index(old)] = new

    def _of(self, runner: RunnerName) -> Comparison | None:
        return next((each for each in self.comparisons if each.runner == runner), None)

    def _differs(self, runner: RunnerName) -> bool:
        return (found := self._of(runner)) is not None and not found.ok

    def _note(self, text: str) -> None:
        self.notes += [] if text in self.notes else [text]

    def is_decided(self, runner: RunnerName) -> bool:
        return (found := self._of(runner)) is not None and not is_undecided(found.outputs)

    @property
    def is_undecided(self) -> bool:
        return any(is_undecided(each.outputs) for each in self.comparisons)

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
