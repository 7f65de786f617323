"""The layout of .keras and .weights.h5 files: groups that follow attributes, with layers named by class and count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...._errors import Error, Unsupported
from ....schema.base import NDArray
from ..layer import Layer
from ..layers.attention import PROJECTIONS, MultiHeadAttention
from .hdf5 import Contents

# Keras 2.12 and 2.13 reach a model's layers through the second name.
_LAYER_LISTS = ("layers", "_layer_checkpoint_dependencies")


@dataclass
class _Group:
    """Only groups with arrays below them are kept, since versions differ in the empty ones and in the numbering."""

    groups: dict[str, "_Group"] = field(default_factory=dict)
    arrays: dict[str, NDArray] = field(default_factory=dict)

    def lists(self, path: str = "") -> dict[str, list[NDArray]]:
        """The arrays here and below, by group."""
        own = [self.arrays[name] for name in sorted(self.arrays, key=lambda name: (len(name), name))]
        found = {path: own} if own else {}
        for name, group in self.groups.items():
            found |= group.lists(f"{path}/{name}")
        return found


def load(model: Layer, contents: Contents) -> None:
    root = _Group()
    for path, array in contents.arrays.items():
        *parents, name = path.split("/")
        group = root
        for parent in parents:
            group = group.groups.setdefault(parent, _Group())
        group.arrays[name] = array
    _Loader().load(model, root)


class _Loader:
    def __init__(self) -> None:
        self.loaded: list[Layer] = []

    def load(self, layer: Layer, group: _Group) -> None:
        for attribute, part in layer.parts().items():
            names = _LAYER_LISTS if attribute == "layers" else (attribute,)
            inner = next((group.groups[name] for name in names if name in group.groups), _Group())
            if isinstance(part, Layer):
                self.load(part, inner)
            else:
                self._load_list(part, inner)
        if not layer.parts():
            twin = None if group.lists() else self._twin(layer)
            layer.load(twin.weights() if twin else _own_arrays(layer, group))
            self.loaded.append(layer)

    def _load_list(self, layers: Sequence[Layer], group: _Group) -> None:
        saved: dict[str, list[_Group]] = {}
        for name in sorted(group.groups, key=lambda name: (len(name), name)):
            saved.setdefault(re.sub(r"_\d+$", "", name), []).append(group.groups[name])
        owners = [layer for layer in layers if layer.weighted()]
        kinds = [_group_name(layer) for layer in owners]
        for index, (layer, kind) in enumerate(zip(owners, kinds)):
            left, wanted = saved.get(kind, []), kinds[index:].count(kind)
            # A layer that is shared between models is saved only where it is met first.
            is_shared = len(left) < wanted and all(self._twin(owner) for owner in layer.weighted())
            if 0 < len(left) < wanted and not is_shared and layer.weight_names() is None:
                raise Unsupported(f"the file does not tell which {layer.saved.kind} has weights; read the live model")
            self.load(layer, left.pop(0) if left and not is_shared else _Group())
        if extra := [kind for kind, left in saved.items() if left]:
            raise Error(
                f"the file has weights for more {extra[0]} layers than the architecture has; do they belong together?"
            )

    def _twin(self, layer: Layer) -> Layer | None:
        config = layer.saved.entry["config"]
        return next((other for other in self.loaded if other.saved.entry["config"] == config), None)


def _group_name(layer: Layer) -> str:
    name = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", layer.saved.kind.rpartition(">")[2])
    return re.sub(r"_\d+$", "", re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower())


def _own_arrays(layer: Layer, group: _Group) -> list[NDArray]:
    lists = group.lists()
    if isinstance(layer, MultiHeadAttention):
        paths = [path for part in PROJECTIONS for path in lists if f"{part}_dense" in path]
    elif len(lists) > 1:
        raise Unsupported(
            f"{layer} keeps weights in layers of its own, whose order this format does not record; "
            "read the live model, or save it as .h5"
        )
    else:
        paths = list(lists)
    return [array for path in paths for array in lists[path]]
