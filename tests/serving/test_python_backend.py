"""The Python backend as an instance on a GPU, which the tests' real server does not have."""

import json
import runpy
import sys
from types import SimpleNamespace

import numpy as np

import lstmtrt_direct as lt
from lstmtrt_direct.serving.triton import export_repository
from lstmtrt_direct.system import cuda
from tests.models import stack_model
from tests.runtime.mock_gpu import mock_gpu
from tests.support import assert_matches

TRITON = SimpleNamespace(
    TRITONSERVER_REQUEST_FLAG_SEQUENCE_START=1,
    TRITONSERVER_REQUEST_FLAG_SEQUENCE_END=2,
    Tensor=SimpleNamespace(from_dlpack=lambda name, capsule: SimpleNamespace(__dlpack__=lambda **_: capsule)),
    InferenceResponse=lambda tensors: np.from_dlpack(tensors[0]),
)


def request(x, sequence, flags):
    tensor = SimpleNamespace(name=lambda: "x", to_dlpack=x.copy().__dlpack__)
    return SimpleNamespace(inputs=lambda: [tensor], flags=lambda: flags, correlation_id=lambda: sequence)


def test_an_instance_starts_cuda_itself_and_streams_over_a_pool(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", TRITON)
    x = np.random.default_rng(0).standard_normal((2, 3, 5), dtype=np.float32)
    config = {"max_batch_size": 4, "sequence_batching": {"oldest": {"max_candidate_sequences": 4}}}
    with mock_gpu() as driver:
        engine = lt.build_engine(stack_model(), shapes={"batch": (1, 2, 4), "time": 1}, streaming=True)
        home = export_repository(engine, tmp_path, "model", python_backend=True)
        driver.guarded.is_started = False  # as in the server's new process
        cuda.why_no_gpu.cache_clear(), cuda.on_gpu.cache_clear()
        model = runpy.run_path(str(home / "1" / "model.py"))["TritonPythonModel"]()
        instance = {"model_instance_kind": "GPU", "model_instance_device_id": "0", "model_version": "1"}
        model.initialize({**instance, "model_repository": str(home), "model_config": json.dumps(config)})
        steps = [model.execute([request(x[[row], t : t + 1], row + 1, t == 0) for row in (0, 1)]) for t in range(3)]
        del model
    assert_matches(np.concatenate([np.concatenate(rows) for rows in steps], 1), lt.reference(stack_model())(x))
