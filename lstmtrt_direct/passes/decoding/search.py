"""A decoding model, from an encoder and a one-step decoder."""

from collections.abc import Sequence

from pydantic import FiniteFloat, NonNegativeInt, PositiveInt

from ..._errors import Error, located
from ...schema import compose, ops
from ...schema.base import Frozen
from ...schema.graph import Port
from ...schema.model import Model
from ...schema.value import Value
from .joining import Joined, checked, position_of
from .step import StepModel


class _Arguments(Frozen):
    start_token: NonNegativeInt
    end_token: NonNegativeInt
    max_length: PositiveInt
    beam_width: PositiveInt | None
    length_penalty: FiniteFloat
    feed: tuple[int | str | None, ...] | None
    states: tuple[int | str, ...] | None
    probabilities: bool


def decoder(
    encoder: Model,
    step: Model,
    *,
    start_token: int,
    end_token: int,
    max_length: int,
    beam_width: int | None = None,
    length_penalty: float = 0.0,
    feed: Sequence[int | str | None] | None = None,
    states: Sequence[int | str] | None = None,
    probabilities: bool = False,
) -> Model:
    """Make a model that runs `encoder` once, then feeds `step` its own tokens, all in one engine.

    Args:
        encoder: A model from `read` whose outputs start the decoder.
        step: A model from `read` for one step of the decoder. Its first input is one token for each row, as an id or
            one-hot. Its first output scores the next token, with logits, log-probabilities or a softmax.
        start_token: The token that the first step is fed.
        end_token: The token that ends a row.
        max_length: The most steps to take.
        beam_width: The width of a beam search, which follows TensorFlow's. By default the search is greedy.
        length_penalty: A beam's score is divided by `((5 + length) / 6) ** length_penalty`.
        feed: What each of the step's other inputs starts as: the position or name of an output of the encoder, the
            name of an input of the encoder, or None for zeros. By default they take the encoder's outputs in order.
        states: The step's inputs, by position or name, that its second, third, ... outputs replace after each step.
            By default they are those that follow the token. Other inputs stay as they are, and further outputs are
            ignored.
        probabilities: Set it if the scores are probabilities that do not come straight from a softmax.

    Returns:
        A model with the encoder's inputs that gives ids (batch, max_length) and lengths (batch,). Lengths count the
        end token, and ids are 0 after it. A beam search adds a last axis of beams to both, with the best first.

    Raises:
        Error: The two models do not fit together, or an argument does not fit them.

    Examples:
        >>> class Step(torch.nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.embed, self.cell = torch.nn.Embedding(30, 8), torch.nn.GRUCell(8, 16)
        ...         self.score = torch.nn.Linear(16, 30)
        ...     def forward(self, token, h):
        ...         h = self.cell(self.embed(token), h)
        ...         return self.score(h), h
        >>> encoder = lt.read(torch.nn.Linear(4, 16), torch.zeros(2, 4))
        >>> step = lt.read(Step(), (torch.zeros(2, dtype=torch.long), torch.zeros(2, 16)))
        >>> model = lt.decoder(encoder, step, start_token=1, end_token=2, max_length=10)
        >>> ids, lengths = lt.reference(model)(torch.zeros(2, 4))
        >>> ids.shape
        (2, 10)
    """
    arguments = checked(_Arguments, locals(), "encoder", "step")
    if arguments.length_penalty and arguments.beam_width is None:
        raise Error(f"length_penalty is {arguments.length_penalty}, but only a beam search has one; set beam_width")
    joined = Joined(encoder)
    builder = joined.builder
    step_model = StepModel(step, _state_positions(step, arguments.states), arguments.probabilities)
    step_model.check_tokens(arguments.start_token)
    fed = _fed(joined, step.inputs[1:], arguments.feed)
    with builder.at("decoder"):
        batch, sizes = step_model.bind(builder, fed, arguments.beam_width or 1)
        graph, step_inputs = step_model.build(builder, fed, sizes, arguments.beam_width or 1)
        search = arguments.model_dump(include={"end_token", "max_length", "beam_width", "length_penalty"})
        start, limit = compose.full(builder, [batch], arguments.start_token), builder.constant(arguments.max_length)
        ids, lengths, *_ = builder.apply(ops.Decode(step=graph, **search), start, limit, *step_inputs)
        if arguments.beam_width:
            ids, lengths = ended_beams(ids, arguments.end_token)
    joined.include(step, sizes)
    return joined.finish([("ids", ids), ("lengths", lengths)], "decoder")


def ended_beams(ids: Value, end_token: int) -> tuple[Value, Value]:
    """A beam search's ids with 0 after the end token, and their lengths, which the search may list in another order."""
    steps = ids.shape[1]
    counts = compose.arange(ids.builder, steps).unsqueeze(1) + 1
    lengths = compose.where(ids.equal(end_token), counts, steps).reduce("min", [1], keep=True)
    return compose.where(counts > lengths, 0, ids), lengths.squeeze(1)


def _state_positions(step: Model, states: Sequence[int | str] | None) -> list[int]:
    names, count = [port.name for port in step.inputs], len(step.outputs) - 1
    if states is None and count >= len(names):
        raise Error(
            f"the step has {count} outputs after its scores, but {len(names) - 1} inputs after its token; "
            "list the inputs that are state in states=..."
        )
    with located("states"):
        positions = [
            position_of(each, names, len(names)) for each in (range(1, 1 + count) if states is None else states)
        ]
    if 0 in positions or len(set(positions)) < len(positions) or len(positions) > count:
        raise Error(f"states is {states}; give at most {count} different inputs of the step, other than its token")
    return positions


def _fed(joined: Joined, ports: Sequence[Port], feed: Sequence[int | str | None] | None) -> list[Value | None]:
    """What the step's inputs after its token start as."""
    names = [output.name for output in joined.first.outputs]
    if len(names if feed is None else feed) != len(ports):
        found = f"the encoder gives {names}" if feed is None else f"feed is {feed}"
        raise Error(
            f"{found}, but after its token the step takes {[port.name for port in ports]}; "
            "give feed=... one entry for each of those"
        )
    with located("feed"):
        return [None if each is None else joined.find(each) for each in feed or range(len(ports))]
