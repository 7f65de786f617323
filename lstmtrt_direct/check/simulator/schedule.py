"""Putting layers in order, each in the loop that it belongs to.

A layer does not know its loop. As in TensorRT, it lies inside the loops whose iterators or recurrences it depends on,
so whatever is invariant runs once, before the loop.
"""

from collections.abc import Iterable, Mapping

from ..._errors import Error
from .network import Network
from .steps import Loop, Step
from .tensors import NetworkTensor

_Scope = frozenset[Loop]
_OUTSIDE: _Scope = frozenset()


def schedule(network: Network) -> list[Step]:
    """The steps outside every loop. Each loop gets its own condition and body."""
    steps: list[Step] = [*network.layers, *network.loops]
    producers = {tensor: step for step in steps for tensor in step.outputs}
    ordered = _in_order(network.outputs, producers)
    loops = [step for step in ordered if isinstance(step, Loop)]
    scopes = _find_scopes(ordered, network.loops)
    for tensor in network.outputs:
        if scopes.get(tensor):
            raise Error(f"output {tensor.name!r} lies inside a loop; only a loop output layer leaves a loop")

    for loop in loops:
        _check_loop(loop, scopes)
    depth = {loop: len(scopes[loop.outputs[0]]) for loop in loops}
    conditions = {loop: _condition_of(loop, producers) for loop in loops}
    outermost: list[Step] = []
    for step in ordered:
        home = max(scopes[step.outputs[0]], key=depth.__getitem__, default=None)
        if home is None:
            outermost.append(step)
        else:
            (home.condition if step in conditions[home] else home.body).append(step)
    return outermost


def _in_order(wanted: Iterable[NetworkTensor], producers: Mapping[NetworkTensor, Step]) -> list[Step]:
    """The steps that `wanted` needs, each after those it reads. Loop variables count as given."""
    finished: dict[Step, None] = {}
    started: set[Step] = set()
    pending = [(producers[tensor], False) for tensor in wanted if tensor in producers]
    while pending:
        step, inputs_done = pending.pop()
        if inputs_done:
            finished[step] = None
        elif step not in started:
            started.add(step)
            pending.append((step, True))
            pending.extend((producers[tensor], False) for tensor in step.inputs if tensor and tensor in producers)
        elif step not in finished:
            raise Error(f"{step.name!r} depends on its own output")
    return list(finished)


def _find_scopes(ordered: list[Step], loops: list[Loop]) -> dict[NetworkTensor, _Scope]:
    """The loops that each tensor varies with. A loop's nesting shows only at its end, so repeat until it settles."""
    around = dict.fromkeys(loops, _OUTSIDE)
    while True:
        scopes = {variable: around[loop] | {loop} for loop in loops for variable in loop.variables}
        before = dict(around)
        for step in ordered:
            scope = _OUTSIDE.union(*(scopes.get(tensor, _OUTSIDE) for tensor in step.inputs if tensor))
            if isinstance(step, Loop):
                scope = around[step] = scope - {step}
            scopes.update(dict.fromkeys(step.outputs, scope))
        if around == before:
            return scopes


def _check_loop(loop: Loop, scopes: Mapping[NetworkTensor, _Scope]) -> None:
    if not loop.limits:
        raise Error(f"loop {loop.name!r} has no trip limit")
    for tensor in loop.entering:
        if loop in scopes.get(tensor, _OUTSIDE):
            raise Error(f"loop {loop.name!r} needs tensor {tensor.name!r} before it starts, but computes it inside")


def _condition_of(loop: Loop, producers: Mapping[NetworkTensor, Step]) -> set[Step]:
    """What a WHILE limit needs. It runs first, since the body may be invalid on a trip that is not taken."""
    if "WHILE" not in loop.limits:
        return set()
    steps = _in_order([loop.limits["WHILE"]], producers)
    read = {loop.limits["WHILE"], *(tensor for step in steps for tensor in step.inputs)}
    for iterator in loop.iterators:
        if iterator.current in read:
            raise Error(f"loop {loop.name!r}: a WHILE limit may not depend on the iterator {iterator.name!r}")
    return set(steps)
