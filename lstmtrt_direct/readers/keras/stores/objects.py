"""TensorFlow 2 checkpoints, whose variables hang on a graph of objects that follows the layers' attributes."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...._errors import Error, Unsupported
from ...._limits import MAX_UNPACKED_BYTES, check_limit
from ....schema.base import NDArray
from ...tensorflow.files.checkpoint import Checkpoint
from ..layer import Layer
from ..layers import Refused

_WEIGHTED = re.compile(r"layer_with_weights-(\d+)")


def load(model: Layer, prefix: Path, names: Mapping[str, Any] | None, what: str) -> None:
    """`names` are the layers' by their paths from "root". Without them, layers are taken in order."""
    with ExitStack() as cleanup:
        try:
            objects = _Objects(Checkpoint(prefix, cleanup), names)
        except Error as error:
            raise Error(f"{what} are missing or damaged: {error}") from None
        try:
            objects.load(model, 0 if names else objects.only_model())
        except (ValueError, LookupError) as error:
            raise Error(f"{what} are another model's, or damaged: they lack {error}") from None


class _Objects:
    def __init__(self, checkpoint: Checkpoint, names: Mapping[str, str] | None) -> None:
        self._checkpoint, self._nodes = checkpoint, checkpoint.objects()
        self._total_bytes = 0
        self._names = None if names is None else {self._node_at(path): name for path, name in names.items()}

    def only_model(self) -> int:
        """The root, or what a tf.train.Checkpoint holds beside the optimiser."""
        candidates = {0: "the root"} if self._layers(0) else {node: name for name, node in self._children(0).items()}
        models = {node: name for node, name in candidates.items() if self._layers(node)}
        if len(models) != 1:
            found = f"several models ({', '.join(models.values())})" if models else "no Sequential or functional model"
            raise Unsupported(
                f"the checkpoint holds {found} of tf.keras; restore it in your own code, and give the live model or a "
                "function that returns it as file.py:function"
            )
        return next(iter(models))

    def load(self, layer: Layer, node: int) -> None:
        children = self._children(node)
        for attribute, part in layer.parts().items():
            if isinstance(part, Layer):
                self.load(part, children[attribute])
            elif attribute == "cells":
                for cell, inner in zip(part, self._members(children[attribute]), strict=True):
                    self.load(cell, inner)
            else:
                for child, inner in self._paired(layer, part, node):
                    self.load(child, inner)
        if layer.parts() or not layer.weighted() or isinstance(layer, Refused):
            return
        variables = [] if layer.saved.kind == "IntegerLookup" else self._variables(layer, children)
        layer.load([self._array(self._key(each)) for each in variables])

    def _paired(self, model: Layer, layers: Sequence[Layer], node: int) -> list[tuple[Layer, int]]:
        if self._names is not None:
            by_name = {
                self._names.get(inner): inner
                for name, inner in self._children(node).items()
                if name.startswith("layer")
            }
            return [
                (each, by_name[each.saved.name]) for each in layers if each.weighted() and not isinstance(each, Refused)
            ]
        # Every layer has a number, but a Sequential's input layer may be missing from the architecture.
        numbered = {name: inner for name, inner in self._children(node).items() if re.fullmatch(r"layer-\d+", name)}
        saved = [numbered[f"layer-{at}"] for at in range(len(numbered))]
        pairs = list(zip(reversed(layers), reversed(saved)))
        with_weights = set(self._layers(node))
        unclaimed = with_weights - {
            inner for each, inner in pairs if each.weighted() or each.saved.kind == "IntegerLookup"
        }
        if unclaimed or any(each.weighted() for each in layers[: len(layers) - len(pairs)]):
            raise Error(
                f"{model} has {len(layers)} layers, of which {sum(bool(each.weighted()) for each in layers)} have "
                f"weights, but the checkpoint has {len(saved)} and {len(with_weights)}; check that they belong together"
            )
        return [(each, inner) for each, inner in pairs if each.weighted()]

    def _layers(self, node: int) -> list[int]:
        return [inner for name, inner in self._children(node).items() if _WEIGHTED.fullmatch(name)]

    def _variables(self, layer: Layer, children: dict[str, int]) -> list[int]:
        if "variables" in children:
            return self._members(children["variables"])
        # Only a SavedModel with traces has such a list. Elsewhere the attributes are all that is left.
        names = layer.weight_names()
        if names is None and len(children) > 1:
            raise Unsupported(f"these files do not record the order of the weights of {layer}; give the live model")
        if names is None:
            return list(children.values())
        attributes = self._children(children["cell"]) if "cell" in children else children
        paths = [name.rpartition("/") for name in names]
        return [(self._children(children[f"_{part}_dense"]) if part else attributes)[name] for part, _, name in paths]

    def _children(self, node: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._nodes[node].children}

    def _members(self, node: int) -> list[int]:
        children = self._children(node)
        return [children[name] for name in sorted(children, key=int)]

    def _node_at(self, path: str) -> int | None:
        node: int | None = 0
        for name in path.split(".")[1:]:
            node = None if node is None or not 0 <= node < len(self._nodes) else self._children(node).get(name)
        return node

    def _key(self, node: int) -> Any:
        return self._nodes[node].attributes[0].checkpoint_key

    def _array(self, key: str) -> NDArray:
        array = self._checkpoint[key]
        self._total_bytes += array.nbytes
        check_limit("the size of all weights", self._total_bytes, MAX_UNPACKED_BYTES)
        return array
