"""The check in .ci/tensorrt_names.py finds each kind of wrong name."""

import ast
import runpy

import pytest

from tests.support import ROOT

Checker = runpy.run_path(str(ROOT / ".ci" / "tensorrt_names.py"))["Checker"]
BINDINGS = {
    "trt": {"UnaryOperation", "ReduceOperation", "IUnaryLayer", "IReduceLayer"},
    "UnaryOperation": {"EXP", "LOG"},
    "ReduceOperation": {"SUM"},
    "INetworkDefinition": {"add_unary"},
    "IUnaryLayer": {"op"},
    "IReduceLayer": {"op", "keep_dims"},
}


@pytest.mark.parametrize(
    ("code", "right", "wrong"),
    [
        ("net.trt.{}", "UnaryOperation", "RNNOperation"),
        ("self._net.trt.UnaryOperation.{}", "EXP", "SUM"),
        ("net.definition.{}(x)", "add_unary", "add_rnn_v2"),
        ("layer.{} = 1", "keep_dims", "keep"),
        ("TABLE = {{'exp': 'EXP', 'other': '{}'}}", "LOG", "SUM"),
        ("mode.name == '{}'", "SUM", "TOTAL"),
        ("simulates('{}')", "IUnaryLayer", "IPaddingLayer"),
        ("@simulates('IUnaryLayer')\ndef kernel(layer):\n    return layer.{}", "op", "keep_dims"),
    ],
)
def test_a_missing_name_is_found(code, right, wrong):
    def missing(name):
        return list(Checker({"emit/module.py": ast.parse(code.format(name))}, BINDINGS).missing())

    assert missing(right) == []
    assert len(missing(wrong)) == 1
