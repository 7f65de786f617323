"""CUDA source -> machine code, by NVRTC. It needs no GPU and no CUDA toolkit, and keeps its results on disk."""

from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Any

from .._errors import Error
from ..schema import Activation
from ..system.caches import CacheEntry
from .variants import Variant

_C_TYPES = {"float32": "float", "float16": "Half", "int32": "int", "int64": "i64", "bool": "unsigned char"}


def compile_layer(variant: Variant, target: str) -> bytes:
    """`target` is "sm_86" for machine code, or "compute_86" for PTX."""
    return compile_source("layer.cu", target, _config(variant))


def compile_source(name: str, target: str, config: str = "") -> bytes:
    sources = {**_sources(), "config.cuh": config}
    entry = CacheEntry("cuda", name, target, _checked(_nvrtc().nvrtcVersion()), sorted(sources.items()))
    if not (code := entry.load()):
        entry.store(code := _compiled(name, sources, target))
    return code


@cache
def why_no_compiler() -> str | None:
    try:
        _nvrtc().nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        return "NVRTC was not found; pip install nvidia-cuda-nvrtc, or nvidia-cuda-nvrtc-cu12 with CUDA 12"
    return None


def known_architectures() -> list[int]:
    return list(_checked(_nvrtc().nvrtcGetSupportedArchs())[0])


def _compiled(name: str, sources: dict[str, str], target: str) -> bytes:
    nvrtc = _nvrtc()
    names, texts = [each.encode() for each in sources], [each.encode() for each in sources.values()]
    (program,) = _checked(nvrtc.nvrtcCreateProgram(sources[name].encode(), name.encode(), len(names), texts, names))
    try:
        options = [f"--gpu-architecture={target}".encode(), b"--std=c++17", b"-default-device", b"--disable-warnings"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = _fetched(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode().strip("\0\n")
            raise Error(f"NVRTC could not compile {name} for {target}: {log}")
        if target.startswith("compute"):
            return _fetched(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return _fetched(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _config(variant: Variant) -> str:
    layer = variant.layer
    constants = {
        "CELL": f"CellKind::{layer.form}",
        "HIDDEN": layer.hidden,
        "INPUT": layer.fused_input,
        "CELLS": layer.cells,
        "GATE_ACTIVATION": _activation(layer.gate_activation),
        "ACTIVATION": _activation(layer.activation),
        "PEEPHOLES": int(layer.peepholes),
        "CELL_CLIP": _float(layer.cell_clip or 0),
        "PADDING": f"Padding::{layer.padding}",
        "REPEATS_OUTPUT": int(layer.repeats_output),
        "TRUE_FP32": int(layer.precision == "fp32"),
        "STATE_PARTS": layer.state_parts,
        "STATE_IN_BF16": int(layer.state_in_bf16),
        "TEAM_BLOCKS": variant.team_blocks,
        "BLOCK_TILES": variant.block_tiles,
        "SPLITS": variant.splits,
        "INPUT_WARPS": variant.input_warps,
        "INTERLEAVED": int(variant.interleaved),
        "FIXED_SHARED_BYTES": variant.fixed_shared_bytes,
        "TILE_SHARED_BYTES": variant.tile_shared_bytes,
    }
    types = {"InputType": layer.input_type, "OutputType": layer.output_type, "PaddingType": layer.padding_type}
    cluster = "__cluster_dims__(TEAM_BLOCKS, 1, 1)" if variant.exchange == "cluster" else ""
    return "\n".join(
        [
            *(f"constexpr auto {name} = {value};" for name, value in constants.items()),
            *(f"using {name} = {_C_TYPES[dtype]};" for name, dtype in types.items()),
            f'#define EXCHANGE_HEADER "exchange_{variant.exchange}.cuh"',
            f'#define INPUT_HEADER "input_{"fused" if layer.fused_input else "precomputed"}.cuh"',
            f"#define CLUSTER_DIMS {cluster}\n",
        ]
    )


def _activation(activation: Activation) -> str:
    return f"Activation{{Function::{activation.name}, {_float(activation.alpha)}, {_float(activation.beta)}}}"


def _float(value: float) -> str:
    """An infinite bound of a clip becomes the largest float, since C++ has no literal for it."""
    return f"{min(max(float(value), -3.4e38), 3.4e38):.9e}f"


@cache
def _sources() -> dict[str, str]:
    return {path.name: path.read_text("utf-8") for path in (files(__package__) / "cuda").iterdir()}


def _nvrtc() -> Any:
    return import_module("cuda.bindings.nvrtc")


def _fetched(program: Any, get_size: Any, get: Any) -> bytes:
    content = bytes(_checked(get_size(program))[0])
    _checked(get(program, content))
    return content


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0]:
        raise Error(f"NVRTC failed with {result[0].name}")
    return result[1:]
