"""Every pass, in the order in which a model meets them. Other packages run passes only through these stages."""

from ..schema import Graph, Model
from .bucketing import bucketed
from .roll import roll_steps
from .scans import hoist_from_scans
from .simplify import simplified
from .streaming import with_state
from .streaming.own_state import StateNames, with_own_state


def after_reading(model: Model) -> Model:
    """1. Once for each source. The result is what `read` returns and what the portable file holds."""
    return hoist_from_scans(roll_steps(model))


def before_building(model: Model, *, streaming: bool, state: StateNames = (), time_axis: int | None = None) -> Model:
    """2. Once for each build. The result has the engine's inputs and outputs."""
    model = with_own_state(model, state) if state else model
    return with_state(model, time_axis) if streaming else model


def for_bucket(model: Model, axis: str, length: int) -> Model:
    """3. Once for each bucket, if the build has any."""
    return bucketed(model, axis, length)


def before_emitting(graph: Graph) -> Graph:
    """4. Once for each network and each subgraph, when its fixed sizes are known."""
    return simplified(graph)
