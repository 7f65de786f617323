"""Whole models as TorchScript files, exported programs and file.py:function."""

import runpy
from typing import Optional

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import (
    FRONT_ENDS,
    IS_OLDEST,
    Function,
    check,
    converted,
    floats,
    randomized,
    run_torch,
    torch,
)
from tests.support import ROOT, RUNNERS, assert_matches, load_io, make_runner

nn, F = torch.nn, torch.nn.functional
OCR = ROOT / "weights" / "ocr_crnn.py"


@pytest.mark.parametrize("on", RUNNERS)
def test_one_crnn_engine_reads_any_batch_and_width(on):
    sample = runpy.run_path(str(OCR))
    (example,), expected = load_io(OCR.with_suffix(".io.npz"))
    model = lt.read(f"{OCR}:make", example)
    runner = make_runner(on, model, (example,), shapes={"batch": (1, 4, 8), "time": (12, 96, 200)})
    assert_matches(runner(example), expected)
    module, rng = sample["make"](), np.random.default_rng(1)
    for batch, width in [(1, 12), (3, 49), (8, 98), (2, 199), (1, 200)]:
        images, _ = sample["draw"](batch, width, rng)
        assert_matches(runner(images), run_torch(module, (torch.from_numpy(images),)))


class Speech(nn.Module):
    """Shaped like DeepSpeech 2, with the shape arithmetic and the checks of real code."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(
            nn.Conv2d(1, 4, (5, 3), (2, 2), (2, 1)), nn.BatchNorm2d(4), nn.Hardtanh(0.0, 20.0, True)
        )
        self.layers = nn.ModuleList([nn.GRU(20, 6, bidirectional=True), nn.GRU(6, 6, bidirectional=True)])
        self.norm, self.drop, self.out = nn.LayerNorm(6), nn.Dropout(), nn.Linear(6, 5, bias=False)

    def forward(self, spectrogram):
        assert spectrogram.dim() == 4, "expected a batch"
        x = self.conv(spectrogram)
        sizes = x.size()
        x = x.view(sizes[0], sizes[1] * sizes[2], sizes[3]).transpose(1, 2).transpose(0, 1).contiguous()
        for layer in self.layers:
            x, _ = layer(x)
            x = x.view(x.size(0), x.size(1), 2, -1).sum(2)
        time, batch = x.shape[:2]
        x = self.out(self.drop(self.norm(x)).view(time * batch, -1)).view(time, batch, -1)
        return F.log_softmax(x.transpose(0, 1), dim=-1)[:, : (time + 1) // 2]


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn = nn.Embedding(9, 4), nn.LSTM(4, 3, bidirectional=True, batch_first=True)
        self.convs = nn.ModuleList([nn.Conv1d(6, 2, width) for width in (1, 3)])
        self.score, self.attention = nn.Linear(6, 1), nn.MultiheadAttention(6, 2, batch_first=True)

    def forward(self, ids):
        y = self.rnn(self.embed(ids))[0]
        y = y + self.attention(y, y, y, key_padding_mask=ids == 8)[0]
        weights = self.score(y).squeeze(-1).masked_fill(ids.eq(8), -1e9).softmax(dim=1)
        pooled = [torch.bmm(weights.unsqueeze(1), y).squeeze(1)]
        for conv in self.convs:
            features = F.relu(conv(y.permute(0, 2, 1)))
            pooled.append(F.max_pool1d(features, features.size(2)).squeeze(2))
        return {"features": torch.cat(pooled, 1), "best": weights.argmax(1)}


MODELS = {
    "speech": (Speech, (floats(3, 1, 9, 14),), (floats(1, 1, 9, 23),)),
    "text": (Text, (torch.arange(21).view(3, 7) % 9,), (torch.arange(10).view(1, 10) % 9,)),
}


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("name", MODELS)
def test_whole_models(name, front_end):
    kind, first, second = MODELS[name]
    module = randomized(kind())
    if IS_OLDEST and (front_end, name) == ("trace", "text"):
        pytest.skip("this tracer takes no size as a pooling window")
    if front_end == "trace":
        module = Function(lambda inner, x: tuple(torch.utils._pytree.tree_leaves(inner(x))), module).eval()
    # An export may pin the time axis of a recurrent layer, and a trace writes the pooling window as a number.
    pinned = front_end == "export" or (front_end, name) == ("trace", "text")
    model = check(module, first, *([] if pinned else [second]), front_end=front_end)
    assert all(pinned and note.text.startswith("Every call must have") for note in model.notes)


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("name", MODELS)
def test_whole_models_as_networks(name, on):
    kind, *calls = MODELS[name]
    check(randomized(kind()), *calls, on=on)


class Builtins(nn.Module):
    sizes: list[int]

    def __init__(self):
        super().__init__()
        self.sizes = [1, 2]

    def forward(self, x, scale: Optional[torch.Tensor] = None):  # noqa: UP045 (TorchScript)
        with torch.no_grad():
            parts = {"first": x[:, 0], "peak": x.max(dim=1).values}
        steps: list[torch.Tensor] = []
        while len(steps) < sum(self.sizes):
            steps += [parts["peak"] * len(steps)]
        for n, name in enumerate(parts.keys()):
            steps.append(parts[name].to(x.dtype) + n)
        if scale is None and isinstance(x, torch.Tensor) and list(x.shape[2:]) == [6]:
            steps = steps[::2]
        return torch.stack(steps) * float(x.sum()) / max(x.dim(), 2), torch.zeros(x.size(1) // 2, dtype=torch.long)


def test_torchscripts_own_operations():
    check(Builtins(), (floats(3, 7, 6),), (floats(2, 4, 6),), front_end="script")


class Streaming(nn.Module):
    """Keeps its state between calls, around a part that does not."""

    def __init__(self):
        super().__init__()
        self.core, self.state = nn.GRUCell(5, 3), torch.zeros(2, 3)

    def forward(self, x):
        if x.size(1) != 5:
            raise ValueError(f"got {x.size(1)} samples")
        self.state = self.core(x, self.state)
        return self.state


def test_a_torchscript_file_and_its_submodules(tmp_path):
    module, inputs = randomized(Streaming()), (floats(2, 5), floats(2, 3))
    script = converted("script", module, None)
    script.save(tmp_path / "model")
    for source in (script, tmp_path / "model"):
        runner = lt.reference(lt.read(source, inputs, submodule="core"))
        assert_matches(runner(*(x.numpy() for x in inputs)), run_torch(module.core, inputs))
        for examples, message in [
            (floats(2, 4), "(?s)fails on these example inputs: got 4 samples.*submodule as one of: core"),
            (inputs, r"forward takes \(x\), but there are 2"),
            (None, "give example_inputs"),
        ]:
            with pytest.raises(lt.Error, match=message):
                lt.read(source, examples)
    assert not script.state.any()


def test_a_script_in_training_mode_is_read_for_inference_and_a_trace_is_refused():
    module, inputs = nn.Sequential(nn.Linear(5, 4), nn.Dropout()), (floats(2, 5),)
    script, trace = converted("script", module, None), converted("trace", module, inputs)
    assert_matches(lt.reference(lt.read(script, inputs))(inputs[0].numpy()), run_torch(module.eval(), inputs))
    assert script.training
    with pytest.raises(lt.Error, match=r"1: aten::dropout: .*call eval\(\) before tracing"):
        lt.read(trace, inputs)


def test_a_frozen_script():
    kind, first, second = MODELS["speech"]
    module = randomized(kind())
    frozen = torch.jit.freeze(converted("script", module, None).eval())
    assert_matches(lt.reference(lt.read(frozen, first))(second[0].numpy()), run_torch(module, second))


def test_an_exported_file_keeps_its_declared_sizes(tmp_path):
    module = randomized(Function(lambda layer, x, h: layer(x, h), nn.GRU(5, 3, batch_first=True)))
    batch = torch.export.Dim("batch", max=6)
    program = torch.export.export(
        module, (floats(2, 4, 5), floats(1, 2, 3)), dynamic_shapes=(({0: batch}, {1: batch}),)
    )
    torch.export.save(program, tmp_path / "model.pt2")
    path = (tmp_path / "model.pt2").rename(tmp_path / "MODEL.bin")
    model, inputs = lt.read(path), (floats(5, 4, 5), floats(1, 5, 3))
    assert model.open_axes == ("batch",)
    assert_matches(lt.reference(model)(*(x.numpy() for x in inputs)), run_torch(module, inputs))
    with pytest.raises(lt.Error, match="exported with this maximum size"):
        lt.reference(model)(np.ones((7, 4, 5)), np.ones((1, 7, 3)))
    with pytest.raises(lt.Error, match="exported without dynamic_shapes"):
        lt.simulate(model, shapes={"time": (1, 4, 9)})
    with pytest.raises(lt.Error, match="export with dynamic_shapes"):
        lt.read(path, (floats(2, 9, 5), floats(1, 2, 3)))


def test_an_exported_program_in_core_aten():
    module = randomized(
        nn.Sequential(nn.Conv1d(3, 4, 2), nn.BatchNorm1d(4), nn.MaxPool1d(2), nn.LayerNorm(3), nn.GRU(3, 2))
    )
    program = torch.export.export(module, (floats(2, 3, 8),)).run_decompositions()
    assert_matches(lt.reference(lt.read(program))(floats(2, 3, 8).numpy()), run_torch(module, (floats(2, 3, 8),)))


@pytest.mark.parametrize("front_end", ["script", "export"])
def test_a_cut_or_changed_file_is_refused(front_end, tmp_path):
    program, path = converted(front_end, nn.Linear(50, 40), (floats(2, 50),)), tmp_path / "model.pt2"
    (torch.jit.save if front_end == "script" else torch.export.save)(program, path)
    whole, entries = path.read_bytes(), next(program.parameters()).detach().numpy().tobytes()
    for content in (whole[: len(whole) // 2], whole.replace(entries, bytes(len(entries)))):
        path.write_bytes(content)
        with pytest.raises(lt.Error, match=r"model\.pt2: .*damaged"):
            lt.read(path, floats(2, 50))


def test_a_factory_may_import_its_neighbours(tmp_path):
    (tmp_path / "factory_widths.py").write_text("WIDTH = 3")
    (tmp_path / "model.py").write_text(
        "import torch, factory_widths\n"
        "def make(): return torch.nn.GRU(5, factory_widths.WIDTH)\n"
        "def broken(): return 1 / 0\n"
        "def number(): return 1\n"
    )
    assert lt.read(f"{tmp_path}/model.py:make").output_ports()[0].shape[2] == 3
    for source, message in {
        "model.py:other": "no function 'other'; it defines make, broken, number",
        "model.py:broken": "running it fails: ZeroDivisionError",
        "model.py:number": "cannot read a int",
        "absent.py:make": "there is no file",
    }.items():
        with pytest.raises(lt.Error, match=message):
            lt.read(f"{tmp_path}/{source}")
