import os

import pytest

# Set before any framework is imported. The frameworks are the source of right answers, so they stay on the CPU.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from lstmtrt_direct.system.cuda import why_no_gpu

        if reason := why_no_gpu():
            pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["LSTMTRT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
