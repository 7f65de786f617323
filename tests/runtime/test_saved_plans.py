"""The files that each release saved still open whole."""

import tarfile

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.runtime.plan import Plan
from lstmtrt_direct.system.backend import load_backend
from tests.support import DATA, assert_matches


def unpacked(number, folder):
    with tarfile.open(DATA / "plans" / f"format{number}.tar.xz") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder / "gru.plan"


def assert_gives_what_pytorch_gave(path):
    with np.load(path.with_name("io.npz")) as io:
        assert_matches(lt.load_engine(path)(io["x"]), (io["y"], io["h"]))


@pytest.mark.parametrize("number", [1, 2])
def test_nothing_is_lost_in_opening_and_saving(tmp_path, number):
    plan = Plan.load(unpacked(number, tmp_path))
    assert (plan.info.format, list(plan.buckets), bool(plan.kernels)) == (number, [4], number == 2)
    assert plan.info.signature.ranges["time"] == (1, 3, 6)
    plan.save(tmp_path / "again.plan")
    assert Plan.load(tmp_path / "again.plan") == plan


def test_saved_kernels_still_mean_the_same(mock, tmp_path):
    assert_gives_what_pytorch_gave(unpacked(2, tmp_path))
    assert mock.calls("kernel")


def test_missing_buckets_are_a_warning(tmp_path):
    path = unpacked(1, tmp_path)
    path.with_name("gru.plan.buckets").unlink()
    with pytest.warns(UserWarning, match=r"gru\.plan\.buckets is missing, so the slower plain plan runs"):
        assert not Plan.load(path).buckets


@pytest.mark.gpu
@pytest.mark.parametrize("number", [1, 2])
def test_they_run(tmp_path, number):
    if load_backend().version != Plan.load(path := unpacked(number, tmp_path)).info.backend_version:
        pytest.skip("a plan runs only under the TensorRT that built it")
    assert_gives_what_pytorch_gave(path)
