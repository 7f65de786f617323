from functools import partial

import pytest

from tests.readers.tensorflow.cases import unpack


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def case(tf, tmp_path):
    """Unpacks a case by its name."""
    return partial(unpack, folder=tmp_path)
