"""The flags that several verbs share, and the task that they describe."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._errors import Error

if TYPE_CHECKING:
    from ..api.task import Task

SkipVerifying = Annotated[bool, Option("--no-verify", help="Build without comparing outputs.")]


@dataclass(frozen=True)
class SourceFlags:
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A model's file, folder or checkpoint prefix, or file.py:function.")
    ]
    facts: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="State something that the file does not record, such as forget_bias=0 or feeds.keep_prob:0=1.",
        ),
    ] = None
    inputs: Annotated[
        list[str] | None, Option("--input", metavar="TENSOR", help="Start at this TensorFlow tensor or Keras layer.")
    ] = None
    outputs: Annotated[
        list[str] | None, Option("--output", metavar="TENSOR", help="End at this TensorFlow tensor or Keras layer.")
    ] = None
    io: Annotated[
        str | None,
        Option(
            metavar="IO.npz",
            help="A NumPy archive with inputs in_0, in_1, ... and, optionally, expected outputs out_0, ...",
        ),
    ] = None
    examples: Annotated[
        list[str] | None,
        Option(
            "--example",
            metavar="[TYPE:]SHAPE",
            help="The shape of an example input, instead of --io: 1x9x40 or int64:1x9. Repeat it for each input.",
        ),
    ] = None
    no_check: Annotated[
        bool, Option("--no-check", help="Do not run a PyTorch or Keras program to check it while it is read.")
    ] = False

    def task(self, **settings: Any) -> "Task":
        from ..api.task import Task

        given = _given(self)
        unchecked = {"check": False} if given.pop("no_check", False) else {}
        return Task.of({**given, **unchecked, "facts": parsed_facts(self.facts or ()), **settings})


@dataclass(frozen=True)
class BuildFlags:
    shapes: Annotated[
        list[str] | None,
        Option(
            "--shape",
            metavar="NAME=MIN:OPT:MAX",
            help="The size or the min:opt:max range of a dynamic axis or an input: batch=1:8:64, time=20, x=1x20x8.",
        ),
    ] = None
    precision: Annotated[
        str | None, Option(metavar="fp32|tf32|fp16", help="The precision of the GEMMs. The default is fp32.")
    ] = None
    strategy: Annotated[
        str | None,
        Option(
            metavar="auto|persistent|loop|rnn_v2",
            help="What runs the recurrent layers. auto, the default, uses persistent CUDA kernels where they are "
            "expected to be faster. persistent uses them wherever they can run. loop uses TensorRT loops only. "
            "rnn_v2 uses the RNNv2 layer of TensorRT 8.",
        ),
    ] = None
    streaming: Annotated[
        bool, Option("--streaming", help="Carry the recurrent state between calls, to feed a sequence in chunks.")
    ] = False
    state: Annotated[
        list[str] | None,
        Option(
            metavar="INPUT[=OUTPUT]",
            help="Carry one of the model's own state inputs between calls. Repeat it for each.",
        ),
    ] = None
    time_axis: Annotated[
        int | None, Option(metavar="AXIS", help="With --streaming, the axis that is split into chunks.")
    ] = None
    buckets: Annotated[
        str | None,
        Option(
            metavar="on|off|N,N,...",
            help="Add plans of fixed lengths, so that TensorRT loops over a dynamic length run in CUDA graphs.",
        ),
    ] = None
    early_exit: Annotated[bool, Option("--early-exit", help="Stop a decoder once every sequence has ended.")] = False
    backend: Annotated[
        str | None,
        Option(metavar="tensorrt|tensorrt_rtx", help="By default tensorrt, if it is installed and there is a GPU."),
    ] = None
    any_gpu: Annotated[bool, Option("--any-gpu", help="With TensorRT-RTX, build for any GPU from Ampere on.")] = False
    gpus: Annotated[
        list[str] | None, Option("--gpu", metavar="GPU", help="With TensorRT-RTX, build for this GPU: T4, ada, 8.6.")
    ] = None

    def options(self) -> dict[str, Any]:
        """Those that were given, as `build_engine` takes them."""
        options = _given(self)
        if self.shapes:
            options["shapes"] = {name: _sizes(name, value) for name, value in _pairs("--shape", self.shapes)}
        if self.state and any("=" in entry for entry in self.state):
            options["state"] = dict(_pairs("--state", self.state))
        if self.time_axis is not None:  # 0 would pass for a switch that is off
            options["time_axis"] = self.time_axis
        if self.buckets:
            options["buckets"] = _buckets(self.buckets)
        return options


def _given(flags: object) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value not in (None, False, [])}


def _pairs(flag: str, entries: Iterable[str]) -> Iterator[tuple[str, str]]:
    seen: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or not equals:
            raise Error(f"{flag} {entry!r} is not of the form NAME=VALUE")
        if seen.setdefault(name, value) != value:
            raise Error(f"{flag} gives {name} two values, {seen[name]!r} and {value!r}; give one")
        yield name, value


def parsed_facts(entries: Iterable[str]) -> dict[str, Any]:
    """A value stays text, since only its reader knows whether `0` is a number or a submodule's name."""
    from ..readers.request import typed_value

    facts: dict[str, Any] = {}
    for name, value in _pairs("--set", entries):
        fact, dotted, key = name.partition(".")
        if fact in facts and isinstance(facts[fact], dict) != bool(dotted):
            raise Error(f"--set gives {fact} both whole and entry by entry; give it one way")
        facts[fact] = {**facts.get(fact, {}), key: typed_value(value)} if dotted else value
    return facts


def _sizes(name: str, value: str) -> Any:
    points = value.lower().split(":")
    if len(points) not in (1, 3) or not all(re.fullmatch(r"[0-9]{1,18}(x[0-9]{1,18})*x?", point) for point in points):
        raise Error(
            f"--shape {name}={value} is not understood; for an axis give a size or MIN:OPT:MAX, as in batch=1:8:64, "
            "and for an input one shape or three, as in x=1x20x8 or x=1x5x8:4x20x8:8x50x8"
        )
    parsed = [[int(size) for size in point.split("x") if size] if "x" in point else int(point) for point in points]
    return parsed if len(parsed) == 3 else parsed[0]


def _buckets(value: str) -> bool | list[int]:
    switch = {"on": True, "true": True, "off": False, "false": False}
    if value.lower() in switch:
        return switch[value.lower()]
    if not re.fullmatch(r"[0-9]{1,9}(, *[0-9]{1,9})*", value):
        raise Error(f"--buckets {value!r} is not understood; give on, off or lengths, as in 16,32,64")
    return [int(length) for length in value.split(",")]
