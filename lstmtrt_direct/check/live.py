"""The check that `read` makes of a live model: its translation must give what the model itself gives."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .. import readers
from .._errors import AssumptionWarning, Error, Unsupported
from ..readers.keras.reading import DECODING_FACTS
from ..schema import Model
from ..schema.model import Note
from .comparison.errors import TOLERANCES, scaled_errors
from .comparison.locating import locate
from .comparison.noise import is_undecided
from .comparison.sampling import Sample, Sampler
from .comparison.trial import Trial
from .frameworks import framework_failures, source_runner
from .frameworks.runner import CannotRun

_SAME_SIZES = (
    "So the model keeps something that depends on an earlier call's sizes, such as a cached table. "
    "The translation holds as long as all calls have the same sizes."
)


def checked(model: Model, source: Any, example_inputs: Any, facts: Mapping[str, Any]) -> Model:
    """The model that was read from `source`, with a note of whatever the comparison could not settle."""
    if any(facts.get(name) is not None for name in DECODING_FACTS):  # Keras runs a decoder only teacher-forced
        stated = {name: value for name, value in facts.items() if name not in DECODING_FACTS}
        forced = readers.read(source, None, **stated)
        notes = checked(forced, source, None, stated).notes[len(forced.notes) :]
        return model.model_copy(update={"notes": (*model.notes, *notes)})
    examples = readers.example_tuple(example_inputs)
    try:
        with framework_failures():
            runner = source_runner(source, examples, facts)
        sampler, samples = Sampler(model, runner, readers.flat_examples(example_inputs)), []
        for sample in sampler.small():
            if not sample.ok:
                raise Unsupported(_described(sample, examples, facts, aged=sample.runner is not runner))
            samples.append(sample)
        if not samples:
            raise sampler.rejection
        if all(is_undecided(each.differences) for each in samples):
            raise CannotRun("rounding alone changes its outputs beyond recognition")
    except CannotRun as reason:
        text = f"The translation was not compared with the model itself, since {reason}."
        warnings.warn(f"{text} Give lt.verify real inputs and outputs.", AssumptionWarning, stacklevel=3)
        return model.model_copy(update={"notes": (*model.notes, Note(kind="assumed", text=text))})
    return model


def _described(sample: Sample, examples: tuple[Any, ...] | None, facts: Mapping[str, Any], *, aged: bool) -> str:
    trial, call = sample.trial, _first_wrong_call(sample)
    worst = next(each for each in sample.differences if not each.ok)
    how = worst.remark if worst.absolute_error is None else f"is off by up to {worst.absolute_error:.2g}"
    how = "differs in where it is NaN or infinite" if worst.absolute_error == math.inf else how
    when = f"from call {call + 1} on" if call else f"on inputs {_first_calls(trial, trial.model, 1)}"
    when = "once its counters have grown" if aged else when
    where = _first_layer(sample, call, examples, facts)
    advice = _SAME_SIZES if trial.earlier else sample.runner.advice(on_first_call=not call)
    return (
        f"the translation differs from the model itself{f', first {where}' if where else ''}: "
        f"{when}, output {worst.name!r} {how}. {advice}\n"
        "check=False (--no-check) skips this comparison"
    )


def _first_calls(trial: Trial, model: Model, count: int) -> Trial:
    return Trial(model, [x[:count] for x in trial.given], earlier=trial.earlier)


def _first_wrong_call(sample: Sample) -> int:
    for call in range(len(sample.trial.calls)):
        for ours, theirs in zip(sample.trial.reference, sample.expected):
            if ours.shape != theirs.shape or (scaled_errors(ours[call], theirs[call]) > TOLERANCES["fp32"]).any():
                return call
    return 0


def _first_layer(sample: Sample, call: int, examples: tuple[Any, ...] | None, facts: Mapping[str, Any]) -> str:
    """The source is read and run once more, with every layer's results as its outputs."""
    with suppress(Error), framework_failures(), warnings.catch_warnings(), sample.runner.probed() as probe:
        warnings.simplefilter("ignore")  # they have been given once
        stated = {name: value for name, value in facts.items() if name not in ("inputs", "outputs", "submodule")}
        probed = readers.read(probe.source, examples, **stated)
        inside = Sample.of(_first_calls(sample.trial, probed, call + 1), probe.runner)
        for place, found in zip(probe.places, inside.differences):
            if not found.ok:
                return place
    location = locate(sample.trial, sample.expected, sample.runner, TOLERANCES["fp32"])
    return f"{location.relation} {' or '.join(map(str, location.layers))}" if location else ""
