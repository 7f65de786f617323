"""Runs a loop's code until one step is known to stand for all the steps after the first.

That holds once a step, started with a placeholder in every slot that varies, changes no other slot. Tensors vary
freely, integers by a rule in the step's index, and lists by growing; anything else must stay the same.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator
from functools import partial
from typing import Any, ClassVar

import torch
from pydantic import Field

from ....schema import Dim, Value
from ....schema.base import TensorType
from ....schema.dims import Shape
from ....schema.model import ONE_STEP
from ..context import Context, Untranslated
from ..dispatch import Dispatcher
from ..size import as_python
from ..tensor import Memory, TracedTensor
from .attempts import Unroll, current_attempt
from .cutting import Cutter, Varying
from .indices import StepIndex
from .lists import Growing, StepList
from .paths import Paths, Results
from .slots import Attribute, Held, Route, Slot, content, snapshot, traced

Slots = dict[Route, Slot]

_MOST_TRIALS = 6  # each one finds a further slot that varies, as in a delay line


class _Placeholder(Untranslated):
    """It is refused if it is left in the graph. No two are equal."""

    abstract: ClassVar[bool] = True
    serial: int = Field(default_factory=itertools.count().__next__)


def loop_indices(
    dispatch: Dispatcher, site: Hashable, count: Dim, roots: Callable[[], list[Any]], outward: Callable[[Any], Any]
) -> Generator[Any, None, None]:
    """The indices for which to run a loop's code. When they run out, its variables are as after `count` steps.

    `roots` gives the frames or containers that hold the variables, and `outward` makes the front end's tensors.
    """
    cx, attempt = dispatch.cx, current_attempt()
    assert attempt
    if (unrolled := unrolled_indices(cx, site, count)) is not None:
        yield from unrolled
        return
    with attempt.rolling(site):
        loop = _Loop(dispatch, count, roots, outward)
    attempt.depth += 1
    try:
        yield 0  # the code may leave the loop here, as it would at any length
        with attempt.rolling(site):
            yield from loop.later_steps(partial(Paths, cx, attempt, site))
    finally:
        attempt.depth -= 1
        loop.index.close()


def unrolled_indices(cx: Context, site: Hashable, count: Dim) -> range | None:
    """None for a loop that is to be rolled."""
    attempt, example = current_attempt(), cx.sizes.example(count)
    assert attempt
    with cx.here():
        if why := attempt.lessons.unrolled.get(site, ONE_STEP if example is not None and example < 2 else None):
            return range(cx.fix(count, f"the code loops over it, and the loop cannot be rolled: {why}"))
        cx.sizes.require(count, ">=", 1, "a loop takes at least one step")
    return None


def written_weights(dispatch: Dispatcher) -> dict[Memory, object]:
    """What the model's real tensors hold, as far as this call has used them."""
    memories = (tensor.memory for tensor in dispatch.constants.known_tensors())
    return {memory: memory.read() for memory in memories if memory.last.builder is dispatch.cx.builder}


class _Chosen(Memory):
    """What a branch in the last step has chosen. Which other tensors share it is not known."""

    def write(self, new: object) -> None:
        raise Unroll("a result of a branch in it is changed in place afterwards")


class _Loop:
    def __init__(
        self, dispatch: Dispatcher, count: Dim, roots: Callable[[], list[Any]], outward: Callable[[Any], Any]
    ) -> None:
        self.dispatch, self.cx, self.count, self.roots, self.outward = dispatch, dispatch.cx, count, roots, outward
        self.at_start, self.index = self._look(), StepIndex(self.cx, count)
        self.tensors: dict[Route, Value] = {}  # the variables that are assigned anew, and their placeholders
        self.written: dict[Memory, Value] = {}  # the tensors that are changed in place, and theirs
        self.bases: dict[Route, Memory | None] = {}  # which of these each variable's placeholder is a view of
        self.shapes: dict[Route, Shape] = {}  # of those of the variables that grow, after the step
        self.numbers: dict[Route, Dim] = {}  # what they hold after the step
        self.lists: list[tuple[Growing, Value]] = []  # with the first step's entry

    def _look(self) -> Slots:
        return snapshot(self.roots())

    def later_steps(self, new_paths: Callable[[], Paths]) -> Iterator[Any]:
        self._replace_growing_lists()
        self.after_first = after = self._look()
        for trial in range(_MOST_TRIALS):
            paths, placeholders, has_changed = new_paths(), dict[Hashable, Value](), False
            required = set(self.cx.sizes.conditions)
            for _ in paths.each():
                placed = self._set_placeholders(after, placeholders)
                before, weights = self._look(), written_weights(self.dispatch)
                self.cx.steps.append(paths)
                try:
                    yield as_python(self.cx, self.index.symbol)
                except GeneratorExit:  # `branches` has broken the call off, and will start another
                    self.index.drop_conditions_of_one_step(required)
                    raise
                finally:
                    self.cx.steps[:] = [each for each in self.cx.steps if each is not paths]
                self.index.check_open()
                after = self._look()
                if not weights.items() <= written_weights(self.dispatch).items():
                    raise Unroll("it changes a parameter or a buffer in place")
                if any(memory.last is not value for memory, value in placed.items()):
                    raise Unroll("it both changes a tensor in place and assigns it anew")
                has_changed |= self._note_changes(before, after)
                paths.end(self._results(after) if trial and not has_changed else {})
            if trial and not has_changed:
                with self.cx.here():
                    self._finish(after, paths.results(), _Chosen if paths.forked else Memory)
                return
            self.index.drop_conditions_of_one_step(required)
        raise Unroll("more of its variables start to change with every step")

    def _replace_growing_lists(self) -> None:
        slots = self._look()
        for route, slot in slots.items():
            start, items = self.at_start.get(route), slot.item
            if type(items) is not list:
                continue
            if start and start.item is items and start.summary[0] is list:
                length = len(start.summary[-1])
            elif not start and slot.holder and type(slot.holder.item) is defaultdict:
                length = 0
            else:
                continue
            if len(items) == length + 1:
                growing = Growing(self.cx, items[:-1], items[-1], self.index.symbol)
                if not isinstance(growing.latest, torch.Tensor | TracedTensor):
                    raise Unroll(f"it adds something other than one tensor to {slot.name}")
                if any(self.at_start[(*route, n)].item is not item for n, item in enumerate(growing.earlier)):
                    raise Unroll(f"it moves the entries of {slot.name}")
                self.lists.append((growing, self.cx.value(self._tensor(items[-1]))))
                _replace(slots, items, growing)
                # Whatever still holds the list itself must not take it for complete.
                items[-1] = self.outward(TracedTensor.of(self._placeholder(self.lists[-1][1].type)))
                if growing.earlier:  # what `[-1]` gave in the first step
                    self.at_start[(*route, Attribute("latest"))] = self.at_start[(*route, len(items) - 2)]

    def _set_placeholders(self, slots: Slots, made: dict[Hashable, Value]) -> dict[Memory, Value]:
        """All the paths through one step start from the same ones, which `made` keeps."""

        def placeholder(key: Hashable, type_: TensorType) -> Value:
            return made[key] if key in made else made.setdefault(key, self._placeholder(type_))

        placed = {}
        for memory in self.written:
            self.written[memory] = placeholder(memory, memory.last.type)
            memory.write(self.written[memory])
        for route in self.tensors:
            old = self._tensor(slots[route].item)
            shape = self.index.at(self.shapes.get(route, old.shape), self.index.symbol - 1)
            value = self.tensors[route] = placeholder(route, old.memory.last.type.shaped(*shape))
            # A view of what is changed in place can be read until that is next changed.
            self.bases[route] = self._written_base(old.memory)
            memory = Memory(value, self.bases[route])
            slots[route].write(self.outward(TracedTensor(memory, old.dtype, is_number=old.is_number)))
            placed[memory] = value
        for route, number in self.numbers.items():
            slots[route].write(as_python(self.cx, self.index.at(number, self.index.symbol - 1)))
        for growing, _ in self.lists:
            growing.ends.clear()
        return placed

    def _placeholder(self, type_: TensorType) -> Value:
        problem = "a tensor of one step is used where that step cannot be told"
        return self.cx.builder.apply(_Placeholder(result=type_, problem=problem))[0]

    def _tensor(self, item: Any) -> TracedTensor:
        return traced(item) or self.dispatch.internal(item)

    def _note_changes(self, before: Slots, after: Slots) -> bool:
        """Whether the step has changed a slot that was not yet known to vary."""
        known = len(self.tensors), len(self.written), len(self.numbers)
        for route in (*self.tensors, *self.numbers):
            if route not in after:
                raise Unroll(f"{before[route].name} changes its form from step to step")
        for route, slot in after.items():
            old = before.get(route)
            if route in self.numbers:
                if slot.summary != (int, self.cx.sizes.resolve(self.numbers[route])):
                    raise Unroll(f"the number {slot.name} does not follow from the step's index")
            elif route in self.tensors or old is None or old.summary != slot.summary:
                self._note_change(route, old, slot)
        return known != (len(self.tensors), len(self.written), len(self.numbers)) or not after.keys() <= before.keys()

    def _note_change(self, route: Route, old: Slot | None, new: Slot) -> None:
        slots = [slot for slot in (old, new) if slot]
        if all(isinstance(slot.item, torch.Tensor | TracedTensor) for slot in slots):
            first, last = (self._tensor(slot.item) for slot in (slots[0], new))
            expected = tuple(map(self.cx.sizes.resolve, self.shapes.get(route, first.shape)))
            if expected != last.shape and route not in self.tensors and len(expected) == len(last.shape):
                # A guess at how it grows, which the next trial checks.
                self.shapes[route] = tuple(a + (b - a) * self.index.symbol for a, b in zip(expected, last.shape))
                expected = last.shape
            if (expected, first.dtype) != (last.shape, last.dtype):
                raise Unroll(f"the shape or type of {new.name} changes from step to step")
            if type(last) is not TracedTensor or last.rows_of:
                raise Unroll(f"{new.name} is complex, or is a packed sequence")
            held, was_held = new.summary, slots[0].summary
            if old and route not in self.tensors and isinstance(was_held, Held) and was_held.memory is last.memory:
                self.written.setdefault(held.owner, held.owner.last)
            else:
                self.tensors.setdefault(route, last.memory.last)
        elif all(isinstance(slot.summary, tuple) and slot.summary[:1] == (int,) for slot in slots):
            self.numbers[route] = self._rule(route, new)
        elif old:
            raise Unroll(f"{new.name} changes from step to step, and is neither a tensor nor a counter")

    def _rule(self, route: Route, slot: Slot) -> Dim:
        """A guess at what a number holds after any step, which the next trial checks."""
        number, first = slot.summary[1], self.after_first.get(route)
        if first is None:
            return number  # type: ignore[no-any-return]
        start = first.summary[1]
        rule = number if self.index.is_in(number) else start + (number - start) * self.index.symbol
        if self.index.at(rule, 0) != start:
            raise Unroll(f"the number {slot.name} does not follow from the step's index")
        return rule  # type: ignore[no-any-return]

    def _results(self, after: Slots) -> Results:
        """What this path through the step leaves in each variable, in each tensor and at the end of each list."""
        results: dict[Hashable, Value | None] = {memory: content(memory) for memory in self.written}
        for route in self.tensors:
            slots = [self.after_first[route], after[route]] if route in self.after_first else []
            held = [each.summary for each in slots if isinstance(each.summary, Held)]
            if {self._written_base(each.memory) for each in held} - {self.bases[route]}:
                raise Unroll(f"{after[route].name} is a view of another tensor in each step")
            results[route] = self._value(after[route])
        for growing, _ in self.lists:
            tensor = self._tensor(growing.latest)
            if len(growing.ends) != 1 or (growing.was_read and growing.ends == [0]):
                raise Unroll("it does not add one entry to a list in each step")
            if self._written_base(tensor.memory):
                raise Unroll("it changes an entry of a list in place")
            results[id(growing), growing.ends[0]] = self.cx.value(tensor)
        return results

    def _finish(self, after: Slots, new: Results, kind: type[Memory]) -> None:
        self.index.settle_conditions()
        assigned = {route: self._assigned(route, new[route]) for route in self.tensors}
        written = {memory: self._written(memory, new[memory]) for memory in self.written}
        outputs = [_collected(growing, first, new) for growing, first in self.lists]
        states = [each for each in (*assigned.values(), *written.values()) if each]
        cutter = Cutter(self.cx, self.index, states, outputs)
        finals = cutter.results()

        def final(varying: Varying | None, like: Memory) -> Value:
            return finals[varying] if varying else self._placeholder(like.last.type)

        for memory, varying in written.items():
            memory.write(final(varying, memory))
        for route, varying in assigned.items():
            last = self._tensor(after[route].item)
            # It keeps sharing with what it shared memory with, so that a later write is refused and not lost.
            memory = kind(final(varying, last.memory), self._written_base(last.memory) or last.memory)
            after[route].write(self.outward(TracedTensor(memory, last.dtype, is_number=last.is_number)))
        for route, number in self.numbers.items():
            after[route].write(as_python(self.cx, self.index.at(number, self.count - 1)))
        for (growing, _), output in zip(self.lists, outputs):
            last = self._tensor(growing.latest)
            run = self.outward(TracedTensor(kind(finals[output], last.memory), last.dtype))
            _replace(after, growing, StepList(self.dispatch, run, growing.earlier))

    def _assigned(self, route: Route, new: Value | None) -> Varying | None:
        """None for a variable that has no value of its own at every step, which nothing may then read."""
        after_first = self._value(self.after_first.get(route))
        if after_first is None or new is None:
            return None
        return Varying(new, after_first, self.tensors[route], self._value(self.at_start.get(route)))

    def _written(self, memory: Memory, new: Value | None) -> Varying | None:
        held = {route: slot.summary for route, slot in self.after_first.items() if isinstance(slot.summary, Held)}
        routes = [route for route, each in held.items() if each.owner is memory]
        if not routes or new is None or (after_first := held[routes[0]].owner_value) is None:
            return None
        start = self.at_start.get(routes[0])
        if start and isinstance(start.summary, Held) and start.summary.owner is memory:
            return Varying(new, after_first, self.written[memory], start.summary.owner_value)
        return Varying(new, after_first, self.written[memory], self._value(start))

    def _written_base(self, memory: Memory) -> Memory | None:
        """The tensor that is changed in place, if this one shares memory with such a one."""
        return next((base for base in memory.bases() if base in self.written), None)

    def _value(self, slot: Slot | None) -> Value | None:
        if slot is None:
            return None
        if isinstance(slot.summary, Held):
            return slot.summary.value
        if isinstance(slot.item, torch.Tensor) or type(slot.item) in (int, float):
            return self.cx.value(self.dispatch.internal(slot.item))
        return None


def _collected(growing: Growing, first: Value, new: Results) -> Varying:
    if (entry := new.get((id(growing), growing.ends[0]))) is None:
        raise Unroll("it adds to both ends of a list")
    return Varying(entry, first, backwards=growing.ends == [0])


def _replace(slots: Slots, old: Any, new: Any) -> None:
    for slot in slots.values():
        if slot.item is old:
            slot.write(new)
