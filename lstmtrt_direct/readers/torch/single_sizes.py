"""Code that treats one size apart, as `x.squeeze()` and `if x.size(0) != self.batch_size` do.

One read shows one side of such a test, so it either fixes the axis or rules that size out. The model is read on the
other side too. If both sides compute the same, the test was of no consequence, and the axis takes any size.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeAlias

from ..._errors import Error
from ...schema import Dim, Model, dims
from ...schema.base import with_sizes
from ...schema.dims import Symbolic
from ...schema.model import Note
from ...schema.sizes import Condition
from .axes import fixed_by_code
from .context import BRANCH_ON_SIZE, SQUEEZE
from .equivalence import are_equivalent

Resized: TypeAlias = Mapping[tuple[int, int], int]  # other sizes than the examples', by input and axis
_TESTS = (BRANCH_ON_SIZE, SQUEEZE)


def with_single_sizes(read: Callable[[Resized], Model]) -> Model:
    model, resized = read({}), dict[tuple[int, int], int]()
    places = {(position, fixed.axis): fixed for position, fixed in fixed_by_code(model)}
    sizes = {(position, axis): dims.fixed(model.inputs[position].shape[axis]) for position, axis in places}
    for size in {sizes[place] for place, fixed in places.items() if fixed.reason.endswith(_TESTS)}:
        larger = {place: size + 1 for place in places if sizes[place] == size}
        with suppress(Error):
            general = read(resized | larger)
            position, axis = next(iter(larger))
            joined = _joined(general, general.inputs[position].shape[axis], model)
            if joined and _shapes_agree(joined, model):
                model, resized = joined, resized | larger
    for name, size in sorted(filter(None, set(map(_ruled_out, model.conditions)))):
        symbol, ports = dims.symbol(name), enumerate(model.inputs)
        single = {(n, axis): size for n, port in ports for axis, each in enumerate(port.shape) if each == symbol}
        with suppress(Error):
            special = read(resized | single)
            if joined := _joined(model, symbol, special):
                text = f"At {name} {size} the model drops axes of size 1 from its outputs, which stay here."
                notes = () if _shapes_agree(model, special) else (Note(kind="changed", text=text),)
                model = model.model_copy(update={"conditions": joined.conditions, "notes": (*model.notes, *notes)})
    return model


def _ruled_out(condition: Condition) -> tuple[str, int] | None:
    """The axis and the one size for which a test of the code fails, if it is such a test."""
    gap = condition.left - condition.right
    if not condition.reason.endswith(_TESTS) or len(names := dims.names(gap)) != 1:
        return None
    (name,) = names
    start = dims.fixed(dims.substitute(gap, {name: 0}))
    slope = (gap - start) // dims.symbol(name)
    if not isinstance(slope, int):
        return None
    if condition.relation == "!=":
        return None if start % slope else (name, -start // slope)
    return (name, 1) if condition.relation == ">=" and start + slope < 0 <= start + 2 * slope else None


def _sizes_of(special: Model, general: Model) -> dict[str, Dim]:
    pairs = (pair for ours, theirs in zip(general.inputs, special.inputs) for pair in zip(ours.shape, theirs.shape))
    return {str(name): size for name, size in pairs if isinstance(name, Symbolic)}


def _joined(general: Model, axis: Dim, special: Model) -> Model | None:
    """`general` for one more size of this axis, if `special` is no more and no less than that."""
    sizes = _sizes_of(special, general)
    size, others = sizes.get(str(axis)), [each for name, each in sizes.items() if name != str(axis)]
    if not isinstance(size, int) or len(dims.names(*others)) != len(others):
        return None
    kept = tuple(each for each in general.conditions if _ruled_out(each) != (str(axis), size))
    required = {each.key for each in with_sizes(kept, sizes)}
    if any(each.holds({str(axis): size}) is False for each in kept) or any(
        each.key not in required for each in special.conditions
    ):
        return None
    if general.state_count != special.state_count or not are_equivalent(general.graph, special.graph, sizes):
        return None
    examples = general.example_sizes | {str(axis): size}
    return general.model_copy(update={"conditions": kept, "example_sizes": examples})


def _shapes_agree(general: Model, special: Model) -> bool:
    ours = with_sizes(general.output_ports(), _sizes_of(special, general))
    return [port.shape for port in ours] == [port.shape for port in special.output_ports()]
