import pytest

from lstmtrt_direct.readers.keras.registry import REGISTERED


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    pytest.importorskip("tensorflow")
    return pytest.importorskip(request.param)


@pytest.fixture(autouse=True)
def forget_registrations():
    yield
    REGISTERED.clear()
