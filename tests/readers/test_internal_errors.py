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


def test_a_pytorch_op(monkeypatch):
    torch = pytest.importorskip("torch")
    from lstmtrt_direct.readers.torch import aten  # noqa: F401  (fills the table)
    from lstmtrt_direct.readers.torch.table import TABLE

    monkeypatch.setitem(TABLE, "tanh", dataclasses.replace(TABLE["tanh"], handler=lambda cx, x: buggy()))
    with pytest.raises(InternalError, match=OUR_BUG):
        lt.read(torch.nn.Tanh(), torch.zeros(2, 3))


def test_arguments_that_pytorch_refuses_too_are_not_our_bug():
    torch = pytest.importorskip("torch")

    class Module(torch.nn.Module):
        def forward(self, x):
            return x.roll((1, 2), (0,))

    with pytest.raises(lt.Error, match="aten::roll: these arguments fail here and in PyTorch"):
        lt.read(Module(), torch.zeros(2, 3))
