"""What a verification found, and the words for it that the terminal and the page share."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

RunnerName: TypeAlias = Literal["source", "reference", "simulation", "plain_simulation", "gpu", "plain_gpu"]


@dataclass(frozen=True)
class Run:
    runner: RunnerName
    ran: bool
    detail: str  # what ran, or why nothing did

    @property
    def cells(self) -> tuple[str, str, str]:
        return _RUNNER_TITLES[self.runner], "ran" if self.ran else "did not run", self.detail


_RUNNER_TITLES = {"source": "Source", "reference": "Reference", "simulation": "Simulated network", "gpu": "GPU engine"}


@dataclass(frozen=True)
class Difference:
    """Of one output. Errors are None where shapes differ, and all but `absolute_error` are scaled."""

    name: str
    ok: bool
    error: float | None = None
    absolute_error: float | None = None
    error_by_step: tuple[float, ...] = ()
    remark: str = ""
    noise: float | None = None  # the scaled error that rounding alone can cause, where that excused a value
    undecided: float = 0  # the share of the values that rounding alone changes beyond recognition

    @property
    def cells(self) -> tuple[str, ...]:
        errors = ("-" if error is None else f"{error:.1e}" for error in (self.error, self.absolute_error))
        return self.name, "ok" if self.ok else "DIFFERS", *errors, self.remark


DIFFERENCE_COLUMNS = ("Output", "Result", "Scaled error", "Absolute error", "")


@dataclass(frozen=True)
class Suspect:
    layer: str
    direction: str  # empty where the framework shows only both directions merged

    def __str__(self) -> str:
        return f"{self.layer} ({self.direction})" if self.direction else self.layer


@dataclass(frozen=True)
class Location:
    relation: Literal["in", "before", "after", "in or near"]
    layers: tuple[Suspect, ...]
    error_by_step: tuple[float, ...] = ()

    def __str__(self) -> str:
        if len(self.layers) > 1:
            return f"The outputs cannot show which of these layers differs first: {'; '.join(map(str, self.layers))}."
        return f"The first difference is {self.relation} {self.layers[0]}."


@dataclass(frozen=True)
class Comparison:
    runner: RunnerName
    against: RunnerName
    title: str
    tolerance: float
    outputs: tuple[Difference, ...]
    first_difference: Location | None = None
    inputs: str = ""  # of the one trial that is shown

    @property
    def ok(self) -> bool:
        return all(output.ok for output in self.outputs)

    @property
    def heading(self) -> str:
        verdict = f"{self.title}: {'agree' if self.ok else 'DIFFER'} (tolerance {self.tolerance:g})"
        return verdict if self.ok or not self.inputs else f"{verdict} on {self.inputs}"

    @property
    def curves(self) -> list[tuple[str, tuple[float, ...]]]:
        """The error by time step of each output that has steps, those that differ first."""
        curves = [(output.name, output.error_by_step) for output in sorted(self.outputs, key=lambda each: each.ok)]
        if self.first_difference:
            curves.insert(0, (str(self.first_difference.layers[0]), self.first_difference.error_by_step))
        return [(name, errors) for name, errors in curves if errors]


@dataclass(frozen=True)
class Cause:
    kind: str
    finding: str
    fix: str
    layers: tuple[str, ...] = ()  # empty when it is everywhere that it can be
    value: float | None = None  # of an estimated fact

    def __str__(self) -> str:
        return f"{self.finding} Only in {' and '.join(self.layers)}." if self.layers else self.finding


@dataclass(frozen=True)
class Findings:
    model: str
    precision: str
    inputs: str
    runs: tuple[Run, ...]
    comparisons: tuple[Comparison, ...]
    causes: tuple[Cause, ...]
    notes: tuple[str, ...]
    unverified: str = ""  # why the comparisons prove nothing, though none of them failed

    @property
    def ok(self) -> bool:
        return not (self.differs or self.unverified)

    @property
    def differs(self) -> bool:
        return not all(comparison.ok for comparison in self.comparisons)

    @property
    def verdict(self) -> str:
        if self.differs:
            return "Outputs differ"
        compared = {runner for each in self.comparisons for runner in (each.runner, each.against)}
        no_gpu = "" if "gpu" in compared else "nothing ran on a GPU"
        if self.unverified:
            return f"{'Not' if 'source' in compared else 'Source not compared, and not'} verified: {self.unverified}"
        if "source" not in compared:
            return f"Source not compared (the network matches the float64 reference{no_gpu and f'; {no_gpu}'})"
        return f"Outputs agree ({no_gpu})" if no_gpu else "Outputs agree"

    @property
    def subject(self) -> str:
        return f"{self.model}, in {self.precision}, on {self.inputs}"


def printable(text: str) -> str:
    """A name from a model may hold anything. Spell out control characters, so that they stay text."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
