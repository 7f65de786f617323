"""Cuts one step out of a decoder's loop, and makes the Decode node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ...._errors import Error, Unsupported
from ....schema import Value, dims, ops
from ....schema.base import STORED_TYPE
from ....schema.matching import behind, op_of, uniform
from ....schema.rewriter import substitute, tidied
from ..cells.recognise import with_cells
from ..loops.body import Body
from ..pending import lowering


@dataclass(frozen=True)
class Step:
    """A step in terms of the loop's own values."""

    inputs: Value  # the loop variable that holds the embedded tokens
    embed: Callable[[Value], Value]  # from tokens (rows,) to a tensor with the entries of `inputs`
    logits: Value
    update: Callable[[Value], Value]  # from a state variable to its next value, before the search touches it
    batch_axes: int = 1  # 2 where the loop keeps states as (batch, beam, ...)


@dataclass(frozen=True)
class Search:
    start: Value
    limit: Value
    end_token: int
    max_length: int
    beam_width: int | None = None
    length_penalty: float = 0.0
    after_end: Literal["zero", "continue"] = "zero"


def decode(body: Body, step: Step, search: Search) -> tuple[Value, ...]:
    """Ids, lengths, and logits or scores."""

    def update(old: Value) -> Value | None:
        if old is step.inputs:
            return None
        if old.rank < step.batch_axes or old.kind != "float":
            raise Unsupported(
                f"the decoder's step reads {body.variables[old].merge!r}, which is not a state of its cell"
            )
        return step.update(old)

    def as_rows(value: Value, axes: int) -> Value:
        return value.reshape(dims.product(value.shape[:axes]), *value.shape[axes:])

    updates = body.states([step.logits], update)
    rows = dims.product(step.logits.shape[:-1])
    initial = [as_rows(body.initial(body.variables[old]), step.batch_axes) for old in updates]
    inner = body.builder.subgraph()
    token = inner.input("token", "int32", [rows])
    states = [inner.input("state", STORED_TYPE[each.kind], each.shape) for each in initial]
    given = {old: state.reshape(*old.shape) for old, state in zip(updates, states)}
    given[step.inputs] = step.embed(token).reshape(*step.inputs.shape)

    roots = [step.logits.reshape(rows, -1), *(new.reshape(*old.shape) for new, old in zip(updates.values(), initial))]
    roots = [tidied(root) for root in roots]
    roots = with_cells(roots, body.varying(roots))
    pending = set(body.varying(roots)) - given.keys()
    roots = substitute(roots, lambda value: lowering(value) if value in pending else given.get(value))
    op = ops.Decode(
        step=inner.graph(roots),
        end_token=search.end_token,
        max_length=search.max_length,
        beam_width=search.beam_width,
        length_penalty=search.length_penalty,
        after_end=search.after_end,
    )
    return body.builder.apply(op, search.start, search.limit, *initial, *inner.captured)


def limit_and_bound(body: Body, limits: list[Value]) -> tuple[Value, int]:
    """The limit on the steps that the graph gives at run time, and the fixed bound on that."""
    facts = body.reading.facts
    numbers = [int(number) for limit in limits if (number := uniform(limit)) is not None]
    if len(numbers) == len(limits) > 0:
        facts.confirm("max_length", min(numbers), "the decoder")
        if min(numbers) < 1:
            raise Error(f"the decoder stops after {min(numbers)} steps; it needs at least one")
        return body.builder.constant(min(numbers)), min(numbers)
    if facts.max_length is None:
        reason = "computes its limit on the steps from its inputs" if limits else "has no limit on its steps"
        raise Error(f"the decoder {reason}, and an engine needs a fixed bound; state the fact max_length")
    limit = limits[0] if limits else body.builder.constant(facts.max_length)
    for other in limits[1:]:
        limit = limit if other is limit else limit.binary("min", other)
    return limit, facts.max_length


def imputed(value: Value, finished: Value) -> tuple[Value, Value | None]:
    """What rows get until they finish and, with impute_finished, what they get afterwards."""
    if isinstance(op_of(value), ops.Select) and behind(value.inputs[0], ops.Reshape) is finished:
        return value.inputs[2], value.inputs[1]
    return value, None
