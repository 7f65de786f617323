"""lt.ctc_decoder against searches written in plain Python."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.passes.decoding.ctc import best_beams
from lstmtrt_direct.passes.decoding.frames import Frames
from lstmtrt_direct.schema import Builder
from tests.support import RUNNERS, assert_matches, make_runner

torch = pytest.importorskip("torch")
SHAPES = {"batch": (1, 4, 12), "time": (1, 8, 14)}


def given_scores(classes, finish=lambda x: x):
    builder = Builder()
    x, _ = builder.input("x", "float32", ["batch", "time", classes]), builder.input("counts", "int32", ["batch"])
    return builder.finish([("logits", finish(x))], source="test")


def drawn(batch, time, classes, seed=0):
    rng = np.random.default_rng(seed)
    counts = np.int32([time, 0, *rng.integers(1, time + 1, batch)][:batch])
    return (2 * rng.normal(size=(batch, time, classes))).astype("float32"), counts


def log_softmax(x):
    return x - np.logaddexp.reduce(x.astype(float), -1, keepdims=True)


def greedy(logits, blank):
    return [label for label, _ in itertools.groupby(logits.argmax(1)) if label != blank]


def prefix_beams(logits, blank, width):
    """(prefix, log-probability), the best first."""
    beams = {(): (1.0, 0.0)}
    for frame in np.exp(log_softmax(logits)):
        grown = defaultdict(lambda: np.zeros(2))
        for prefix, (after_blank, after_label) in beams.items():
            for label, chance in enumerate(frame):
                if label == blank:
                    grown[prefix][0] += (after_blank + after_label) * chance
                elif prefix[-1:] == (label,):
                    grown[prefix][1] += after_label * chance
                    grown[(*prefix, label)][1] += after_blank * chance
                else:
                    grown[(*prefix, label)][1] += (after_blank + after_label) * chance
        beams = dict(sorted((item for item in grown.items() if sum(item[1])), key=lambda item: -sum(item[1]))[:width])
    return [(list(prefix), np.log(sum(parts))) for prefix, parts in beams.items()]


def rows(ids, lengths):
    assert all(not row[length:].any() for row, length in zip(ids, lengths))
    return [row[:length].tolist() for row, length in zip(ids, lengths)]


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("blank", [0, -1])
def test_greedy(on, blank):
    model = lt.ctc_decoder(given_scores(3), blank, lengths="counts", return_scores=True)
    runner = make_runner(on, model, shapes=SHAPES)
    for x, counts in (drawn(5, 12, 3), drawn(2, 1, 3)):
        ids, lengths, scores = runner(x, counts)
        assert rows(ids, lengths) == [greedy(row[:n], blank % 3) for row, n in zip(x, counts)]
        assert_matches(scores, np.array([log_softmax(row[:n]).max(1).sum() for row, n in zip(x, counts)]))


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize(("classes", "blank", "width"), [(2, 1, 4), (3, 0, 8), (9, 4, 3), (4, 0, 1)])
def test_every_beam_is_that_of_a_prefix_search(on, classes, blank, width):
    model = lt.ctc_decoder(given_scores(classes), blank, width, top_paths=width, lengths="counts", return_scores=True)
    runner = make_runner(on, model, shapes=SHAPES)
    for x, counts in (drawn(12, 14, classes), drawn(1, 2, classes)):
        for row, count, ids, lengths, scores in zip(x, counts, *runner(x, counts)):
            beams = prefix_beams(row[:count], blank, width)
            beams += [([], -np.inf)] * (width - len(beams))
            assert rows(ids.T, lengths) == [prefix for prefix, _ in beams]
            assert_matches(scores, np.array([score for _, score in beams]))


@pytest.mark.parametrize(
    ("finish", "options"),
    [
        (lambda x: x.softmax(), {}),
        (lambda x: x.softmax(log=True), {}),
        (lambda x: x.softmax() * 1, {"probabilities": True}),
    ],
)
def test_any_form_of_scores_gives_the_same_beam(finish, options):
    x, counts = drawn(6, 9, 4)
    model = lt.ctc_decoder(given_scores(4, finish), beam_width=3, lengths="counts", **options)
    assert rows(*lt.reference(model)(x, counts)) == [prefix_beams(row[:n], 0, 3)[0][0] for row, n in zip(x, counts)]


@pytest.mark.parametrize("on", ["simulate", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_inner_loop_of_a_wide_tensorflow_search_builds_and_runs(on):
    builder, x = Builder(), drawn(20, 6, 5)[0]
    beams = best_beams(Frames(builder.input("x", "float32", x.shape), None), 4, 12, as_tensorflow=True)
    model = builder.finish([("ids", beams.padded(-1)), ("scores", beams.scores)], source="test")
    engine = lt.build_engine(model)
    assert_matches((engine if on == "gpu" else lt.simulate(model))(x), lt.reference(model)(x))


def test_a_class_may_have_no_chance():
    x, counts = drawn(4, 8, 4)
    x[:, ::2, :2] = -np.inf
    model = lt.ctc_decoder(given_scores(4), beam_width=5, lengths="counts")
    assert rows(*lt.reference(model)(x, counts)) == [prefix_beams(row[:n], 0, 5)[0][0] for row, n in zip(x, counts)]


class Recogniser(torch.nn.Module):
    """Time-major, as PyTorch's CTC loss wants it."""

    def __init__(self, stride=1):
        super().__init__()
        torch.manual_seed(0)
        self.stride, self.lstm = stride, torch.nn.LSTM(4, 3, bidirectional=True)

    def forward(self, x, counts):
        x = x[:, :: self.stride].transpose(0, 1)
        counts = counts if self.stride == 1 else (counts + self.stride - 1) // self.stride
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, counts, enforce_sorted=False)
        y, _ = torch.nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], total_length=len(x))
        return y + torch.arange(6) / 100


@pytest.mark.parametrize("stride", [1, 2])
def test_the_layout_and_the_lengths_come_from_the_recurrent_layers(stride, recwarn, tmp_path):
    module, inputs = Recogniser(stride).eval(), (torch.from_numpy(drawn(3, 9, 4)[0]), torch.tensor([9, 2, 5]))
    lt.ctc_decoder(lt.read(module, inputs)).save(tmp_path / "model.lstmtrt")
    assert any(each.category is lt.AssumptionWarning for each in recwarn) == (stride > 1)
    logits = module(*inputs).detach().numpy()
    expected = [greedy(logits[: -(-n // stride), row], 0) for row, n in enumerate([9, 2, 5])]
    assert rows(*lt.reference(lt.read(tmp_path / "model.lstmtrt"))(*inputs)) == expected


@pytest.mark.parametrize("width", [None, 2])
def test_a_search_is_not_streamed_in_chunks(width):
    model = lt.ctc_decoder(lt.read(torch.nn.GRU(3, 4).eval(), torch.zeros(5, 2, 3)), beam_width=width)
    with pytest.raises(lt.Error, match="chunks"):
        lt.simulate(model, torch.zeros(5, 2, 3), streaming=True)


def test_lengths_can_be_added_or_left_out():
    x, counts = drawn(3, 7, 4)
    added = lt.ctc_decoder(given_scores(4), lengths=True)
    assert rows(*lt.reference(added)(x, 0 * counts, counts)) == [greedy(row[:n], 0) for row, n in zip(x, counts)]
    with pytest.warns(lt.AssumptionWarning, match="assuming lengths=False"):
        whole = lt.ctc_decoder(given_scores(4))
    assert rows(*lt.reference(whole)(x, counts)) == [greedy(row, 0) for row in x]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blank": 4}, "blank is 4, but the model scores classes 0 to 3"),
        ({"beam_width": 0}, "beam_width is 0"),
        ({"top_paths": 2}, "top_paths is 2, but beam_width is None"),
        ({"lengths": "n"}, r"lengths: there is no 'n'.*\['logits', 'x', 'counts'\]"),
        ({"lengths": "x"}, r"give lengths of shape \(batch,\) or a mask"),
        ({"output": "counts"}, "a decoder reads floats of shape"),
        ({"model": "model.h5"}, "the model is a str; give a Model"),
    ],
)
def test_a_wrong_argument_is_explained(options, message):
    with pytest.raises(lt.Error, match=message):
        lt.ctc_decoder(**{"model": given_scores(4), "lengths": False, **options})
