"""Hands each while loop to the translator for its kind."""

from ...._errors import Unsupported
from ..control_flow import frame_of
from ..decoding.beam import translate_beam
from ..decoding.greedy import translate_greedy
from ..decoding.layout import Kind, decoder_of
from ..graph import TfNode
from ..ops import Result
from ..scope import Scope, malformed_as_error
from .body import Body
from .counted import translate_counted


def translate_loop(scope: Scope, exit_node: TfNode) -> dict[str, Result]:
    """The results of all the Exit ops of a loop that the outputs may need."""
    frame = frame_of(scope.graph, exit_node)
    needed = {exit_node.name, *scope.reading.needed}
    wanted = [variable for variable in frame.variables if needed.intersection(variable.exits)]
    body, decoder = Body(scope, frame), decoder_of(scope.graph, frame)
    with scope.builder.at(frame.name), malformed_as_error("a while loop"):
        if decoder is None:
            results = translate_counted(body, wanted)
        elif decoder.kind is Kind.TEACHER_FORCED:
            raise Unsupported(
                "this decoder is fed the right answers, as in training. To decode with it, leave out outputs or "
                "choose among 'ids', 'lengths' and 'logits', and state start_token, end_token and max_length"
            )
        else:
            results = (translate_beam if decoder.kind is Kind.BEAM else translate_greedy)(body, decoder, wanted)
    return {name: result for variable, result in results.items() for name in variable.exits}
