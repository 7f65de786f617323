"""Finding the first layer and direction that differ."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...schema import Model, ops
from ...schema.base import NDArray
from ...schema.model import Output
from ..diagnosis.mistake import Mistake, NodeRun
from ..diagnosis.replay import replay
from ..frameworks import framework_failures
from ..frameworks.runner import CannotRun, LayerResult, SourceRunner
from ..report.findings import Location, Suspect
from .errors import difference, differences, flat_errors
from .layers import Site
from .trial import Stacked, Trial

_MOST_SITES = 32  # more than this is a loop left unrolled, whose first steps will do


def _outer_sites(trial: Trial) -> list[Site]:
    return [site for site in trial.sites if len(site.path) == 1][:_MOST_SITES]


def _suspect(site: Site) -> Suspect:
    return Suspect(site.layer, site.direction)


def locate_in_runner(trial: Trial, make_runner: Callable[[Model], Any], tolerance: float) -> Location | None:
    """Build the model again with each layer's input and results as outputs, and compare those with the reference."""
    sites = _outer_sites(trial)
    if not sites:
        return None
    probes = list(dict.fromkeys(value for site in sites for value in (site.node.inputs[0], *site.node.outputs)))
    probed = Trial(_with_outputs(trial.model, probes), trial.given)
    results = differences(probed, probed.run(make_runner(probed.model)), probed.reference, tolerance)
    found = dict(zip(probes, results))
    for site in sites:
        if not found[site.node.inputs[0]].ok:
            return Location("before", (_suspect(site),))
        if not all(found[value].ok for value in site.node.outputs):
            return Location("in", (_suspect(site),), found[site.node.outputs[0]].error_by_step)
    # Extra outputs change how layers are fused, so the fault may also have gone with them.
    differs_still = not all(result.ok for result in results)
    return Location("after", (_suspect(sites[-1]),)) if differs_still else None


def _with_outputs(model: Model, values: Sequence[int]) -> Model:
    added = [Output(name=f"lstmtrt_probe_{value}", dtype="float32") for value in values]
    graph = model.graph.model_copy(update={"outputs": (*values, *model.graph.outputs)})
    return model.model_copy(update={"graph": graph, "outputs": (*added, *model.outputs)})


def locate(trial: Trial, expected: Stacked, source: SourceRunner | None, tolerance: float) -> Location | None:
    """By the results of the source's own layers if it shows them, and otherwise by the outputs."""
    try:
        with framework_failures():
            results = source.layer_results(trial.calls[0]) if source else ()
    except CannotRun:
        results = ()
    return _locate_in_source(trial, results, tolerance) or _locate_from_outputs(trial, expected, tolerance)


def _locate_in_source(trial: Trial, results: Sequence[LayerResult], tolerance: float) -> Location | None:
    """The first result of one of the source's own layers that no value of the reference reproduces."""
    for result in results:
        found = [
            difference("", ours[None], result.array[None], result.time_axis, tolerance)
            for ours in _arrangements(trial)
            if ours.shape == result.array.shape
        ]
        if found and not any(each.ok for each in found):
            closest = min(found, key=lambda each: each.error or 0)
            return Location("in", (Suspect(result.layer, result.direction),), closest.error_by_step)
    return None


def _arrangements(trial: Trial) -> Iterator[NDArray]:
    """The reference's values, and its layers' sequences in the other layouts that a framework may show them in."""
    yield from (value for value in trial.values.values() if value.dtype.kind == "f")
    for site in _outer_sites(trial):
        if isinstance(site.op, ops.Recurrent):
            y = trial.values[site.node.outputs[0]]
            yield from (y.swapaxes(0, 1), y[::-1].swapaxes(0, 1))


def _locate_from_outputs(trial: Trial, expected: Stacked, tolerance: float) -> Location | None:
    """With only outputs to go by: a layer is cleared when all the values that depend on it in one way agree."""
    sites = _outer_sites(trial)
    ours = trial.unpadded(trial.reference, expected)
    if not sites or [y.shape for y in ours] != [y.shape for y in expected]:
        return None
    # Each output value gets one bit for each site that it depends on.
    depends = np.zeros(sum(y.size for y in ours), np.int64)
    for bit, site in enumerate(sites):
        poisoned = replay(trial, [Mistake("", "", "", arounds={site.path: _poison})])
        if poisoned is None:
            return None
        depends |= (flat_errors(trial.unpadded(poisoned, expected), ours) > 0).astype(np.int64) << bit
    differing = set(np.unique(depends[flat_errors(ours, expected) > tolerance]).tolist())
    cleared = int(np.bitwise_or.reduce(depends[~np.isin(depends, list(differing))]))
    earliest = min((group & ~cleared for group in differing), default=0)
    suspects = tuple(_suspect(site) for bit, site in enumerate(sites) if earliest >> bit & 1)
    return Location("in or near", suspects) if suspects else None


def _poison(node: NodeRun) -> Sequence[NDArray]:
    return [np.full_like(result, np.nan) for result in node.run(node.inputs)]
