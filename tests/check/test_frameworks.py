"""`verify` runs the source in its own framework."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.check.frameworks.keras_loading import load_keras
from lstmtrt_direct.check.frameworks.runner import CannotRun
from lstmtrt_direct.readers.formats import Format
from lstmtrt_direct.readers.keras.layers import cells as keras_cells
from lstmtrt_direct.readers.torch import cells as torch_cells
from tests.support import ROOT

X = np.random.default_rng(0).standard_normal((3, 6, 5)).astype(np.float32)


def assert_source_agrees(report):
    found = report.to_dict()
    assert found["runs"][0]["ran"], found["runs"][0]["detail"]
    assert found["comparisons"][0]["against"] == "source"
    assert report.ok, report


def first_difference(report):
    (layer,) = report.to_dict()["comparisons"][0]["first_difference"]["layers"]
    return layer["layer"], layer["direction"]


def misread(monkeypatch, reader, index, cells):
    """Have a reader get the bias of one of a model's cells wrong, each time that it reads them."""
    make, made = reader.Cell, []

    def make_wrongly(**fields):
        made.append(None)
        return make(**{**fields, "bias": fields["bias"] + ((len(made) - 1) % cells == index)})

    monkeypatch.setattr(reader, "Cell", make_wrongly)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(5, 4, 2, batch_first=True, bidirectional=True, dropout=0.5)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.rnn(x)[0].mean(1))


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(5, 4, batch_first=True)

    def forward(self, x, lengths):
        y, (h, _) = self.rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))
        return {"y": nn.utils.rnn.pad_packed_sequence(y, batch_first=True)[0], "h": h}


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (Classifier, X),
        (lambda: nn.LSTM(5, 4), None),
        (lambda: nn.LSTM(5, 4), (X, (X[:1, :, :4], X[1:2, :, :4]))),
        (Packed, (X, np.array([4, 3, 1]))),
        (lambda: torch.jit.script(Classifier().eval()), X),
        (lambda: torch.export.export(Classifier().eval(), (torch.tensor(X),)), X),
        (lambda: nn.utils.weight_norm(nn.Linear(5, 2)), X),
    ],
    ids=["module", "drawn inputs", "nested state", "packed", "script", "exported", "weight_norm"],
)
@pytest.mark.filterwarnings("ignore")
def test_torch_runs(make, inputs):
    assert_source_agrees(lt.verify(make(), inputs))


def test_the_users_module_is_left_as_it_was():
    module = Classifier()
    assert_source_agrees(lt.verify(module, X))
    assert module.training
    assert module.rnn.training


def test_a_factory_is_called_once(tmp_path):
    (tmp_path / "model.py").write_text("import torch\n\ndef make():\n    return torch.nn.GRU(5, 4)\n")
    assert_source_agrees(lt.verify(f"{tmp_path}/model.py:make", X))


def test_a_streaming_build_is_compared_with_the_source_on_its_first_chunk():
    module = nn.Sequential(nn.Linear(5, 5), nn.GRU(5, 4, batch_first=True))
    assert_source_agrees(lt.verify(module, np.stack([X, -X]), streaming=True))


@pytest.mark.parametrize(("index", "place"), [(1, ("rnn, layer 0", "backward")), (2, ("rnn, layer 1", "forward"))])
def test_hooks_find_the_layer_behind_a_pooled_output(monkeypatch, index, place):
    misread(monkeypatch, torch_cells, index, 4)
    assert first_difference(lt.verify(Classifier(), X)) == place


def test_weights_alone_are_not_run():
    report = lt.verify(nn.GRU(5, 4).state_dict(), X, batch_first=True)
    assert "Source not compared" in str(report)


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return pytest.importorskip(request.param)


def tagger(keras):
    layers = keras.layers
    tokens = keras.Input((6,), dtype="int32")
    y = layers.Embedding(9, 4, mask_zero=True)(tokens)
    y = layers.Bidirectional(layers.LSTM(3, return_sequences=True, recurrent_activation="hard_sigmoid"), name="both")(y)
    return keras.Model(tokens, {"z": layers.Dense(2)(layers.GRU(3, name="last")(y)), "a": layers.Dense(1)(y)})


def test_keras_runs_live_and_from_its_files(keras, tmp_path):
    model = tagger(keras)
    assert_source_agrees(lt.verify(model))
    for name in ("model.keras", "model.h5"):
        model.save(tmp_path / name)
        assert_source_agrees(lt.verify(tmp_path / name))


def test_a_stateful_keras_model_starts_from_zero_and_keeps_its_state(keras):
    model = keras.Sequential([keras.Input(batch_shape=X.shape), keras.layers.LSTM(3, stateful=True)])
    model(X)
    before = [state.numpy().copy() for state in model.layers[0].states]
    assert_source_agrees(lt.verify(model, np.stack([X, -X])))
    np.testing.assert_array_equal([state.numpy() for state in model.layers[0].states], before)


def test_keras_inputs_may_be_given_by_name(keras):
    inputs = {name: keras.Input((6, 5), name=name) for name in ("b", "a")}
    model = keras.Model(inputs, keras.layers.GRU(2)(keras.layers.Concatenate()(list(inputs.values()))))
    assert_source_agrees(lt.verify(model, {"a": X, "b": -X}))


def test_a_second_keras_model_finds_the_layer(keras, monkeypatch):
    layers = keras.layers
    both = layers.Bidirectional(layers.LSTM(3, return_sequences=True), name="both")
    model = keras.Sequential([keras.Input((6, 5)), both, layers.GRU(2)])
    misread(monkeypatch, keras_cells, 1, 3)
    assert first_difference(lt.verify(model, X)) == ("both", "backward")


def test_an_old_keras_file_is_not_run_by_a_new_keras():
    report = lt.verify(ROOT / "weights/sensor_bilstm.h5", keras_version="2.2.4")
    assert report.ok
    assert "whose rules no current Keras follows" in str(report)


@pytest.mark.parametrize(
    "initializer", [{"class_name": "Lambda", "config": {}}, {"class_name": "Zeros", "module": "mine", "config": {}}]
)
def test_keras_gets_no_config_that_names_code(keras, tmp_path, initializer):
    model = keras.Sequential([keras.Input((6, 5)), keras.layers.GRU(2)])
    model.save(tmp_path / "model.h5")
    config = json.loads(model.to_json())
    config["config"]["layers"][-1]["config"]["bias_initializer"] = initializer
    (tmp_path / "model.json").write_text(json.dumps(config))
    with pytest.raises(CannotRun, match="could run code from the file"):
        load_keras(tmp_path / "model.h5", Format.KERAS_HDF5, {"architecture": tmp_path / "model.json"})
