"""Exported repositories on a real Triton server, on loopback, with the simulator behind it."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build
from lstmtrt_direct.build.plans import build_plans
from lstmtrt_direct.schema import Builder, compose
from lstmtrt_direct.serving.triton import export_repository
from tests.models import random_cell, stack_model, tagger
from tests.support import assert_matches

pytest.importorskip("tritonclient.grpc")

from tritonclient.utils import InferenceServerException

from benchmarks.triton_server import SERVER, connect, serving, tensors

pytestmark = pytest.mark.skipif(not SERVER.exists(), reason="tests/run installs the server")

STREAMS, STEPS = 16, 6
X = np.random.default_rng(0).standard_normal((STREAMS, STEPS, 5), dtype=np.float32)


def masked():
    """Time-major, with a boolean input and the final state as PyTorch has it."""
    builder = Builder()
    x, mask = builder.input("x", "float32", ["time", "batch", 5]), builder.input("mask", "bool", ["time", "batch"])
    y, h = compose.recurrent(random_cell(np.random.default_rng(0), "gru", 5, 7), x, mask=mask)
    return builder.finish([("y", y), ("h", h.unsqueeze(0)), ("best", h.argmax(1))], source="test")


MODELS = {
    "tagger": (tagger(), {"shapes": {"batch": (1, 4, 16)}}),
    "streams": (masked(), {"shapes": {"batch": (1, 4, 16), "time": (1, 1, 3)}, "streaming": True, "buckets": False}),
    "pairs": (stack_model(), {"shapes": {"batch": 2, "time": 3}, "streaming": True}),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    for name, (model, options) in MODELS.items():
        spec = prepare_build(model, None, {**options, "strategy": "loop"})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            export_repository(build_plans(spec), repository, name, simulated=spec.model)
    with serving(repository) as address, connect(address) as connected:
        yield connected


def was_batched(client, name):
    (counts,) = client.get_inference_statistics(name).model_stats
    return counts.execution_count < counts.inference_count


def test_requests_are_batched_and_a_bad_one_fails_alone(client):
    tokens = np.random.default_rng(0).integers(0, 11, (32, 9))
    tokens[5, 0] = 11

    def ask(row):
        try:
            return client.infer("tagger", tensors(tokens=tokens[row : row + 1], lengths=np.array([[row % 9]])))
        except InferenceServerException as error:
            return error

    with ThreadPoolExecutor(32) as threads:
        answers = dict(enumerate(threads.map(ask, range(32))))
    refusal = answers.pop(5)
    assert (refusal.status(), "'tokens' holds 11" in refusal.message()) == ("StatusCode.INVALID_ARGUMENT", True)
    for row, answer in answers.items():
        scores, tags = lt.reference(tagger())(tokens[row : row + 1], [row % 9])
        assert_matches([answer.as_numpy("scores"), answer.as_numpy("tags")], [scores, tags.T])
    assert was_batched(client, "tagger")


def test_each_of_many_streams_gives_its_whole_sequence(client):
    mask = np.random.default_rng(1).random((STREAMS, STEPS)) < 0.7
    y, h, best = lt.reference(masked())(X.swapaxes(0, 1), mask.T)

    def send(row, start, stop, **flags):
        chunk = tensors(x=X[row : row + 1, start:stop], mask=mask[row : row + 1, start:stop])
        return client.infer("streams", chunk, sequence_id=f"caller {row}", **flags)

    def stream(row):
        answers = [send(row, 0, 1 + row % 2, sequence_start=True), send(row, 1 + row % 2, 3)]
        if row % 4 == 0:  # too long, or empty; the stream goes on as if it had not been sent
            with pytest.raises(InferenceServerException, match="input 'x' has shape"):
                send(row, 0, 4 * (row % 8 == 0))
        answers.append(send(row, 3, STEPS, sequence_end=True))
        assert_matches(np.concatenate([each.as_numpy("y")[0] for each in answers]), y[:, row])
        assert_matches([answers[-1].as_numpy("h"), answers[-1].as_numpy("best")], [h[None, :, row], best[None, [row]]])

    with ThreadPoolExecutor(STREAMS) as threads:
        for _ in range(2):  # the second time, in streams that others have used
            list(threads.map(stream, range(STREAMS)))
    assert was_batched(client, "streams")


def test_streams_of_a_fixed_batch_take_turns(client):
    whole = lt.reference(stack_model())(X[:4])
    for start in (0, 3):
        for row in (0, 2):
            chunk = np.s_[row : row + 2, start : start + 3]
            answer = client.infer("pairs", tensors(x=X[chunk]), sequence_id=1 + row, sequence_start=start == 0)
            assert_matches(answer.as_numpy("y"), whole[chunk])
