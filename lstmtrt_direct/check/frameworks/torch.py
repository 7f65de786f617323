"""A PyTorch module, run by PyTorch."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ...readers.formats import Format
from ...schema.base import NDArray
from .runner import LayerResult, leaves


def load_torch(path: Path, file_format: Format) -> Any:
    """These files are programs, and reading them has loaded them once already."""
    from ...readers.torch import files

    return (files.load_script if file_format is Format.TORCHSCRIPT else files.load_exported)(path)


class TorchRunner:
    def __init__(self, source: Any, examples: tuple[Any, ...] | None, submodule: str | None) -> None:
        from ...readers.torch.modules import submodule_at

        self._torch = torch = import_module("torch")
        self.description = f"PyTorch {torch.__version__} on the CPU"
        self._examples = examples
        if isinstance(source, torch.export.ExportedProgram):
            self._module = source.module()
        else:
            self._module = (
                self._cpu_copy(submodule_at(source, submodule)) if isinstance(source, torch.nn.Module) else source
            )

    def _cpu_copy(self, module: Any) -> Any:
        """A copy for evaluation in true float32: on a GPU, cuDNN would use TF32."""
        attributes = (item for each in module.modules() for item in vars(each).values())
        # deepcopy refuses tensors that were computed from parameters, as weight_norm's are.
        computed = {
            id(item): item.detach().clone()
            for item in leaves([item for item in attributes if not isinstance(item, dict)])
            if isinstance(item, self._torch.Tensor) and not item.is_leaf
        }
        return copy.deepcopy(module, computed).cpu().float().eval()

    def run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        with self._torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the model's own style, which is not what is being checked
            return [list(leaves(self._module(*self._arguments(call)))) for call in calls]

    def on_gpu(self, inputs: Sequence[NDArray], *, half: bool) -> Callable[[], Any]:
        """The bare call of a copy on the GPU, for timing."""
        dtype = self._torch.half if half else self._torch.float
        module = copy.deepcopy(self._module).to("cuda", dtype).requires_grad_(False)
        return partial(
            module, *self._arguments(inputs, lambda x: x.to("cuda", dtype if x.is_floating_point() else None))
        )

    def _arguments(self, arrays: Sequence[NDArray], place: Callable[[Any], Any] = lambda x: x) -> Sequence[Any]:
        tensors = [place(self._torch.tensor(x.copy())) for x in arrays]
        return tensors if self._examples is None else [*_refilled(self._examples, iter(tensors))]

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        """A stack shows only its last sequence, but the final h of every layer and direction."""
        results: list[LayerResult] = []

        def record(name: str, module: Any, _: object, outputs: Any) -> None:
            y, h = outputs[0], next(leaves(outputs[1]))
            directions = ("forward", "backward")[: 1 + module.bidirectional]
            for row, final in enumerate(h):
                layer, side = divmod(row, len(directions))
                label = f"{name}, layer {layer}" if module.num_layers > 1 else name
                if layer == module.num_layers - 1 and isinstance(y, self._torch.Tensor):
                    half = y.chunk(len(directions), -1)[side].numpy()
                    results.append(LayerResult(label, directions[side], half, int(module.batch_first)))
                results.append(LayerResult(label, directions[side], final.numpy(), None))

        for name, module in getattr(self._module, "named_modules", list)():
            if isinstance(module, self._torch.nn.RNNBase):
                module.register_forward_hook(partial(record, name or type(module).__name__))
        self.run([inputs])
        return results


def _refilled(nest: Any, tensors: Iterator[Any]) -> Any:
    """The examples' nest, with the next tensor in the place of each array."""
    if isinstance(nest, dict):
        return {key: _refilled(part, tensors) for key, part in nest.items()}
    if isinstance(nest, tuple | list) and any(hasattr(leaf, "shape") for leaf in leaves(nest)):
        parts = [_refilled(part, tensors) for part in nest]
        return type(nest)(*parts) if hasattr(nest, "_fields") else type(nest)(parts)
    return nest if nest is None else next(tensors)
