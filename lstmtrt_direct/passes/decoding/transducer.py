"""The greedy search of a transducer (RNN-T), as one loop in which each row moves through its frames at its own pace."""

from collections.abc import Sequence

from pydantic import NonNegativeInt, PositiveInt

from ..._errors import Error
from ...schema import Dim, Model, Value, arrays, compose, dims
from ...schema.scanning import scan
from .frames import FrameArguments, Frames, frames_of
from .joining import Joined, checked
from .transducer_parts import Joint, Predictor


class _Arguments(FrameArguments):
    blank: int
    start_token: NonNegativeInt | None
    max_symbols: PositiveInt
    max_length: PositiveInt | None


def transducer_decoder(
    encoder: Model,
    predictor: Model,
    joint: Model,
    blank: int = 0,
    *,
    start_token: int | None = None,
    max_symbols: int = 10,
    max_length: int | None = None,
    lengths: int | str | bool | None = None,
    output: int | str = 0,
    time_major: bool | None = None,
) -> Model:
    """Make a model that runs a transducer's three networks in a greedy search, all in one engine.

    At each frame the joint's best token is emitted and fed to the predictor, until that token is the blank. Any input
    of the predictor or the joint that holds one integer for each row is taken for lengths, and is given ones.

    Args:
        encoder: A model from `read` that gives a vector for each frame.
        predictor: A model that takes one token for each row and then its state, and gives a vector and then its new
            state, in the same order. The state starts as zeros. A predictor with no state may take the last few tokens.
        joint: A model that takes the encoder's vector and then the predictor's, and scores each token.
        blank: The token that moves on to the next frame. -1 is the last one.
        start_token: The predictor's first token. By default it is the blank.
        max_symbols: The most tokens that one frame may emit.
        max_length: The most tokens that a row may emit. By default it is `max_symbols` for each frame.
        lengths: What holds each row's number of encoded frames, or a mask of them: the position or name of an output
            of the encoder, or the name of an input. True adds an input `lengths` if the encoder has none, and False
            decodes every frame. By default they are the lengths that the encoder's recurrent layers take.
        output: The position or name of the encoder's output that holds the frames.
        time_major: Whether that output is (time, batch, features). By default the recurrent layers tell.

    Returns:
        A model with the encoder's inputs that gives ids (batch, max_length) and lengths (batch,). The ids have no
        blanks, and are 0 past each length.

    Raises:
        Error: The three models do not fit together, or an argument does not fit them.

    Examples:
        >>> frames, vectors = torch.zeros(2, 20, 8), torch.zeros(2, 16)
        >>> encoder = lt.read(torch.nn.GRU(8, 16, batch_first=True), frames)
        >>> predictor = lt.read(torch.nn.Embedding(30, 16), torch.zeros(2, dtype=torch.long))
        >>> joint = lt.read(torch.nn.Bilinear(16, 16, 30), (vectors, vectors))
        >>> model = lt.transducer_decoder(encoder, predictor, joint, blank=0, max_length=50)
        >>> ids, lengths = lt.reference(model)(frames)
        >>> ids.shape
        (2, 50)
    """
    arguments = checked(_Arguments, locals(), "encoder", "predictor", "joint")
    joined = Joined(encoder)
    frames = frames_of(joined, arguments)
    batch = frames.values.shape[1]
    predict, join = Predictor(predictor, joined, batch), Joint(joint, joined, batch)
    if not -join.vocabulary <= arguments.blank < join.vocabulary:
        raise Error(f"blank is {blank}, but the joint scores tokens 0 to {join.vocabulary - 1}")
    blank = arguments.blank % join.vocabulary
    start = blank if arguments.start_token is None else arguments.start_token
    predict.check_tokens(start, highest_emitted=join.vocabulary - 1 - (blank == join.vocabulary - 1))
    with joined.builder.at("transducer decoder"):
        ids, counts = _search(frames, predict, join, blank, start, arguments)
    return joined.finish([("ids", ids), ("lengths", counts)], "transducer decoder")


def _search(
    frames: Frames, predict: Predictor, join: Joint, blank: int, start: int, arguments: _Arguments
) -> tuple[Value, Value]:
    builder, (time, batch, _) = frames.values.builder, frames.values.shape
    max_length: Dim = arguments.max_length or time * arguments.max_symbols
    encoded = frames.values.swap(0, 1)
    is_real = None if frames.is_real is None else frames.is_real.swap(0, 1)
    ends = time if is_real is None else (is_real * (compose.arange(builder, time) + 1)).reduce("max", [1])

    def is_running(frame: Value, count: Value) -> Value:
        return (frame < ends) & (count < max_length)

    def step(states: list[Value], entries: list[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
        frame, count, in_frame, ids, tokens, *state = states
        predicted, new_state = predict(tokens, state)
        token = join(arrays.gather(encoded, frame, 1, batch_axes=1), predicted).argmax(1)
        emits = is_running(frame, count) & ~token.equal(blank)
        if is_real is not None:
            emits = emits & arrays.gather(is_real, frame, 1, batch_axes=1)
        stays = emits & (in_frame + 1 < arguments.max_symbols)

        place = compose.where(emits, count, -1).unsqueeze(1)
        ids = compose.where(compose.arange(builder, max_length).equal(place), token.unsqueeze(1), ids)
        shifted = compose.concat([tokens, token.unsqueeze(1)], 1).narrow(1, 1, predict.context)
        fed = [
            compose.where(arrays.along(emits, 0, old.rank), new, old)
            for new, old in zip([shifted, *new_state], [tokens, *state])
        ]
        return [frame + ~stays, count + emits, compose.where(stays, in_frame + 1, 0), ids, *fed], []

    def has_ended(states: list[Value]) -> Value:
        return ~is_running(*states[:2]).reduce("max", [0])

    zeros = compose.full(builder, [batch], 0)
    ids, tokens = compose.full(builder, [batch, max_length], 0), compose.full(builder, [batch, predict.context], start)
    # Each step emits a token or leaves a frame, and no frame takes more than max_symbols steps.
    steps = dims.minimum(time + max_length, time * arguments.max_symbols)
    last = scan(step, [zeros, zeros, zeros, ids, tokens, *predict.zero_state()], steps=steps, stop=has_ended).states
    return last[3], last[1]
