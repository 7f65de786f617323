"""`lstmtrt bench`: does converting this model pay?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..._errors import Error
from ...build.options import split_options
from ...build.plans import build_plans
from ...build.spec import BuildSpec
from ...check.comparison.drawing import draw_inputs
from ...check.comparison.errors import TOLERANCES, scaled_errors
from ...check.comparison.trial import Trial, stacked
from ...check.frameworks import framework_failures, instantiated, source_runner
from ...check.frameworks.runner import CannotRun, leaves
from ...readers import example_tuple, flat_examples
from ...runtime.signature import Signature
from ...system import cuda
from ..building import prepare_build
from .contenders import Contender, engine_contenders, source_contenders
from .timing import Timing, measure


@dataclass(frozen=True)
class Row:
    name: str
    timing: Timing
    error: float  # against the float64 reference, as `verify` measures it


@dataclass
class BenchResult:
    setting: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {
                "name": row.name,
                "microseconds": row.timing._asdict(),
                "error": row.error if np.isfinite(row.error) else None,
            }
            for row in self.rows
        ]
        return {**self.setting, "rows": rows, "notes": self.notes}

    def __rich__(self) -> RenderableType:
        table = Table("Run by", "Median, us", "10th to 90th percentile", "Times the fastest", "Error")
        fastest = min(row.timing.median for row in self.rows)
        for row in self.rows:
            median, low, high = row.timing
            table.add_row(
                Text(row.name),
                f"{median:,.0f}",
                f"{low:,.0f} to {high:,.0f}",
                f"{median / fastest:.2f}",
                f"{row.error:.0e}",
            )
        return Group(Text(", ".join(self.setting.values())), table, *map(Text, self.notes))


def bench(source: Any, example_inputs: Any = None, **options: Any) -> BenchResult:
    """Time the engine and, where it can be run, the source in its own framework. Outputs are checked first."""
    if reason := cuda.why_no_gpu():
        raise Error(f"timing needs a GPU, and {reason}")
    source, _ = instantiated(source)
    spec = prepare_build(source, example_inputs, options)
    trial = Trial(spec.model, _inputs(spec, example_inputs))
    (inputs,), precision = trial.calls, spec.options.precision
    shapes = " ".join(str(x.shape) for x in inputs)
    result = BenchResult(
        {"gpu": str(cuda.current_gpu()), "tensorrt": str(spec.backend), "precision": precision, "inputs": shapes}
    )
    result.rows += [_timed(contender, trial) for contender in engine_contenders(build_plans(spec), inputs)]
    if not all(row.error <= TOLERANCES[precision] for row in result.rows):
        result.notes.append(f"The engine's error is beyond the tolerance for {precision}: run `lstmtrt verify`.")
    try:
        with framework_failures():
            runner = source_runner(source, example_tuple(example_inputs), split_options(options)[1])
            for contender in source_contenders(runner, inputs, precision):
                result.rows.append(_timed(contender, trial))
    except CannotRun as problem:
        result.notes.append(f"Not every way of running the source was timed: {problem}.")
    return result


def _inputs(spec: BuildSpec, example_inputs: Any) -> Sequence[Any]:
    """One call: the examples, or valid random inputs of the sizes that the engine is tuned for."""
    if examples := flat_examples(example_inputs):
        return [x[None] for x in examples]
    usual = {axis: (size, size, size) for axis, (_, size, _) in spec.ranges.items()}
    return [x[:1] for x in draw_inputs(spec.model, Signature.of(spec.model, usual))]


def _timed(contender: Contender, trial: Trial) -> Row:
    run = contender.prepare()
    got = stacked([list(leaves(run()))])
    pairs = zip(got, trial.unpadded(trial.reference, got))
    error = max(float(scaled_errors(y, want).max(initial=0)) if y.shape == want.shape else np.inf for y, want in pairs)
    return Row(contender.name, measure(run, contender.synchronize), error)
