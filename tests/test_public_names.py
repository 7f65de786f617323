"""Every public name is typed, documented and has an example that runs."""

import doctest
import inspect
import pydoc
import shutil
from importlib import import_module
from typing import Any

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.arguments import stated_facts
from lstmtrt_direct.build.options import BuildOptions
from lstmtrt_direct.readers.request import Facts
from lstmtrt_direct.system.cuda import why_no_gpu
from tests.support import ROOT, forgetting_registrations

torch = pytest.importorskip("torch")

FUNCTIONS = [name for name in lt.__all__ if name.islower()]
SAMPLE = ROOT / "weights" / "sensor_bilstm.h5"


@pytest.mark.parametrize("name", lt.__all__)
def test_the_example_runs(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "weights", tmp_path / "weights")
    monkeypatch.chdir(tmp_path)
    names = {"lt": lt, "np": np, "torch": torch}
    test = doctest.DocTestParser().get_doctest(getattr(lt, name).__doc__, names, name, None, 0)
    if why_no_gpu():
        test.examples = [example for example in test.examples if "# needs a GPU" not in example.source]
    assert test.examples
    assert "Examples:" in test.docstring, "the site shows code only under this heading"
    with forgetting_registrations():
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_arguments_result_and_errors(name):
    function = getattr(lt, name)
    signature, text = inspect.signature(function), function.__doc__
    described = text + lt.build_engine.__doc__ if name in ("simulate", "verify") else text
    assert [each for each in signature.parameters if f"{each}: " not in described] == []
    assert "Raises:" in text and ("Returns:" in text or signature.return_annotation is None)
    assert all(each.annotation is not Any for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD)


@pytest.mark.parametrize("function", [lt.build_engine, lt.simulate, lt.verify])
def test_every_build_option_is_a_parameter(function):
    assert set(BuildOptions.model_fields) <= set(inspect.signature(function).parameters)


def test_every_fact_of_every_reader_is_typed():
    pytest.importorskip("tensorflow")
    for module in ("keras", "keras.live", "torch.bare", "torch.modules", "tensorflow", "tensorflow.graphless.facts"):
        import_module(f"lstmtrt_direct.readers.{module}")

    def fields(kind):
        return set(kind.model_fields).union(*map(fields, kind.__subclasses__()))

    parameters = inspect.signature(lt.read).parameters
    keywords = {name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY} - {"check"}
    assert fields(Facts) == keywords == set(lt.Facts.__annotations__)


def test_only_facts_that_were_given_are_stated():
    defaults = {name: each.default for name, each in inspect.signature(lt.read).parameters.items()}
    assert stated_facts(defaults) == {}
    given = {"cell_clip": None, "forget_bias": 0.0, "time_major": False}
    assert stated_facts(defaults | given) == given


@pytest.mark.parametrize("function", [lt.read, lt.build_engine, lt.simulate, lt.verify])
def test_a_misspelt_keyword_is_an_error_that_lists_the_facts(function):
    with pytest.raises(lt.Error, match=r"'keras_verison' is not a fact.*keras_version"):
        function(SAMPLE, keras_verison="3.10")


def test_the_help_of_a_model_fits_a_screen():
    text = pydoc.render_doc(lt.Model, renderer=pydoc.plaintext)
    assert len(text.splitlines()) < 60 and "save(self" in text and "model_dump" not in text


def test_the_version_is_the_packages():
    assert f'version = "{lt.__version__}"' in (ROOT / "pyproject.toml").read_text()
