"""lt.decoder, against decoding step by step in PyTorch and Keras."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.support import RUNNERS, assert_matches, make_runner

torch = pytest.importorskip("torch")
nn = torch.nn

VOCABULARY, UNITS, START, END, MAX_LENGTH = 7, 6, 1, 2, 6
SEARCH = {"start_token": START, "end_token": END, "max_length": MAX_LENGTH}
SOURCE = np.random.default_rng(0).integers(1, VOCABULARY, (12, 5))


def search_one_row(advance, state, width):
    """`advance(token, state)` gives log-probabilities and the new state. With one beam, this is greedy."""
    beams = [(0.0, [START], state)]
    for _ in range(MAX_LENGTH):
        candidates = [beam for beam in beams if beam[1][-1] == END]
        for score, tokens, state in (beam for beam in beams if beam[1][-1] != END):
            gains, new = advance(tokens[-1], state)
            candidates += [(score + float(gain), [*tokens, token], new) for token, gain in enumerate(gains)]
        beams = sorted(candidates, key=lambda beam: -beam[0])[:width]
    return [tokens[1:] for _, tokens, _ in beams]


def assert_decodes_as(result, start_row, beam_width):
    rows = [search_one_row(*start_row(row[None]), beam_width or 1) for row in SOURCE]
    ids = np.array([[beam + [0] * (MAX_LENGTH - len(beam)) for beam in row] for row in rows]).swapaxes(1, 2)
    lengths = np.array([[len(beam) for beam in row] for row in rows])
    assert len(np.unique(ids, axis=0)) > 2, "the model should tell the rows apart"
    assert_matches(result, (ids, lengths) if beam_width else (ids[..., 0], lengths[:, 0]))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru = nn.Embedding(VOCABULARY, 4), nn.GRU(4, UNITS, 2, batch_first=True)

    def forward(self, source):
        return self.gru(self.embed(source))


class AttentionStep(nn.Module):
    """As in PyTorch's translation tutorial: state with the batch on its second axis, and the attention as an extra."""

    def __init__(self):
        super().__init__()
        self.embed, self.gru = nn.Embedding(VOCABULARY, 4), nn.GRU(4 + UNITS, UNITS, 2, batch_first=True)
        self.query, self.out = nn.Linear(UNITS, UNITS), nn.Linear(UNITS, VOCABULARY)

    def forward(self, token, hidden, memory):
        weights = torch.softmax(self.query(hidden[-1]).unsqueeze(1) @ memory.transpose(1, 2), -1)
        y, hidden = self.gru(torch.cat([self.embed(token), weights @ memory], 2), hidden)
        return torch.log_softmax(self.out(y), -1), hidden, weights


class MixtureStep(nn.Module):
    """Context before state, a mask from the source, state that starts at zero, and a mixture of two softmaxes."""

    def __init__(self):
        super().__init__()
        self.embed, self.cell = nn.Embedding(VOCABULARY, UNITS), nn.LSTMCell(UNITS, UNITS)
        self.out, self.copy = nn.Linear(UNITS, VOCABULARY), nn.Linear(UNITS, VOCABULARY)

    def forward(self, token, memory, source, h, c, coverage):
        weights = torch.softmax(((memory @ h.unsqueeze(2)).squeeze(2) - coverage).masked_fill(source == 1, -1e4), 1)
        context = (weights.unsqueeze(2) * memory).sum(1)
        h, c = self.cell(self.embed(token) + context, (h, c))
        return 0.7 * self.out(h).softmax(1) + 0.3 * self.copy(context).softmax(1), h, c, coverage + weights


def seeded(module):
    torch.manual_seed(0)
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.8)
    return module.eval().requires_grad_(False)


ENCODER, ATTENTION, MIXTURE = seeded(Encoder()), seeded(AttentionStep()), seeded(MixtureStep())


@pytest.fixture(scope="module")
def models():
    source = torch.from_numpy(SOURCE[:3])
    memory, hidden = ENCODER(source)
    return {
        "encoder": lt.read(ENCODER, (source,)),
        "attention": lt.read(ATTENTION, (source[:, :1], hidden, memory)),
        "mixture": lt.read(MIXTURE, (source[:, 0], memory, source, hidden[0], hidden[1], memory[..., 0])),
    }


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("beam_width", [None, 3])
def test_pytorch_attention(models, beam_width, on):
    def start_row(source):
        memory, hidden = ENCODER(torch.from_numpy(source))

        def advance(token, hidden):
            scores, hidden, _ = ATTENTION(torch.tensor([[token]]), hidden, memory)
            return scores.ravel(), hidden

        return advance, hidden

    model = lt.decoder(models["encoder"], models["attention"], **SEARCH, beam_width=beam_width, feed=[1, 0], states=[1])
    assert_decodes_as(make_runner(on, model, (SOURCE,))(SOURCE), start_row, beam_width)


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("beam_width", [None, 3])
def test_pytorch_mixture_through_the_portable_file(models, beam_width, on, tmp_path):
    def start_row(source):
        source = torch.from_numpy(source)
        memory, _ = ENCODER(source)

        def advance(token, state):
            scores, *state = MIXTURE(torch.tensor([token]), memory, source, *state)
            return scores.log().ravel(), state

        return advance, [torch.zeros(1, size) for size in (UNITS, UNITS, source.shape[1])]

    wiring = {"feed": [0, "source", None, None, None], "states": ["h", "c", "coverage"], "probabilities": True}
    lt.decoder(models["encoder"], models["mixture"], **SEARCH, beam_width=beam_width, **wiring).save(tmp_path / "m")
    run = make_runner(on, lt.read(tmp_path / "m"), shapes={"batch": (1, 4, 12), "time": (1, 5, 8)})
    assert_decodes_as(run(SOURCE), start_row, beam_width)


def test_lengths_follow_their_beams_under_a_penalty(models):
    wiring = {"feed": [1, 0], "states": [1], "beam_width": 4, "length_penalty": 1.0}
    model = lt.decoder(models["encoder"], models["attention"], **{**SEARCH, "max_length": 12}, **wiring)
    ids, lengths = lt.reference(model)(np.random.default_rng(1).integers(1, VOCABULARY, (300, 5)))
    assert_matches(lengths, np.where((ids == END).any(1), (ids == END).argmax(1) + 1, 12))


def keras_pair(keras, one_hot):
    """The encoder and the step of Keras's lstm_seq2seq example, or the same with embeddings that mask token 0."""
    layers = keras.layers

    def embedded():
        tokens = keras.Input((None, VOCABULARY) if one_hot else (None,))
        return tokens, tokens if one_hot else layers.Embedding(VOCABULARY, 4, mask_zero=True)(tokens)

    source, x = embedded()
    encoder = keras.Model(source, list(layers.LSTM(UNITS, return_state=True)(x)[1:]))
    (token, x), old = embedded(), [keras.Input((UNITS,)) for _ in "hc"]
    y, *new = layers.LSTM(UNITS, return_sequences=True, return_state=True)(x, initial_state=old)
    step = keras.Model([token, *old], [layers.Dense(VOCABULARY, activation="softmax")(y), *new])
    rng = np.random.default_rng(2)
    for model in (encoder, step):
        model.set_weights([rng.standard_normal(weight.shape) * (weight.ndim - 0.8) for weight in model.get_weights()])
    return encoder, step


@pytest.mark.parametrize(("package", "one_hot", "beam_width"), [("keras", True, 2), ("tf_keras", False, None)])
def test_keras(package, one_hot, beam_width):
    encoder, step = keras_pair(pytest.importorskip(package), one_hot)

    def as_input(ids):
        return np.eye(VOCABULARY, dtype="float32")[ids] if one_hot else ids.astype("float32")

    def advance(token, state):
        scores, *state = step.predict_on_batch([as_input(np.array([[token]])), *state])
        return np.log(scores).ravel(), state

    model, x = lt.decoder(lt.read(encoder), lt.read(step), **SEARCH, beam_width=beam_width), as_input(SOURCE)
    for on in ("reference", "simulate"):
        result = make_runner(on, model, (x,))(x)
        assert_decodes_as(result, lambda row: (advance, encoder.predict_on_batch(as_input(row))), beam_width)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoder": ENCODER}, "the encoder is a Encoder; give a Model"),
        ({"feed": None}, "the shape of what is fed to the step's input 'hidden'"),
        ({"feed": [1]}, r"after its token the step takes \['hidden', 'memory'\]"),
        ({"feed": [1, 2]}, "feed: there is no 2; give a position from 0 to 1"),
        ({"feed": [1, None]}, "nothing that the encoder feeds to the step has its axes"),
        ({"states": None}, "the output that replaces the step's input 'memory'"),
        ({"states": ["hiden"]}, "states: there is no 'hiden'.*'hidden'"),
        ({"states": [0]}, "other than its token"),
        ({"start_token": 7}, "reads tokens 0 to 6, but start_token is 7"),
        ({"end_token": 7}, "end_token is 7, but the vocabulary has ids 0 to 6"),
        ({"max_length": 0}, "max_length is 0"),
        ({"beam_width": "wide"}, "beam_width is 'wide'"),
        ({"length_penalty": 0.6}, "only a beam search"),
    ],
)
def test_refusals(models, changes, message):
    good = {"encoder": models["encoder"], "step": models["attention"], **SEARCH, "feed": [1, 0], "states": [1]}
    with pytest.raises(lt.Error, match=message):
        lt.decoder(**{**good, **changes})


def test_a_step_that_is_no_step_is_refused(models):
    with pytest.raises(lt.Error, match="shares no dynamic batch axis"):
        lt.decoder(models["encoder"], models["encoder"], **SEARCH, states=[])
