"""The layout of .keras and .weights.h5 files: groups that follow attributes, with layers named by class and count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...._errors import Error, Unsupported
from ....schema.base import NDArray
from ..layer import Layer
from ..layers import Refused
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
    """A layer that is shared between models is saved only where it is met first."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[str, str], list[Layer]] = {}

    def load(self, layer: Layer, group: _Group) -> None:
        for attribute, part in layer.parts().items():
            names = _LAYER_LISTS if attribute == "layers" else (attribute,)
            inner = next((group.groups[name] for name in names if name in group.groups), _Group())
            if isinstance(part, Layer):
                self.load(part, inner)
            else:
                self._load_list(part, inner)
        if layer.parts():
            return
        namesakes = self._loaded.setdefault(layer.saved.identity, [])
        if not group.groups and len(namesakes) == 1:
            layer.load(namesakes[0].weights())
        else:
            layer.load(_own_arrays(layer, group))
            namesakes.append(layer)

    def _load_list(self, layers: Sequence[Layer], group: _Group) -> None:
        saved: dict[str, list[_Group]] = {}
        for name in sorted(group.groups, key=lambda name: (len(name), name)):
            saved.setdefault(re.sub(r"_\d+$", "", name), []).append(group.groups[name])
        owners = [layer for layer in layers if layer.weighted()]
        by_kind: dict[str, list[Layer]] = {}
        for layer in owners:
            by_kind.setdefault(_group_name(layer), []).append(layer)
        missing = {kind: len(same) - len(saved.get(kind, ())) for kind, same in by_kind.items()}
        if extra := [kind for kind in saved if missing.get(kind, -1) < 0]:
            raise Error(f"the file holds weights for more {extra[0]} layers than the architecture has")
        for layer in owners:
            kind = _group_name(layer)
            left, is_shared = saved.get(kind, []), missing[kind] > 0 and self._was_met(layer)
            in_doubt = sum(map(self._was_met, by_kind[kind])) > missing[kind] if is_shared else False
            if left and missing[kind] and (in_doubt or layer.weight_names() is None) and not isinstance(layer, Refused):
                raise Unsupported(f"the file does not tell whether {layer} has weights of its own; read the live model")
            missing[kind] -= is_shared
            by_kind[kind].pop(0)
            self.load(layer, left.pop(0) if left and not is_shared else _Group())

    def _was_met(self, layer: Layer) -> bool:
        return all(owner.saved.identity in self._loaded for owner in layer.weighted())


def _group_name(layer: Layer) -> str:
    name = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", layer.saved.kind.rpartition(">")[2])
    return re.sub(r"_\d+$", "", re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower())


def _own_arrays(layer: Layer, group: _Group) -> list[NDArray]:
    lists = {} if isinstance(layer, Refused) else group.lists()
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
