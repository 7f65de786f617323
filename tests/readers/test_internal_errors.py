"""A bug in one of our translators is reported as ours, and not as a fault of the model or its file."""

import dataclasses

import pytest

import lstmtrt_direct as lt
from lstmtrt_direct._errors import InternalError
from lstmtrt_direct.readers.keras.arrays import FUNCTIONS
from lstmtrt_direct.readers.tensorflow.ops import TRANSLATORS
from tests.support import DATA

OUR_BUG = r"raised IndexError at readers/.*\.py:\d+ .*a bug in lstmtrt_direct"


def buggy(*arguments, **options):
    return [][0]


def test_a_keras_operation(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "concatenate", buggy)
    with pytest.raises(InternalError, match=OUR_BUG):
        lt.read(DATA / "keras" / "tf_keras-2.22" / "operations.h5")


def test_a_tensorflow_op(monkeypatch, tmp_path):
    tf = pytest.importorskip("tensorflow")
    with tf.Graph().as_default() as graph:
        tf.tanh(tf.compat.v1.placeholder(tf.float32, [None, 2], "x"))
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    monkeypatch.setitem(TRANSLATORS, "Tanh", dataclasses.replace(TRANSLATORS["Tanh"], function=buggy))
    with pytest.raises(InternalError, match=OUR_BUG):
        lt.read(tmp_path / "graph.pb")
