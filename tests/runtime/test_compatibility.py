"""Why a plan, or a TensorRT, will not run."""

import copy

import pytest

from lstmtrt_direct.runtime.compatibility import gpu_refusal, load_refusal
from lstmtrt_direct.runtime.plan import PlanInfo
from lstmtrt_direct.runtime.signature import Signature
from lstmtrt_direct.system.backend import load_backend
from lstmtrt_direct.system.cuda import Gpu

H100, RTX_4090 = Gpu(0, "NVIDIA H100", "9.0", "13.0"), Gpu(0, "GeForce RTX 4090", "8.9", "13.0")
RTX_15, RTX_17, TRT_10 = ("tensorrt_rtx", "1.5.0.114"), ("tensorrt_rtx", "1.7.0.10"), ("tensorrt", "10.8.0.43")


def labelled(name, version):
    backend = copy.copy(load_backend())
    backend.name, backend.version = name, version
    return backend


def built_by(release, compute_capability):
    return PlanInfo(
        backend=release[0],
        backend_version=release[1],
        compute_capability=compute_capability,
        precision="fp32",
        capturable=True,
        sha256="",
        signature=Signature(inputs=(), outputs=()),
    )


@pytest.mark.parametrize(
    ("release", "gpu", "is_refused"),
    [
        (RTX_17, H100, True),
        (("tensorrt_rtx", "1.10.0"), H100, True),
        (RTX_17, RTX_4090, False),
        (RTX_15, H100, False),
        (TRT_10, H100, False),
    ],
)
def test_later_rtx_releases_refuse_data_centre_gpus(release, gpu, is_refused):
    assert bool(gpu_refusal(labelled(*release), gpu)) == is_refused


@pytest.mark.parametrize(
    ("info", "release", "parts"),
    [
        (built_by(RTX_17, None), RTX_17, ["TensorRT-RTX 1.7.0.10 refuses data-centre", "H100", "tensorrt-rtx==1.5"]),
        (None, TRT_10, ["only in the TensorRT release", "build it again"]),
        (built_by(RTX_15, None), TRT_10, ["is for TensorRT-RTX 1.5.0.114", "this is TensorRT 10.8.0.43"]),
        (built_by(("tensorrt", "8.5.3.1"), "9.0"), TRT_10, ["is for TensorRT 8.5.3.1", "install that release"]),
        (built_by(TRT_10, "8.7"), TRT_10, ["compute capability 8.7", "H100 (compute capability 9.0)"]),
        (built_by(TRT_10, "9.0"), TRT_10, ["is for this TensorRT", "memory free"]),
        (built_by(RTX_15, None), RTX_15, ["is for this TensorRT"]),
    ],
)
def test_a_plan_that_does_not_load_is_explained(info, release, parts):
    message = load_refusal(info, labelled(*release), H100)
    assert [part for part in parts if part not in message] == []
