"""lt.crf_decoder against pytorch-crf, and against trying every sequence."""

import itertools

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder
from tests.support import RUNNERS, assert_matches, make_runner

RNG = np.random.default_rng(0)
SHAPES = {"batch": (1, 4, 6), "time": (1, 8, 8)}


def given_emissions(tags):
    builder = Builder()
    x = builder.input("x", "float32", ["batch", "time", tags])
    builder.input("mask", "bool", ["batch", "time"])
    return builder.finish([("emissions", x)], source="test")


@pytest.mark.parametrize("on", RUNNERS)
def test_tags_are_pytorch_crfs(on):
    torch, crf = pytest.importorskip("torch"), pytest.importorskip("torchcrf").CRF(5, batch_first=True)
    torch.manual_seed(0)
    for weights in crf.parameters():
        torch.nn.init.normal_(weights)

    class Tagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.out = torch.nn.GRU(3, 4, batch_first=True), torch.nn.Linear(4, 5)

        def forward(self, x):
            return 9 * self.out(self.gru(x)[0])

    tagger, example = Tagger().eval(), (torch.randn(6, 8, 3), torch.tensor([8, 1, 2, 7, 4, 8]))
    runner = make_runner(on, lt.crf_decoder(lt.read(tagger, example[:1]), crf, lengths=True), shapes=SHAPES)
    for x, counts in (example, (torch.randn(2, 1, 3), torch.tensor([1, 1]))):
        expected = crf.decode(tagger(x), torch.arange(x.shape[1]) < counts[:, None])
        ids, lengths = runner(x.numpy(), counts.numpy())
        assert ids.tolist() == [tags + [0] * (x.shape[1] - len(tags)) for tags in expected]
        assert lengths.tolist() == counts.tolist()


@pytest.mark.parametrize("on", RUNNERS)
def test_masked_steps_are_skipped_and_forbidden_tags_avoided(on):
    between, start, end = (RNG.normal(size=shape).astype("float32") for shape in [(3, 3), 3, 3])
    between[0, 1] = between[2, 2] = start[2] = -np.inf
    x, mask = RNG.normal(size=(12, 5, 3)).astype("float32"), RNG.random((12, 5)) < 0.7
    mask[0] = False
    model = lt.crf_decoder(given_emissions(3), between, start, end, lengths="mask", return_scores=True)
    ids, lengths, scores = make_runner(on, model, (x, mask))(x, mask)

    def score(tags, emissions):
        steps = sum(row[tag] for row, tag in zip(emissions, tags))
        return steps + start[tags[0]] + end[tags[-1]] + between[tags[:-1], tags[1:]].sum() if tags else 0.0

    for row, is_real in enumerate(mask):
        emissions = x[row, is_real]
        best = max(itertools.product(range(3), repeat=len(emissions)), key=lambda tags: score(tags, emissions))
        assert (tuple(ids[row, is_real]), lengths[row], ids[row, ~is_real].any()) == (best, len(best), False)
        assert_matches(scores[row], score(best, emissions))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.zeros((5, 5))], r"transitions has shape \(5, 5\), but the model scores 3 tags"),
        ([np.zeros((3, 3)), np.zeros(2)], r"start_transitions has shape \(2,\)"),
        ([np.full((3, 3), np.nan)], "holds NaN or infinity"),
        ([None], "transitions is a NoneType"),
    ],
)
def test_wrong_transitions_are_explained(arrays, message):
    with pytest.raises(lt.Error, match=message):
        lt.crf_decoder(given_emissions(3), *arrays, lengths="mask")
