"""Hands each while loop to the translator for its kind."""

from collections.abc import Sequence

from ...._errors import Unsupported, reporting_bugs
from ..control_flow import LoopVariable, frame_of
from ..decoding.beam import translate_beam
from ..decoding.greedy import translate_greedy
from ..decoding.layout import Kind, decoder_of
from ..graph import TfNode
from ..ops import Result
from ..scope import Scope
from .body import Body
from .counted import translate_counted
from .general import translate_general


def translate_loop(scope: Scope, exit_node: TfNode) -> dict[str, Result]:
    """The results of all the Exit ops of a loop that the outputs may need."""
    frame = frame_of(scope.graph, exit_node)
    needed = {exit_node.name, *scope.reading.needed}
    wanted = [variable for variable in frame.variables if needed.intersection(variable.exits)]
    with scope.builder.at(frame.name), reporting_bugs("a while loop", "TensorFlow"):
        results = _translated(Body(scope, frame), wanted)
    return {name: result for variable, result in results.items() for name in variable.exits}


def _translated(body: Body, wanted: Sequence[LoopVariable]) -> dict[LoopVariable, Result]:
    decoder = decoder_of(body.graph, body.frame)
    if decoder and not decoder.is_of_tokens:
        return translate_general(body, wanted)
    if decoder and decoder.kind is Kind.TEACHER_FORCED:
        raise Unsupported(
            "this decoder is fed the right answers, as in training. To decode with it, leave out outputs or "
            "choose among 'ids', 'lengths' and 'logits', and state start_token, end_token and max_length"
        )
    if decoder and decoder.kind is Kind.BEAM:
        return translate_beam(body, decoder, wanted)
    try:
        return translate_greedy(body, decoder, wanted) if decoder else translate_counted(body, wanted)
    except Unsupported as error:
        reason = str(error).removeprefix(f"{body.frame.name}: ").removesuffix(", so it is not translated")
    results = translate_general(body, wanted)
    body.builder.note("changed", f"{body.frame.name} runs as a general loop, because {reason}")
    return results
