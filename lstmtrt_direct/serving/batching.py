"""Answers a batch of a server's requests with as few calls of a runner as their shapes allow."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from .._errors import Error
from ..runtime.signature import Signature
from ..schema.base import NDArray
from .wire import Wire


@dataclass(eq=False)
class Request:
    inputs: list[NDArray]
    sequence: Hashable = None
    starts: bool = False
    ends: bool = False
    answer: list[NDArray] | Error | None = None


class Batcher:
    """For a model without state. A request that the runner refuses fails alone."""

    def __init__(self, runner: Any, signature: Signature, *, is_batched: bool) -> None:
        self._runner, self._is_batched = runner, is_batched
        self._inputs = [Wire(port, is_batched) for port in signature.user_inputs]
        self._outputs = [Wire(port, is_batched) for port in signature.user_outputs]

    def answer(self, requests: Sequence[Request]) -> None:
        groups: dict[Hashable, list[Request]] = {}
        for request in requests:
            key = tuple(x.shape[1:] for x in request.inputs) if self._is_batched else request
            groups.setdefault(key, []).append(request)
        for group in groups.values():
            self._answer_group(group)

    def _answer_group(self, group: Sequence[Request]) -> None:
        """A call that is refused changes no state, so halving the group finds the requests at fault."""
        try:
            joined = group[0].inputs if len(group) == 1 else map(np.concatenate, zip(*(each.inputs for each in group)))
            results = self._call(group, [wire.received(x) for wire, x in zip(self._inputs, joined)])
        except Error as error:
            if len(group) == 1:
                group[0].answer = error
            else:
                self._answer_group(group[: len(group) // 2])
                self._answer_group(group[len(group) // 2 :])
            return
        outputs = list(map(Wire.sent, self._outputs, results if isinstance(results, tuple) else [results]))
        if len(group) == 1:
            group[0].answer = outputs
            return
        bounds = [0, *accumulate(len(request.inputs[0]) for request in group)]
        for request, start, stop in zip(group, bounds, bounds[1:]):
            request.answer = [y[start:stop] for y in outputs]

    def _call(self, group: Sequence[Request], inputs: Sequence[NDArray]) -> Any:
        return self._runner(*inputs)


class SequenceBatcher(Batcher):
    """Gives each open sequence a stream: one of a pool if requests are batched, or else a runner of its own.

    Triton does not say when it drops an idle or cancelled sequence. So there is room for twice as many as it keeps
    open, and beyond that the one that has waited longest gives way.
    """

    def __init__(self, runner: Any, signature: Signature, *, is_batched: bool, most_open: int) -> None:
        super().__init__(runner, signature, is_batched=is_batched)
        self._free = list(range(2 * most_open))
        self._slots: OrderedDict[Hashable, int] = OrderedDict()  # by sequence, the most recently used last
        self._pool = runner.pool(len(self._free)) if is_batched else None
        self._streams: dict[int, Any] = {}

    def answer(self, requests: Sequence[Request]) -> None:
        for turn in _turns(requests):
            for request in turn:
                if request.sequence in self._slots:
                    self._slots.move_to_end(request.sequence)
                elif not request.starts:
                    request.answer = Error(f"the state of sequence {request.sequence} was dropped; start it again")
            self._start([request.sequence for request in turn if request.starts])
            super().answer([request for request in turn if request.answer is None])
            for request in turn:
                if request.ends and request.sequence in self._slots:
                    self._free.append(self._slots.pop(request.sequence))

    def _start(self, sequences: Sequence[Hashable]) -> None:
        for sequence in sequences:
            if sequence not in self._slots:
                self._slots[sequence] = self._free.pop() if self._free else self._slots.popitem(last=False)[1]
        slots = [self._slots[sequence] for sequence in sequences]
        if self._pool is None:
            self._streams.update((slot, self._runner.stream()) for slot in slots)
        elif slots:
            self._pool.reset(slots)

    def _call(self, group: Sequence[Request], inputs: Sequence[NDArray]) -> Any:
        slots = [self._slots[request.sequence] for request in group]
        return self._streams[slots[0]](*inputs) if self._pool is None else self._pool(slots, *inputs)


def _turns(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Runs of requests in which no sequence comes twice, as one that ends and starts again may."""
    turn: dict[Hashable, Request] = {}
    for request in requests:
        if request.sequence in turn:
            yield list(turn.values())
            turn = {}
        turn[request.sequence] = request
    yield list(turn.values())
