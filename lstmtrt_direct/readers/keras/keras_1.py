"""Rewrites the architectures and weights of Keras 1 as those of Keras 2."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._errors import Unsupported
from ...schema.base import NDArray
from .layer import Layer
from .layers.convolution import Conv
from .version import Version

_CLASSES = {"Convolution1D": "Conv1D", "Convolution2D": "Conv2D", "TimeDistributedDense": "Dense"}
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate", "dot": "Dot"}
_SETTINGS = {
    "input_dtype": "dtype", "bias": "use_bias", "inner_activation": "recurrent_activation", "nb_filter": "filters",
    "filter_length": "kernel_size", "subsample_length": "strides", "subsample": "strides", "stride": "strides",
    "border_mode": "padding", "pool_length": "pool_size", "p": "rate", "sigma": "stddev", "length": "size",
}  # fmt: skip
_DROPPED = re.compile(r"(.*_)?init|consume_less|dropout_[WU]|input_length")
_CHANNELS = {"th": "channels_first", "tf": "channels_last"}
# The order in which a layer lists its gates' weights, three for each, and the order of Keras 2.
_GATES = (("icfo", "ifco"), ("zrh", "zrh"))


def shows_keras_1(entry: Any) -> bool:
    match entry:
        case {"config": {"init": _} | {"input_dtype": _}}:
            return True
        case {"config": {"layers": list(layers)}} | {"config": list(layers)}:
            return any(map(shows_keras_1, layers))
    return False


def upgraded(entry: Any) -> Any:
    """What has no counterpart is left as it is, for the parser to refuse."""
    match entry:
        case {"class_name": "Sequential", "config": [{"class_name": "Merge"}, *_]}:
            return {**entry, "class_name": "Model", "config": _as_graph(entry)}
        case {"class_name": "Sequential", "config": list(layers)}:
            return {**entry, "config": list(map(upgraded, layers))}
        case {"class_name": "Model", "config": {"layers": list(layers)} as settings}:
            return {**entry, "config": {**settings, "layers": list(map(upgraded, layers))}}
        case {"class_name": "Merge", "config": {"mode": str(mode)} as settings} if mode in _MERGES:
            own = {"concat": {"axis": settings.get("concat_axis", -1)}, "dot": {"axes": settings.get("dot_axes", -1)}}
            return {**entry, "class_name": _MERGES[mode], "config": {"name": settings.get("name"), **own.get(mode, {})}}
        case {"class_name": str(kind), "config": dict(settings)}:
            return {**entry, "class_name": _CLASSES.get(kind, kind), "config": _settings(kind, settings)}
    return entry


def with_joined_gates(weights: Sequence[tuple[str, NDArray]]) -> list[tuple[str, NDArray]]:
    """Keras 1 keeps W, U and b for each gate of a recurrent layer, and names a weight layer_role."""
    joined, at = [], 0
    while at < len(weights):
        owner, role = re.fullmatch(
            r"(?s)(.*?)(?:_([WUb](?:_\w)?|gamma|beta|running_\w+|alphas))?(?::\d+)?", weights[at][0]
        ).groups()  # type: ignore[union-attr]
        saved, wanted = next((each for each in _GATES if role == f"W_{each[0][0]}"), ("", ""))
        arrays = [array for _, array in weights[at : at + 3 * len(saved)]]
        if (
            not saved
            or len(arrays) < 3 * len(saved)
            or any(each.shape != arrays[n % 3].shape or not each.ndim for n, each in enumerate(arrays))
        ):
            joined.append((f"{owner}/{role}", weights[at][1]))
            at += 1
            continue
        for part, name in enumerate("WUb"):
            joined.append((f"{owner}/{name}", np.concatenate([arrays[3 * saved.index(g) + part] for g in wanted], -1)))
        at += len(arrays)
    return joined


def backend_of(weight_names: Sequence[str]) -> str:
    """Keras 1 does not record it, but only TensorFlow numbers the names of its variables."""
    return "tensorflow" if any(re.search(r":\d+$", name) for name in weight_names) else "theano"


def reorder_kernels(model: Layer, version: Version) -> None:
    for layer in model.walk():
        if not isinstance(layer, Conv) or (kernel := layer.weights()[0]).ndim != 4:
            continue
        window, strides, _ = layer.geometry()
        if (
            version.backend == "theano"
            and layer.padding == "same"
            and (max(strides) > 1 or any(n % 2 == 0 for n in window))
        ):
            raise Unsupported(f"{layer} was trained on Theano, which pads an even or strided window in its own way")
        filters_first = layer.data_format == "channels_first" or (layer.rank == 1 and kernel.shape[:2] != (*window, 1))
        kernel = kernel.transpose(2, 3, 1, 0) if filters_first else kernel
        layer.load([kernel[:, 0] if layer.rank == 1 else kernel, *layer.weights()[1:]])


def _settings(kind: str, saved: dict[str, Any]) -> dict[str, Any]:
    settings = {_SETTINGS.get(key, key): value for key, value in saved.items() if not _DROPPED.fullmatch(key)}
    if kind != "Embedding":
        settings.pop("input_dim", None)
        if "output_dim" in settings:
            settings["units"] = settings.pop("output_dim")
    if "batch_input_shape" not in settings:
        settings.pop("dtype", None)
    if "layer" in settings:
        settings["layer"] = upgraded(settings["layer"])
    if "nb_row" in settings:
        settings["kernel_size"] = [settings.pop("nb_row"), settings.pop("nb_col", None)]
    if ordering := settings.pop("dim_ordering", None):
        settings["data_format"] = _CHANNELS.get(str(ordering), ordering)
    if kind == "BatchNormalization" and settings.get("mode") == 0:  # the others use each batch's own statistics
        del settings["mode"]
    return settings


def _as_graph(model: dict[str, Any]) -> dict[str, Any]:
    """A Sequential may start by merging other Sequentials. Its file lists all their layers as its own."""
    layers: dict[str, Any] = {}

    def add(entry: Any, sources: Sequence[str]) -> str:
        name = str(entry["config"].get("name"))
        layers.setdefault(name, {**entry, "name": name, "inbound_nodes": [[[each, 0, 0] for each in sources]]})
        return name

    def last_of(branch: Any) -> str:
        first, *others = _members(branch)
        if first["class_name"] == "Merge":
            name = add(upgraded(first), [last_of(each) for each in first["config"].get("layers") or ()])
        else:
            declared = {key: first["config"].get(key) for key in ("batch_input_shape", "input_dtype")}
            own = {"name": f"{first['config'].get('name')}_input", **declared}
            name = add(upgraded(first), [add(upgraded({"class_name": "InputLayer", "config": own}), [])])
        for entry in others:
            name = add(upgraded(entry), [name])
        return name

    output = last_of(model)
    inputs = [[name, 0, 0] for name, entry in layers.items() if entry["class_name"] == "InputLayer"]
    return {"layers": list(layers.values()), "input_layers": inputs, "output_layers": [[output, 0, 0]]}


def _members(branch: Any) -> Iterator[dict[str, Any]]:
    match branch:
        case {"class_name": "Sequential", "config": [_, *_] as layers} if all(map(_is_layer, layers)):
            return iter(list[dict[str, Any]](layers))
    raise Unsupported("a Merge at the start of a Sequential takes something other than Sequentials")


def _is_layer(entry: Any) -> bool:
    return isinstance(entry, dict) and "class_name" in entry and isinstance(entry.get("config"), dict)
