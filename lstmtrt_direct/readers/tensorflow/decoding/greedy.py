"""BasicDecoder with GreedyEmbeddingHelper."""

from collections.abc import Sequence

from ....schema import Value, ops
from ....schema.matching import behind, op_of, uniform
from ..control_flow import LoopVariable
from ..loops.body import Body
from ..ops import Result
from ..ops.tensor_arrays import Stacked
from ..pending import unavailable
from .inference import altered, counts_steps, endings, feedback, time_major, without_limit
from .layout import Decoder
from .step import Search, Step, decode, imputed, limit_and_bound

_NOT_AVAILABLE = "of a greedy decoder, only the ids, the logits and the lengths are available"


def translate_greedy(body: Body, decoder: Decoder, wanted: Sequence[LoopVariable]) -> dict[LoopVariable, Result]:
    facts, finished = body.reading.facts, body.current(decoder.finished)
    tokens, end_token, limits, rest = endings(body, decoder)
    choice = behind(tokens, ops.Reshape)
    if op_of(choice) != ops.ArgMax(axis=1) or tokens.rank != 1:
        raise altered("how it chooses a token")
    if rest != [finished] or any(uniform(part) != 0 for part in without_limit(body.initial(decoder.finished))):
        raise altered("when a row is finished")
    facts.confirm("beam_width", None, "the greedy decoder")
    facts.confirm("length_penalty", None, "the greedy decoder")
    (logits,) = choice.inputs
    inputs, embed, start = feedback(body, logits, tokens)

    written = {variable: found.element for variable in wanted if (found := body.written(variable))}
    kept = {variable: imputed(element, finished) for variable, element in written.items()}
    frozen: list[bool] = [new is not written[variable] for variable, (new, _) in kept.items()]

    def update(old: Value) -> Value:
        new, instead = imputed(body.updated(body.variables[old]), finished)
        if instead is not None and (instead is not old or not all(frozen)):
            raise altered("what a finished row keeps")
        return new

    if len(set(frozen)) > 1 or any(instead is not None and uniform(instead) != 0 for _, instead in kept.values()):
        raise altered("what a finished row gives")
    limit, max_length = limit_and_bound(body, limits)
    search = Search(start, limit, end_token, max_length, after_end="zero" if all(frozen) else "continue")
    ids, lengths, all_logits = decode(body, Step(inputs, embed, logits, update), search)
    steps = body.reading.padded_steps(max_length)

    def result(variable: LoopVariable) -> Result:
        if variable not in kept:
            old = body.current(variable)
            is_lengths = counts_steps(body, decoder, variable)
            return lengths if is_lengths else unavailable(body.builder, old.kind, old.shape, _NOT_AVAILABLE)
        element = kept[variable][0]
        if element is tokens or element is logits:
            return Stacked(time_major(ids if element is tokens else all_logits, steps))
        return Stacked(unavailable(body.builder, element.kind, (steps, *element.shape), _NOT_AVAILABLE))

    return {variable: result(variable) for variable in wanted}
