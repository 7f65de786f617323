"""Batches of requests, as Triton's schedulers may form them."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.serving.batching import Batcher, Request, SequenceBatcher
from tests.models import stack_model, tagger
from tests.support import assert_matches

MODEL = stack_model()
X = np.random.default_rng(0).standard_normal((4, 3, 5), dtype=np.float32)
WHOLE = lt.reference(MODEL)(X)


def frame(sequence, row, step, **flags):
    return Request([X[row : row + 1, step : step + 1]], sequence, **flags)


@pytest.fixture(params=[True, False], ids=["pool", "streams"])
def batcher(request):
    runner = lt.simulate(MODEL, shapes={"batch": (1, 2, 4), "time": 1}, streaming=True)
    return SequenceBatcher(runner, runner._signature, is_batched=request.param, most_open=1)


def test_requests_of_one_shape_share_a_call_and_a_bad_one_fails_alone():
    runner, batches = lt.simulate(tagger()), []

    def counted(*inputs):
        outputs = runner(*inputs)
        batches.append(inputs[0].shape)
        return outputs

    tokens = [[[1, 2]], [[3, 4], [5, 6]], [[7, 8, 9]], [[99, 1]], [[2, 2]]]
    requests = [Request([np.array(each), np.full((len(each), 1), 2)]) for each in tokens]
    Batcher(counted, runner._signature, is_batched=True).answer(requests)
    assert batches == [(3, 2), (1, 2), (1, 3)]
    assert "'tokens' holds 99" in str(requests.pop(3).answer)
    for request in requests:
        scores, tags = runner(request.inputs[0], request.inputs[1][:, 0])
        assert_matches(request.answer, (scores, tags.T))


def test_a_sequence_ends_and_starts_again_within_one_batch(batcher):
    batcher.answer([frame(7, 0, 0, starts=True)])
    requests = [frame(7, 0, 1, ends=True), frame(7, 1, 0, starts=True)]
    batcher.answer(requests)
    assert_matches([each.answer[0] for each in requests], [WHOLE[:1, 1:2], WHOLE[1:2, :1]])


def test_abandoned_sequences_give_way_and_are_never_continued_from_anothers_state(batcher):
    for request in (frame("a", 0, 0, starts=True), frame("b", 1, 0, starts=True), frame("a", 0, 1)):
        batcher.answer([request])
    batcher.answer([new := frame("c", 2, 0, starts=True)])
    batcher.answer([kept := frame("a", 0, 2), dropped := frame("b", 1, 1)])
    assert_matches([new.answer[0], kept.answer[0]], [WHOLE[2:3, :1], WHOLE[:1, 2:]])
    assert "the state of sequence b was dropped" in str(dropped.answer)
