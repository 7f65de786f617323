import pytest


@pytest.fixture
def mock():
    """The stand-in for the driver, which logs what it is asked."""
    from tests.runtime.mock_gpu import mock_gpu

    with mock_gpu() as driver:
        yield driver


@pytest.fixture(params=["mock", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on the stand-in, and again on a real GPU."""
    return request.getfixturevalue("mock") if request.param == "mock" else None
