"""BeamSearchDecoder. Its search is some hundred ops, which are checked by what they compute on made-up beams."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from ...._errors import Unsupported
from ....schema import Value, dims, ops
from ....schema.base import NDArray
from ....schema.matching import ancestry, behind, op_of, uniform
from ..control_flow import LoopVariable
from ..graph import TensorRef, entry_inputs
from ..loops.body import Body
from ..ops import Result
from ..ops.tensor_arrays import Stacked
from ..pending import BeamChoices, TopK, unavailable
from ..probe import concrete_shape, probe
from .inference import altered, counts_steps, endings, feedback, time_major, without_limit
from .layout import Decoder
from .step import Search, Step, decode, limit_and_bound

_TRIAL_ROWS = 16
_NOT_AVAILABLE = "of a beam search, only the predicted ids, the scores and the lengths are available"
_ROLES = {"float": "log_probs", "int": "lengths", "bool": "finished"}
_RANKING = "how it ranks the beams (a coverage penalty is one such change)"


def translate_beam(body: Body, decoder: Decoder, wanted: Sequence[LoopVariable]) -> dict[LoopVariable, Result]:
    tokens, end_token, limits, rest = endings(body, decoder)
    if not all(part.rank for part in rest):
        raise altered("when it stops")
    logits, penalty = _logits(tokens), _length_penalty(body, decoder)
    width = dims.fixed(logits.shape[1])
    body.reading.facts.confirm("beam_width", width, "the decoder")
    body.reading.facts.confirm("length_penalty", penalty, "the decoder")
    trials = _Trials(body, decoder, logits, end_token, penalty)
    if not trials.gives(tokens, "tokens"):
        raise altered(_RANKING)
    inputs, embed, start = feedback(body, logits, tokens)

    def update(old: Value) -> Value:
        gathered = behind(body.updated(body.variables[old]), ops.Reshape)
        if op_of(gathered) != ops.Gather(axis=0) or not trials.gives(gathered.inputs[1], "rows"):
            raise altered("how its states follow the beams")
        return gathered.inputs[0]

    if (token := uniform(start)) is None and width > 1 and not isinstance(op_of(start), ops.Broadcast):
        raise altered("its start tokens")
    first = start.index(1, 0) if token is None else body.builder.constant(int(token)).broadcast(start.shape[0])
    limit, max_length = limit_and_bound(body, limits)
    search = Search(first, limit, end_token, max_length, width, penalty)
    ids, lengths, scores, slot_lengths = decode(body, Step(inputs, embed, logits, update, batch_axes=2), search)
    steps = body.reading.padded_steps(max_length)
    ids = time_major(ids, steps)

    def result(variable: LoopVariable) -> Result:
        if not (written := body.written(variable)):
            old = body.current(variable)
            if trials.roles.get(old) == "lengths":
                return lengths
            if counts_steps(body, decoder, variable):
                return slot_lengths
            return unavailable(body.builder, old.kind, old.shape, _NOT_AVAILABLE)
        element = written.element
        role = next((role for role in ("tokens", "parents", "scores") if trials.gives(element, role)), "")
        if role in ("tokens", "parents"):
            choices = BeamChoices(types=(ids.type,), role=role, end_token=end_token)
            return Stacked(body.builder.apply(choices, ids, lengths)[0])
        if role == "scores":
            return Stacked(time_major(scores, steps))
        return Stacked(unavailable(body.builder, element.kind, (steps, *element.shape), _NOT_AVAILABLE))

    return {variable: result(variable) for variable in wanted}


def _is_log_softmax(value: Value) -> bool:
    return op_of(value) == ops.Softmax(axis=2, log=True)


def _logits(tokens: Value) -> Value:
    search = ancestry([tokens], lambda value: () if _is_log_softmax(value) else value.inputs)
    softmaxes = list(filter(_is_log_softmax, search))
    if len(softmaxes) != 1 or not any(isinstance(op_of(value), TopK) for value in search):
        raise altered(_RANKING)
    return softmaxes[0].inputs[0]


def _length_penalty(body: Body, decoder: Decoder) -> float:
    """From the graph's own op, since a power of 1 or 2 leaves no power among the traced values."""
    graph, ends = body.graph, ("LogSoftmax", "Enter", "NextIteration")
    search = graph.upstream([decoder.finished.next], lambda node: () if node.op in ends else entry_inputs(node))
    exponents = {uniform(body.value(graph[each].input(1))) for each in search if graph[each].op == "Pow"}
    if len(exponents) > 1 or None in exponents:
        raise altered(_RANKING)
    return next(iter(exponents), None) or 0.0


class _Trials:
    """Made-up states of the search, each with what one step of TensorFlow 1.15's search makes of it."""

    def __init__(self, body: Body, decoder: Decoder, logits: Value, end_token: int, penalty: float) -> None:
        finished = body.current(decoder.finished)
        olds = [body.result(TensorRef(variable.merge)) for variable in decoder.frame.variables]
        shaped = [old for old in olds if isinstance(old, Value) and old.shape == finished.shape]
        generator = np.random.default_rng(0)
        shape = concrete_shape(logits)
        beams = [_made_up(generator, shape, end_token) for _ in range(0, _TRIAL_ROWS, shape[0])]
        self._expected = [_search_step(each, end_token, penalty) for each in beams]
        # Each variable is taken for the part of the search's state that has its type, until it proves otherwise.
        roles = {old: _ROLES[old.kind] for old in shaped}
        updates = {old: body.updated(body.variables[old]) for old in shaped}
        updates[finished] = reduce(operator.or_, without_limit(updates[finished]))
        for _ in shaped:
            self._given = [
                {logits: each["logits"], **{old: each[role] for old, role in roles.items()}} for each in beams
            ]
            proven = {old: role for old, role in roles.items() if self.gives(updates[old], role)}
            if proven == roles:
                break
            roles = proven
        if finished not in roles or set(roles.values()) != set(_ROLES.values()):
            raise altered(_RANKING)
        self.roles = roles
        _check_start(body, roles)

    def gives(self, value: Value, role: str) -> bool:
        """Whether the value is this result of a step of the search."""
        return all(_agree(probe(value, given), expected[role]) for given, expected in zip(self._given, self._expected))


def _check_start(body: Body, roles: Mapping[Value, str]) -> None:
    """Only the first beam is alive before the first step."""
    for old, role in roles.items():
        shape = concrete_shape(old)
        is_dead = np.broadcast_to(np.arange(shape[1]) > 0, shape)
        expected = {"finished": is_dead, "log_probs": np.where(is_dead, -np.inf, 0), "lengths": np.zeros(shape, int)}
        if not all(
            _agree(probe(part, {}), expected[role]) for part in without_limit(body.initial(body.variables[old]))
        ):
            raise altered("the beams that it starts with")


def _agree(found: NDArray | None, expected: NDArray) -> bool:
    if found is None or (found.shape, found.dtype.kind) != (expected.shape, expected.dtype.kind):
        return False
    return bool(np.allclose(found, expected, rtol=1e-6, atol=0))


def _made_up(generator: np.random.Generator, shape: Sequence[int], end_token: int) -> dict[str, NDArray]:
    if not 0 <= end_token < shape[2]:
        raise Unsupported(f"the end token is {end_token}, but the vocabulary has ids 0 to {shape[2] - 1}")
    logits = generator.normal(size=shape)
    logits[..., end_token] = logits.max(2) + generator.normal(size=shape[:2])
    return {
        "logits": 3 * logits,
        "log_probs": -generator.uniform(1, 3, shape[:2]),
        "lengths": generator.integers(1, 9, shape[:2]),
        "finished": generator.random(shape[:2]) < 0.3,
    }


def _search_step(beams: Mapping[str, NDArray], end_token: int, penalty: float) -> dict[str, NDArray]:
    logits, finished, lengths = beams["logits"], beams["finished"], beams["lengths"]
    batch, width, vocabulary = logits.shape
    is_end = np.arange(vocabulary) == end_token
    step = logits - np.logaddexp.reduce(logits, axis=2, keepdims=True)
    step = np.where(finished[..., None], np.where(is_end, 0, -np.inf), step)
    totals = beams["log_probs"][..., None] + step
    scores = totals / ((5 + lengths[..., None] + (~finished[..., None] & ~is_end)) / 6) ** penalty
    best = np.argsort(-scores.reshape(batch, -1), kind="stable")[:, :width]
    parents, tokens = np.divmod(best, vocabulary)
    entry = np.arange(batch)[:, None]
    return {
        "tokens": tokens,
        "parents": parents,
        "rows": (entry * width + parents).ravel(),
        "log_probs": totals[entry, parents, tokens],
        "scores": scores[entry, parents, tokens],
        "lengths": (lengths + ~finished)[entry, parents],
        "finished": finished[entry, parents] | (tokens == end_token),
    }
