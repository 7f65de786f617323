"""lt.transducer_decoder against a search in plain Python over the same PyTorch modules."""

from functools import cache

import pytest

import lstmtrt_direct as lt
from tests.support import RUNNERS, make_runner

torch = pytest.importorskip("torch")
nn = torch.nn
TOKENS, WIDTH = 4, 6


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, WIDTH, batch_first=True)

    def forward(self, x, counts):
        return self.gru(x[:, ::2])[0], (counts + 1) // 2


class Predictor(nn.Module):
    """With lengths among its inputs and outputs, as torchaudio's has."""

    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(TOKENS, 5), nn.LSTM(5, WIDTH, 2, batch_first=True)

    def forward(self, tokens, counts, h, c):
        y, (h, c) = self.lstm(self.embed(tokens), (h, c))
        return 4 * y, counts, h, c


class LastTwoTokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(TOKENS, 5), nn.Linear(10, WIDTH)

    def forward(self, tokens):
        return self.mix(self.embed(tokens).flatten(1))[:, None]


class Joint(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(WIDTH, TOKENS, bias=False)

    def forward(self, encoded, predicted):
        return self.out(torch.sin(3 * (encoded[:, :, None] + predicted[:, None])))


@cache
def transducer(kind=Predictor):
    """The modules, and the models that are read from them."""
    torch.manual_seed(0)
    modules = [each().eval() for each in (Encoder, kind, Joint)]
    tokens, state = torch.zeros(3, 2, dtype=torch.long), torch.zeros(2, 3, WIDTH)
    fed = (tokens[:, :1], torch.ones(3, dtype=torch.long), state, state + 1) if kind is Predictor else (tokens,)
    examples = [speech(3, 9), fed, (torch.zeros(3, 5, WIDTH), torch.zeros(3, 2, WIDTH))]
    return modules, [lt.read(module, example) for module, example in zip(modules, examples)]


def speech(batch, time):
    return torch.randn(batch, time, 3, generator=torch.Generator().manual_seed(1)), torch.tensor(
        [time, 1, 4, 0][:batch]
    )


@torch.no_grad()
def search(modules, x, counts, blank, max_symbols=10, max_length=None):
    encoder, predictor, joint = modules

    def predict(tokens):
        if isinstance(predictor, LastTwoTokens):
            return predictor(torch.tensor([tokens[-2:]]))
        return predictor(torch.tensor([tokens[1:]]), None, *torch.zeros(2, 2, 1, WIDTH))[0][:, -1:]

    for frames, count in zip(*encoder(x, counts)):
        tokens = [blank, blank]
        for frame in frames[:count]:
            for _ in range(max_symbols):
                if (token := int(joint(frame[None, None], predict(tokens)).argmax())) == blank:
                    break
                tokens.append(token)
        yield tokens[2:][:max_length]


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize(
    ("kind", "blank", "limits", "early_exit"),
    [
        (Predictor, 0, {"max_symbols": 3}, False),
        (Predictor, -1, {"max_length": 7}, True),
        (LastTwoTokens, 1, {"max_symbols": 1}, False),
    ],
)
def test_tokens_are_those_of_a_plain_search(on, kind, blank, limits, early_exit):
    modules, models = transducer(kind)
    model = lt.transducer_decoder(*models, blank, lengths=1, **limits)
    runner = make_runner(on, model, shapes={"batch": (1, 4, 4), "time": (1, 8, 13)}, early_exit=early_exit)
    for x, counts in (speech(4, 13), speech(1, 2)):
        expected = list(search(modules, x, counts, blank % TOKENS, **limits))
        ids, lengths = runner(x.numpy(), counts.numpy())
        assert ids.tolist() == [tokens + [0] * (ids.shape[1] - len(tokens)) for tokens in expected]
        assert lengths.tolist() == list(map(len, expected))
        assert len(x) == 1 or len(set(expected[0])) > 1


def test_parts_that_do_not_fit_are_explained():
    (_, predictor, _), (encoder, step, joint) = transducer()

    class Forgetful(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = predictor

        def forward(self, tokens):
            return self.inner.lstm(self.inner.embed(tokens))[0]

    forgetful = lt.read(Forgetful().eval(), torch.zeros(3, 2, dtype=torch.long))
    for parts, options, message in [
        ((forgetful, joint), {}, "has a recurrent layer, .* but does not take and give its state"),
        ((step, step), {}, "it must take the encoder's vector and the predictor's"),
        ((joint, joint), {}, "the predictor takes a state of shapes"),
        ((step, joint), {"blank": 4}, "blank is 4, but the joint scores tokens 0 to 3"),
        ((step, joint), {"start_token": 4}, "the predictor reads tokens 0 to 3, but start_token is 4"),
    ]:
        with pytest.raises(lt.Error, match=message):
            lt.transducer_decoder(encoder, *parts, lengths=1, **options)
