"""state_dicts and .safetensors, in the forms in which people have them."""

import argparse
import datetime
import json
import math
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import flat, floats, randomized, run_torch, torch
from tests.support import RUNNERS, assert_matches, make_runner

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("error::lstmtrt_direct.AssumptionWarning")
X = floats(3, 4, 5)


def lstm():
    return randomized(nn.LSTM(5, 7, 2, bidirectional=True, batch_first=True))


def save_safetensors(tensors, path):
    pytest.importorskip("safetensors.torch").save_file(tensors, path)


def save_legacy(checkpoint, path):
    torch.save(checkpoint, path, _use_new_zipfile_serialization=False)


def rewrite_pickle(path, change):
    """Changes data.pkl inside a zipped checkpoint, with a right checksum."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name.endswith("data.pkl") else content)


def save_as_from_cuda(checkpoint, path):
    torch.save(checkpoint, path)
    rewrite_pickle(path, lambda content: content.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:3"))
    assert b"cuda:3" in path.read_bytes()


def assert_reads(source, layer, *inputs, on="reference", **facts):
    inputs = inputs or (X,)
    model = lt.read(source, inputs, **facts)
    assert_matches(make_runner(on, model, flat(inputs))(*flat(inputs)), run_torch(layer, inputs))
    return model


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize(
    ("layer", "facts"),
    [
        (nn.LSTM(5, 7, 3, proj_size=2, bidirectional=True), {"batch_first": False}),
        (nn.LSTM(5, 8, proj_size=2, bias=False, batch_first=True), {"batch_first": True}),
        (nn.GRU(5, 7, 11, batch_first=True), {"batch_first": "true"}),
        (nn.GRU(5, 1, bias=False, bidirectional=True), {"batch_first": 0}),
        (nn.RNN(5, 5, 2, nonlinearity="relu"), {"batch_first": False, "nonlinearity": "relu"}),
    ],
    ids=str,
)
def test_the_layer_is_found_from_names_and_shapes(layer, facts, on):
    assert_reads(randomized(layer).state_dict(), layer, on=on, **facts)


def test_state_and_unbatched_input():
    layer = lstm()
    assert_reads(layer.state_dict(), layer, X, (floats(4, 3, 7), -floats(4, 3, 7)), batch_first=True)
    assert_reads(layer.state_dict(), layer, X[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("save", [torch.save, save_legacy, save_as_from_cuda, save_safetensors])
def test_formats_and_types(save, dtype, tmp_path):
    layer = lstm().to(dtype)
    save(layer.state_dict(prefix="module."), tmp_path / "weights")
    # The extension belongs to another format, and the folder is awkward.
    path = tmp_path / "mes modèles" / ("W.PTH.tar" if save is save_safetensors else "w.safetensors")
    path.parent.mkdir()
    path.symlink_to(tmp_path / "weights")
    assert_reads(path, layer.float(), batch_first=True)


@pytest.mark.parametrize("save", [torch.save, save_legacy])
def test_a_training_checkpoint(save, tmp_path):
    layer = lstm()
    optimizer = torch.optim.Adam(layer.parameters())
    layer(X)[0].sum().backward()
    optimizer.step()
    extras = {
        "args": argparse.Namespace(rate=0.1, data=Path("data")),
        "best": np.float64(0.5),
        "history": np.arange(3),
        "when": datetime.datetime(2020, 1, 1),
    }
    save(
        {"net": [{"model": layer.state_dict(keep_vars=True)}], "optimizer": optimizer.state_dict(), **extras},
        tmp_path / "c",
    )
    model = assert_reads(tmp_path / "c", layer, batch_first=True)
    assert "optimizer.state.0.exp_avg" in model.notes[0].text


def test_missing_facts_are_assumed_aloud():
    layer = randomized(nn.RNN(5, 7))
    with pytest.warns(lt.AssumptionWarning) as caught:
        model = assert_reads(layer.state_dict(), layer)
    assert [str(each.message) for each in caught] == [note.text for note in model.notes]
    assert "nonlinearity='tanh'" in model.notes[0].text and "batch_first=False" in model.notes[1].text


def test_other_tensors_are_named_and_a_stack_can_be_chosen():
    encoder, decoder = lstm(), randomized(nn.GRU(5, 2, batch_first=True))
    weights = {**encoder.state_dict(prefix="module.encoder.rnn."), "module.head.weight": floats(2, 14)}
    with pytest.warns(lt.AssumptionWarning, match=r"also holds module\.head\.weight.*submodule='module\.encoder\.rnn'"):
        assert_reads(weights, encoder, batch_first=True)
    weights |= decoder.state_dict(prefix="module.decoder.rnn.")
    for facts in ({}, {"submodule": "rnn"}, {"submodule": "head"}):
        with pytest.raises(lt.Error, match=r"submodule as one of 'module\.encoder\.rnn', 'module\.decoder\.rnn'"):
            lt.read(weights, **facts)
    assert_reads(weights, encoder, batch_first=True, submodule="module.encoder.rnn")
    assert_reads(weights, decoder, batch_first=True, submodule="decoder")
    assert_reads(weights | decoder.state_dict(prefix="module.rnn."), decoder, batch_first=True, submodule="rnn")


def test_a_cells_weights_run_over_a_sequence():
    layer = randomized(nn.GRU(5, 7))
    weights = {name.removesuffix("_l0"): tensor for name, tensor in layer.state_dict().items()}
    assert_reads(weights, layer, batch_first=False)
    with pytest.raises(lt.Error, match="for a single step, give the cell itself"):
        lt.read(weights, X[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bias_hh_l1_reverse": None}, "bias_hh_l1_reverse is missing"),
        ({"weight_ih_l3": floats(28, 14)}, "weight_ih_l2 is missing"),
        ({"weight_ih_l1": floats(28, 7)}, r"weight_ih_l1 has shape \(28, 7\); the other tensors need \(28, 14\)"),
        ({"weight_hh_l0": floats(27, 7)}, "7 units need 28 or 21 or 7 rows"),
        ({"weight_hh_l0": floats(28)}, "expected a matrix"),
        ({"bias_ih_l1": torch.full((28,), math.nan)}, "bias_ih_l1 holds NaN or infinite"),
        ({"bias_ih_l1": torch.full((28,), 1e300, dtype=torch.float64)}, "bias_ih_l1 holds NaN or infinite"),
        ({"bias_ih_l1": torch.ones(28, dtype=torch.int8)}, "bias_ih_l1 holds int8"),
        ({"bias_ih_l1": torch.ones(28, device="meta")}, "bias_ih_l1 holds no dense data"),
        ({"weight_ih_l0": torch.ones(1).expand(28, 2**33)}, "weight_ih_l0, of shape .* over the limit"),
    ],
)
def test_weights_that_do_not_fit(changes, message, tmp_path):
    torch.save(
        {name: each for name, each in (lstm().state_dict() | changes).items() if each is not None}, tmp_path / "w"
    )
    with pytest.raises(lt.Error, match=message):
        lt.read(tmp_path / "w", batch_first=True)


def test_facts_and_examples_that_do_not_fit():
    for arguments, message in [
        ({"nonlinearity": "relu"}, "weights of an nn.LSTM"),
        ({"example_inputs": floats(3, 4, 6)}, r"has shape \(3, 4, 6\)"),
        ({"example_inputs": (X, X)}, "the input alone, or the input and every initial state"),
    ]:
        with pytest.raises(lt.Error, match=message):
            lt.read(lstm().state_dict(), batch_first=True, **arguments)
    with pytest.raises(lt.Error, match="there are weight, bias"):
        lt.read(nn.Linear(2, 2).state_dict())


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("save", [torch.save, save_legacy, lambda item, path: path.write_bytes(pickle.dumps(item, 2))])
def test_a_pickle_never_runs_code(save, tmp_path):
    save({"state_dict": {}, "extra": MakesAFolder(tmp_path / "ran")}, tmp_path / "c.pt")
    with pytest.raises(lt.Error, match=r"mkdir, and loading that would run code"):
        lt.read(tmp_path / "c.pt")
    assert not (tmp_path / "ran").exists()


def test_files_that_cannot_be_loaded_safely_say_what_would_work(tmp_path):
    torch.save(lstm(), tmp_path / "whole.pt")
    with pytest.raises(lt.Error, match=r"whole\.pt: it holds a pickled torch\.nn\.modules\.rnn\.LSTM.*state_dict"):
        lt.read(tmp_path / "whole.pt")
    torch.save(lstm().state_dict(), tmp_path / "new.pt", pickle_protocol=4)
    with pytest.raises(lt.Error, match="protocol 4 or later"):
        lt.read(tmp_path / "new.pt")


def test_a_checkpoint_that_holds_itself_ends():
    checkpoint = {}
    checkpoint["again"] = checkpoint
    with pytest.raises(lt.Error, match="nesting"):
        lt.read(checkpoint)


def test_a_changed_weight_fails_the_checksum(tmp_path):
    weights = lstm().state_dict()
    torch.save(weights, tmp_path / "w.pt")
    content, entries = (tmp_path / "w.pt").read_bytes(), weights["bias_ih_l0"].numpy().tobytes()
    (tmp_path / "w.pt").write_bytes(content.replace(entries, bytes(len(entries))))
    with pytest.raises(lt.Error, match="fails its checksum"):
        lt.read(tmp_path / "w.pt")


WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = None
import numpy as np, lstmtrt_direct as lt
print(json.dumps(lt.reference(lt.read(sys.argv[1], batch_first=True))(np.ones((1, 2, 5)))[0].tolist()))
try:
    lt.read(sys.argv[2])
except lt.Error as error:
    print(error)
"""


def test_safetensors_need_no_torch(tmp_path):
    layer = lstm().bfloat16()
    save_safetensors(layer.state_dict(), tmp_path / "a")
    torch.save(layer.state_dict(), tmp_path / "b")
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "a", tmp_path / "b"]
    output, message = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert_matches(np.array(json.loads(output)), run_torch(layer.float(), (torch.ones(1, 2, 5),))[0])
    assert "Install the 'torch' extra" in message
