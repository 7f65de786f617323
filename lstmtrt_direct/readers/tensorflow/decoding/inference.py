"""What the greedy and the beam decoder of an inference graph share."""

from collections.abc import Callable

import numpy as np

from ...._errors import Unsupported
from ....schema import Dim, Value, ops
from ....schema.matching import ancestry, behind, chained, is_op, op_of, operands, uniform
from ....schema.rewriter import substitute
from ..control_flow import LoopVariable
from ..loops.body import Body
from ..pending import Padded
from ..probe import probe
from .layout import Decoder, lookup_before


def altered(part: str) -> Unsupported:
    return Unsupported(f"this decoder differs from those of tf.contrib.seq2seq in {part}, so it is not translated")


def endings(body: Body, decoder: Decoder) -> tuple[Value, int, list[Value], list[Value]]:
    """From how rows finish: the chosen tokens, the end token, the limits on the steps, and what else ends a row."""
    limits, others = body.bounds()
    ends, rest = [], []
    for part in chained(body.updated(decoder.finished), "or"):
        ending = next(((ids, uniform(end)) for ids, end in operands(part, "equal") if end.array is not None), None)
        # In early releases the limit is a part of `finished`.
        count, limit = next(operands(part.inputs[0], "less"), (part, part)) if is_op(part, "not") else (part, part)
        if ending and ending[1] is not None:
            ends.append((ending[0], int(ending[1])))
        elif body.is_count_so_far(count) and not limit.rank and not body.varying([limit]):
            limits.append(limit)
        else:
            rest.append(part)
    if len(ends) != 1 or len(others) != 1 or not _is_not_all(others[0], body.current(decoder.finished)):
        raise altered("when it stops")
    body.reading.facts.confirm("end_token", ends[0][1], "the decoder")
    return *ends[0], limits, rest


def _is_not_all(value: Value, finished: Value) -> bool:
    reduced = behind(value.inputs[0], ops.Cast, ops.Reshape) if is_op(value, "not") else value
    return is_op(reduced, "min") and behind(reduced.inputs[0], ops.Cast) is finished


def without_limit(finished: Value) -> list[Value]:
    """What finishes single rows, as against the scalar `or steps >= limit` that finishes them all."""
    return [part for part in chained(finished, "or") if part.rank]


def feedback(body: Body, logits: Value, tokens: Value) -> tuple[Value, Callable[[Value], Value], Value]:
    """The variable that the chosen tokens are embedded into, the embedding, and the tokens that it starts with."""
    for old in [each for each in ancestry([logits]) if each in body.variables]:
        variable = body.variables[old]
        new = body.updated(variable)
        # Once every row has finished, the start tokens stand in, to no effect.
        if isinstance(op_of(new), ops.Select) and not new.inputs[0].rank and new.inputs[1] is body.initial(variable):
            new = new.inputs[2]
        sources = ancestry([new], lambda each: () if each is tokens else each.inputs)
        if tokens in sources and not any(each in body.variables for each in sources):

            def embed(rows: Value, embedded: Value = new) -> Value:
                return substitute([embedded], {tokens: rows.reshape(*tokens.shape)}.get)[0]

            return old, embed, _start_tokens(body, variable, embed)
    raise altered("how it feeds its tokens back")


def _start_tokens(body: Body, variable: LoopVariable, embed: Callable[[Value], Value]) -> Value:
    start = body.outer.value(lookup_before(body.graph, variable.initial)[1])
    firsts = embed(start), body.initial(variable)
    if not _are_alike(*firsts) and not _are_equal(*firsts):
        raise altered("its first input")
    if (token := uniform(start)) is not None:
        body.reading.facts.confirm("start_token", int(token), "the decoder")
    elif body.reading.facts.start_token is not None:
        raise Unsupported("the decoder takes its start tokens from an input; leave out the fact start_token")
    return start


def _are_equal(a: Value, b: Value) -> bool:
    """Whether two values that depend on no input's entries have the same ones."""
    first, second = probe(a, {}), probe(b, {})
    return first is not None and second is not None and np.array_equal(first, second)


def _are_alike(a: Value, b: Value) -> bool:
    """Whether two values are computed in the same way from the same values."""
    pairs, seen = [(a, b)], set()
    while pairs:
        a, b = pair = pairs.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if a.array is not None and b.array is not None:
            if a.array is not b.array and not np.array_equal(a.array, b.array):
                return False
        elif a.node is None or a.type != b.type or a.array is not None or b.array is not None or op_of(a) != op_of(b):
            return False
        pairs += zip(a.inputs, b.inputs)
    return True


def time_major(output: Value, steps: Dim) -> Value:
    """A Decode output as the loop's TensorArray holds it."""
    swapped = output.swap(0, 1)
    return output.builder.apply(Padded(types=(swapped.type.shaped(steps, *swapped.shape[1:]),)), swapped)[0]


def counts_steps(body: Body, decoder: Decoder, variable: LoopVariable) -> bool:
    """Whether the variable is the number of steps that each row has taken when it finishes."""
    finished, now_finished = body.current(decoder.finished), body.updated(decoder.finished)
    old, new = body.current(variable), body.updated(variable)
    if old.kind != "int" or not isinstance(op_of(new), ops.Select) or uniform(body.initial(variable)) != 0:
        return False
    condition, yes, no = new.inputs
    if condition is finished:
        return yes is old and body.is_count_so_far(behind(no, ops.Broadcast))
    # In early releases: `not finished and now_finished`
    parts = chained(condition, "and")
    just_finished = (
        len(parts) == 2 and is_op(parts[0], "not") and (parts[0].inputs[0], parts[1]) == (finished, now_finished)
    )
    return just_finished and no is old and body.is_count_so_far(behind(yes, ops.Broadcast))
