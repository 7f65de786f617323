"""inspect and convert, and what all verbs make of sources, facts and bad usage."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file

import lstmtrt_direct as lt
from lstmtrt_direct.build.options import BuildOptions
from lstmtrt_direct.cli.flags import BuildFlags, SourceFlags
from lstmtrt_direct.readers.tensorflow.facts import GraphFacts
from lstmtrt_direct.schema import Builder
from tests.support import DATA, ROOT, assert_matches, load_io

VERBS = ["inspect", "convert", "build", "run", "verify", "bench", "migrate", "export-triton", "doctor"]
ODD_NAME = "[bold]a[/x] :smile: \x1b[2J\x07\u202e"


@pytest.fixture
def bare(lstmtrt):
    """PyTorch weights, which do not record batch_first, in a submodule whose name looks like a number."""
    shapes = {"weight_ih_l0": (16, 3), "weight_hh_l0": (16, 4)}
    save_file(
        {f"{prefix}.{name}": np.ones(shape, np.float32) for prefix in ("0", "1.0") for name, shape in shapes.items()},
        "bare",
    )
    return "bare"


def test_help_lists_every_verb_and_imports_nothing_heavy():
    code = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from lstmtrt_direct.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, cwd=ROOT, check=True)
    words = set(done.stdout.split())
    assert words >= set(VERBS)
    assert not words & {"numpy", "pydantic", "h5py", "rich.console", "torch", "tensorflow", "keras", "tensorrt_rtx"}


def test_the_package_runs_as_a_module():
    command = [sys.executable, "-m", "lstmtrt_direct", "--version"]
    assert subprocess.check_output(command, text=True, cwd=ROOT) == f"lstmtrt {lt.__version__}\n"


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help(lstmtrt, verb):
    assert "--json" in lstmtrt(f"{verb} --help").out


def test_every_build_option_has_a_flag():
    assert set(vars(BuildFlags())) == set(BuildOptions.model_fields)


def test_inspect_shows_ports_layers_and_conventions(lstmtrt):
    shown = " ".join(lstmtrt("inspect sensor.h5").out.split())
    for part in ("sensors float32 (batch, 50, 3)", "LSTM, backward, 3 inputs, 32 units", "hard_sigmoid(0.2, 0.5)"):
        assert part in shown
    data = lstmtrt("inspect sensor.h5 --json").data
    assert data["parameters"] == 2 * 4 * 32 * (3 + 32 + 1) + 64 * 4 + 4
    assert [(each["name"], each["shapes"]) for each in data["layers"]] == [
        ("bilstm", [["batch", 64]]),
        ("state", [["batch", 4]]),
    ]


def test_inspect_shows_state_decoders_fixed_axes_conditions_and_notes(lstmtrt):
    shown = " ".join(lstmtrt("inspect", DATA / "portable" / "format1.safetensors").out.split())
    for part in (
        "State, carried between calls state float32 (batch, 4)", "search beam", "beam width 2", "peepholes",
        "axis 2 of x the weights have this width", "time != 100", "changed a reader may say this", "reset after",
    ):  # fmt: skip
        assert part in shown


def test_inspect_lists_weights_that_have_no_architecture(lstmtrt):
    with h5py.File("sensor.h5", "r+") as file:
        Path("model.json").write_text(file.attrs.pop("model_config"))
    weights = lstmtrt("inspect sensor.h5 --json").data["weights"]
    assert sorted(each["shape"] for each in weights)[:2] == [[3, 128], [3, 128]]
    assert "--set architecture=" in lstmtrt("inspect sensor.h5").out
    assert lstmtrt("inspect sensor.h5 --set architecture=model.json --json").data["cells"]


def test_inspect_lists_a_graphs_tensors_even_when_reading_fails(lstmtrt):
    pytest.importorskip("tensorflow")
    sample = ROOT / "weights" / "reverse_seq2seq"
    assert "forget bias of 1.0 was read from the graph" in lstmtrt("inspect --output ids:0", sample).out
    failed = lstmtrt("inspect --output nothing:0", sample, status=2)
    assert "nothing" in failed.err
    assert "source_length:0 int32 [?]" in failed.out


def test_a_module_is_read_from_example_shapes_and_may_print(lstmtrt):
    pytest.importorskip("torch")
    Path("my net.py").write_text(
        "import torch\nprint('loading')\n"
        "def make(): return torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.GRU(4, 3, batch_first=True))\n"
    )
    data = lstmtrt("inspect --json --example int64:2x7", "my net.py:make").data
    assert [(port["dtype"], port["shape"]) for port in data["inputs"]] == [("int64", ["batch", "time"])]
    assert "my net.py:make" in lstmtrt("inspect", "my net.py:make", status=2).err


def test_convert_keeps_the_outputs(lstmtrt):
    lstmtrt("convert sensor.h5 -o", "new földer/sensor")
    inputs, expected = load_io("sensor.io.npz")
    assert_matches(lt.reference("new földer/sensor")(*inputs), expected)


def test_an_assumption_is_shown_once_and_plainly(lstmtrt, bare):
    answer = lstmtrt(f"verify {bare} --set submodule=0 --json")
    (warning,) = answer.data["warnings"]
    assert "--set batch_first=" in warning
    assert answer.err.count("batch_first=False") == 1
    assert f"warning: {warning}\n" in answer.err


@pytest.mark.parametrize(
    ("spelling", "first"),
    [
        *((each, "batch") for each in ("true", "True", "TRUE", "1", "1.0")),
        *((each, "time") for each in ("false", "0.0")),
    ],
)
def test_a_fact_may_be_spelt_in_any_way(lstmtrt, bare, spelling, first):
    data = lstmtrt(f"inspect {bare} --json --set submodule=1.0 --set batch_first={spelling}").data
    assert (data["inputs"][0]["shape"][0], data["warnings"]) == (first, [])


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (["feeds.a/keep:0=1", "feeds.training=False"], {"feeds": {"a/keep:0": 1, "training": False}}),
        (['feeds={"keep:0": 0.5, "on": true}'], {"feeds": {"keep:0": 0.5, "on": True}}),
        (["feeds={'on': True}", "cell_clip=none"], {"feeds": {"on": True}, "cell_clip": None}),
        (
            ["forget_bias = 1", "max_length=12.0", "time_major=1.0"],
            {"forget_bias": 1.0, "max_length": 12, "time_major": True},
        ),
    ],
)
def test_facts_take_the_type_that_their_reader_declares(stated, expected):
    facts = SourceFlags("model", facts=stated).task().facts
    assert GraphFacts.model_validate(facts).model_dump(exclude_unset=True) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("batch=1:8:64", {"batch": [1, 8, 64]}),
        ("time=20", {"time": 20}),
        ("x:0=1x20x8", {"x:0": [1, 20, 8]}),
        ("x=1X5:2x6:3x7", {"x": [[1, 5], [2, 6], [3, 7]]}),
        ("lengths=4x", {"lengths": [4]}),
    ],
)
def test_shapes_are_parsed(given, expected):
    assert BuildFlags(shapes=[given]).options() == {"shapes": expected}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("inspect nothing.h5", "nothing.h5: there is no such file"),
        ("inspect net.py", "as net.py:function"),
        ("inspect sensor.io.npz", "sensor.io.npz: "),
        ("inspect sensor.h5 --set forget_bias=1", "'forget_bias' is not a fact of a Keras file"),
        ("inspect sensor.h5 --set forget_bias", "NAME=VALUE"),
        ("inspect sensor.h5 --set a=1 --set a=2", "two values"),
        ("inspect sensor.h5 --set feeds={} --set feeds.a=2", "one way"),
        ("inspect sensor.h5 --set source=x", "source is not a fact"),
        ("verify sensor.h5 --set precision=fp16", "precision is not a fact"),
        ("inspect bare --set submodule=0 --set batch_first=2", "batch_first"),
        ("inspect sensor.h5 --input x:0", "no layer 'x:0'"),
        ("inspect sensor.h5 --example 2,50,3", "1x20x8"),
        ("inspect sensor.h5 --example 2x49x3", "(2, 49, 3)"),
        ("inspect sensor.h5 --example 99999x99999x99999", "over the limit"),
        ("inspect sensor.h5 --example 1x50x3 --io sensor.io.npz", "both"),
        ("inspect sensor.h5 --io sensor.h5", "sensor.h5: this is not an .npz"),
        ("inspect sensor.h5 --io nothing.npz", "nothing.npz: cannot read it"),
        ("build sensor.h5", "--out"),
        ("build sensor.h5 -o a.plan --precision int8", "'fp32', 'tf32' or 'fp16'"),
        ("build sensor.h5 -o a.plan --shape batch=1:8", "MIN:OPT:MAX"),
        ("build sensor.h5 -o a.plan --shape batch=8:4:2", "rising order"),
        ("build sensor.h5 -o a.plan --shape rows=8", "no dynamic axis or input of that name"),
        ("build sensor.h5 -o a.plan --buckets some", "on, off or lengths"),
        ("build sensor.h5 -o .", "it is a folder"),
        ("build sensor.h5 -o a.plan --io sensor.io.npz --shape batch=1", "--no-verify saves it"),
        ("run sensor.h5", "--io"),
        ("run sensor.h5 --io stack.io.npz", "(2, 6, 5)"),
        ("run sensor.h5 --io sensor.io.npz --on reference --precision fp16", "takes no precision"),
        ("verify stack.safetensors -o report.txt", ".json or .html"),
        ("translate sensor.h5", "No such command"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(lstmtrt, bare, line, said):
    Path("net.py").write_text("import torch")
    assert said in lstmtrt(line, status=2).err
    assert not Path("a.plan").exists()


def test_an_error_is_json_too(lstmtrt):
    data = lstmtrt("inspect nothing --json", status=2).data
    assert (data["ok"], data["error"][:8]) == (False, "nothing:")


@pytest.mark.parametrize("line", ["inspect", "verify", "run --io one.npz", "convert -o copy", "run --io stack.io.npz"])
def test_names_stay_text(lstmtrt, line):
    builder = Builder()
    with builder.at(ODD_NAME):
        y = builder.input(ODD_NAME, "float32", [1]) * 2
    builder.note("unused", ODD_NAME)
    builder.finish([(ODD_NAME, y)], source=ODD_NAME).save(path := ODD_NAME.replace("/", ""))
    np.savez("one.npz", in_0=[1.0])
    answer = lstmtrt(line, path, status=2 if "stack" in line else 0)
    assert "[bold]a[/x] :smile: \\x1b[2J" in answer.out + answer.err
    assert (answer.out + answer.err).replace("\n", "").isprintable()
