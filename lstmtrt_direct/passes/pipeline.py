"""Every pass, in the order in which a model meets them. Other packages run passes only through these stages."""

import logging
from collections.abc import Callable
from typing import Any

from ..schema import Graph, Model
from .bucketing import bucketed
from .roll import roll_steps
from .scans import hoist_from_scans
from .simplify import simplified
from .streaming import with_state
from .streaming.own_state import StateNames, with_own_state

_log = logging.getLogger(__name__)


def after_reading(model: Model) -> Model:
    """1. Once for each source. The result is what `read` returns and what the portable file holds."""
    return _run(hoist_from_scans, _run(roll_steps, model))


def before_building(model: Model, *, streaming: bool, state: StateNames = (), time_axis: int | None = None) -> Model:
    """2. Once for each build. The result has the engine's inputs and outputs."""
    model = _run(with_own_state, model, state) if state else model
    return _run(with_state, model, time_axis) if streaming else model


def for_bucket(model: Model, axis: str, length: int) -> Model:
    """3. Once for each bucket, if the build has any."""
    return _run(bucketed, model, axis, length)


def before_emitting(graph: Graph) -> Graph:
    """4. Once for each network and each subgraph, when its fixed sizes are known."""
    return simplified(graph)


def _run(one_pass: Callable[..., Model], model: Model, *settings: Any) -> Model:
    result = one_pass(model, *settings)
    _log.debug("%s: %d nodes became %d", one_pass.__name__, len(model.graph.nodes), len(result.graph.nodes))
    return result
