"""The older HDF5 layout: one flat list of weights for each layer of the outermost model."""

import re
from collections.abc import Sequence

from ...._errors import Error
from ....schema.base import NDArray
from .. import keras_1
from ..layer import Layer
from ..version import Version
from .hdf5 import Contents

Named = tuple[str, NDArray]
_NEVER_TRAINED = ("moving_mean", "moving_variance", "mean", "variance", "count")


def root_of(contents: Contents) -> str | None:
    """The group that lists the layers, if the file has this layout."""
    return next((path for path in ("", "model_weights") if "layer_names" in contents.attributes.get(path, ())), None)


def groups(contents: Contents, root: str) -> dict[str, list[Named]]:
    """The weights of each layer that has some."""
    found: dict[str, list[Named]] = {}
    for layer in contents.attributes[root]["layer_names"]:
        group = f"{root}/{layer}".lstrip("/")
        if "weight_names" not in contents.attributes.get(group, ()):
            raise Error(f"the weights of layer {layer!r} are missing; the file is damaged")
        for name in contents.attributes[group]["weight_names"]:
            if (array := contents.arrays.get(f"{group}/{name}")) is None:
                raise Error(f"the weight {name!r} of layer {layer!r} is missing; the file is damaged")
            found.setdefault(layer, []).append((name, array))
    return found


def load(model: Layer, contents: Contents, root: str, version: Version) -> None:
    saved = groups(contents, root)
    if version.major == 1:
        saved = {name: keras_1.with_joined_gates(weights) for name, weights in saved.items()}
    # Only its name tells whether a custom layer has weights.
    layers = [
        layer
        for layer in model.children()
        if any(each.weight_names() or layer.saved.name in saved for each in layer.weighted())
    ]
    if len(layers) != len(saved):
        raise Error(
            f"the architecture has {len(layers)} layers with weights ({_few([each.saved.name for each in layers])}), "
            f"but the file has {len(saved)} ({_few(list(saved))}); check that they belong together"
        )
    # Keras goes by position, so that names may differ. Where they are the same names, they are surer.
    same_names = {layer.saved.name for layer in layers} == set(saved)
    for layer, name in zip(layers, saved):
        _share_out(layer, saved[layer.saved.name if same_names else name], version)
    if version.major == 1:
        keras_1.reorder_kernels(model, version)


def _share_out(layer: Layer, weights: Sequence[Named], version: Version) -> None:
    owners = layer.weighted()
    if len(owners) == 1:
        shares: list[list[NDArray]] = [[array for _, array in weights]]
    else:
        shares = _by_name(layer, weights) or _by_position(layer, weights, version)
    for owner, share in zip(owners, shares):
        owner.load(share)


def _by_name(layer: Layer, weights: Sequence[Named]) -> list[list[NDArray]] | None:
    """Each owner's weights, if their names settle it. Names do not depend on what was frozen."""
    shares: list[list[NDArray]] = []
    taken: dict[int, object] = {}
    for owner, scopes in _scopes(layer, ()):
        names = owner.weight_names()
        for scope in scopes:
            indices = [index for index, (name, _) in enumerate(weights) if scope in name.split("/")[:-1]]
            if indices:
                break
        if names is not None and len(indices) != len(names):
            return None
        # A weight may have two owners only if they are one shared layer.
        if any(taken.setdefault(index, owner.saved.identity) != owner.saved.identity for index in indices):
            return None
        shares.append([weights[index][1] for index in indices])
    return shares if len(taken) == len(weights) else None


def _scopes(layer: Layer, outer: tuple[str, ...]) -> list[tuple[Layer, tuple[str, ...]]]:
    """Each owner, with the names that its weights may bear: its own, or those of the wrappers around it."""
    found = [(layer, (layer.saved.name, *outer))] if layer.weighted()[:1] and not layer.parts() else []
    for attribute, part in layer.parts().items():
        for child in [part] if isinstance(part, Layer) else part:
            direction = attribute.removesuffix("layer")
            inherited = () if attribute == "layers" else (f"{direction}{child.saved.name}", layer.saved.name, *outer)
            found += _scopes(child, inherited)
    return found


def _by_position(layer: Layer, weights: Sequence[Named], version: Version) -> list[list[NDArray]]:
    """Keras lists all trainable weights, and then all others."""
    owners = layer.weighted()
    if unknown := [owner for owner in owners if owner.weight_names() is None]:
        raise Error(f"the file does not tell which weights of {layer} are those of {unknown[0]}; read the live model")
    slots = [(owner, name) for owner in owners for name in owner.weight_names() or ()]
    if len(slots) != len(weights):
        raise Error(
            f"{layer} needs {len(slots)} weights, but has {len(weights)}, of shapes "
            f"{_few([str(array.shape) for _, array in weights])}; check that they belong to this architecture"
        )
    if not (version.is_standalone and version.number >= (2, 3)):
        slots.sort(key=lambda slot: not slot[0].saved.trainable or slot[1] in _NEVER_TRAINED)
    roles = {name.rpartition("/")[2] for _, name in slots}
    shares: dict[int, list[NDArray]] = {id(owner): [] for owner in owners}
    for (owner, name), (saved_name, array) in zip(slots, weights):
        role = re.sub(r"(_\d+)*(:\d+)?$", "", saved_name.rpartition("/")[2])
        if role in roles and not name.endswith(role):
            raise Error(f"the file has {saved_name!r} where {owner} needs its {name}; read the live model")
        shares[id(owner)].append(array)
    return list(shares.values())


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
