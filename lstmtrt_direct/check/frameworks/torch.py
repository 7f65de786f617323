"""A PyTorch module, run by PyTorch."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...readers.examples import with_arrays
from ...readers.formats import Format
from ...readers.torch import WAY_FORWARD, files, internals
from ...readers.torch.arguments import Parameters
from ...readers.torch.borrowing import TensorCopies, borrowed
from ...readers.torch.eager import uncompiled
from ...readers.torch.modules import ModuleFacts, submodule_at
from ...readers.torch.state import ADVICE as STATE_ADVICE
from ...schema.base import NDArray
from ...schema.host_arrays import to_numpy
from .runner import FP32_BITS, QUANTISED_BITS, CannotRun, LayerResult, Probe, SourceRunner, leaves
from .torch_hooks import NarrowestFloat, recording_recurrent_layers, returning_every_layer, stable_sorts

_TF32_BITS = 11
_MANY_CALLS_LATER = 2**10 * 3**2 * 5**4 * 7  # a multiple of any period that people choose


def load_torch(path: Path, file_format: Format) -> Any:
    """These files are programs, and reading them has loaded them once already."""
    return (files.load_script if file_format is Format.TORCHSCRIPT else files.load_exported)(path)


class TorchRunner(SourceRunner):
    may_remember = True

    def __init__(self, source: Any, examples: tuple[Any, ...] | None, facts: Mapping[str, Any]) -> None:
        self._examples, self._constants = examples, ModuleFacts(constants=facts.get("constants", {})).constants
        if isinstance(source, torch.export.ExportedProgram):
            self._module: Any = _Call(source.module())
        elif isinstance(source, torch.nn.Module):
            module = submodule_at(source, facts.get("submodule"))
            self._module = _Call(module) if internals.is_script_module(module) else module
        else:
            self._module = _Call(source)
        self._portable = True  # on the CPU in true float32: on a GPU, cuDNN would use TF32
        self._plain_numbers = True
        self._ages = self._is_stable = False

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"PyTorch {torch.__version__} {'on the CPU' if self._portable else 'on the device of its weights'}"

    def run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        """Code that names a device or a type runs only where it is, and some takes a tensor for a number."""
        first_way, failures = (self._portable, self._plain_numbers), []
        for way in dict.fromkeys([first_way, *self._ways()]):
            self._portable, self._plain_numbers = way
            try:
                return self._run(calls)
            except Exception as error:  # the model's own code may raise anything
                failures.append(error)
        self._portable, self._plain_numbers = first_way
        raise failures[0]

    def advice(self, *, on_first_call: bool) -> str:
        if not on_first_call:
            cause = f"So it keeps state or is random; {STATE_ADVICE}."
        elif any(map(_is_number, leaves(self._examples))):
            cause = "A Python number or flag among the examples becomes a tensor; give it in constants= to keep it."
        else:
            cause = (
                "Look there for a test such as `type(x) is torch.Tensor` (isinstance works), a caught exception, "
                "or a write to memory that two tensors share."
            )
        return f"{cause}\n{WAY_FORWARD}"

    def sort_stably(self) -> bool:
        is_new, self._is_stable = not self._is_stable, True
        return is_new

    def aged(self) -> SourceRunner:
        other = copy.copy(self)
        other._ages = True
        return other

    def _ways(self) -> list[tuple[bool, bool]]:
        is_portable = self._placement() == (torch.device("cpu"), torch.float32)
        has_numbers = any(map(_is_number, leaves(self._examples)))
        return [(a, b) for a in (True, is_portable) for b in (True, not has_numbers)]

    def _run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        device, dtype = (torch.device("cpu"), torch.float32) if self._portable else self._placement()
        results: list[list[Any]] = []
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")  # about the model's own style, which is not what is being checked
            stack.enter_context(torch.no_grad())
            stack.enter_context(torch.random.fork_rng(devices=[]))
            stack.enter_context(uncompiled())
            snapshot = stack.enter_context(
                borrowed(self._module, TensorCopies(portable=self._portable), self._constants)
            )
            stack.enter_context(stable_sorts() if self._is_stable else nullcontext())
            start = snapshot.outline() if len(calls) > 1 else None
            for call in calls:
                if self._ages and len(results) == 2:
                    snapshot.advance_counters(_MANY_CALLS_LATER - 1)
                before = snapshot.outline() if 0 < len(results) == len(calls) - 1 else None
                args, kwargs = self._arguments(call, device, dtype)
                outputs = self._module(*args, **kwargs)
                results.append([_on_host(y, copy=len(calls) > 1) for y in leaves(outputs)])
            end = start and snapshot.outline()
            self.changed, self.unsettled = start != end, before is not None and before != end
        return results

    def _placement(self) -> tuple[Any, Any]:
        """The device and the float type of its weights."""
        tensors = (*self._module.parameters(), *self._module.buffers())
        first = next((each for each in tensors if each.is_floating_point()), torch.empty(0, dtype=torch.float32))
        return first.device, first.dtype

    def on_gpu(self, inputs: Sequence[NDArray], *, half: bool) -> Callable[[], Any]:
        """The bare call of a copy on the GPU, for timing."""
        dtype = torch.half if half else torch.float
        # deepcopy refuses tensors that were computed from parameters, as weight_norm's are.
        attributes = (item for each in self._module.modules() for item in vars(each).values())
        computed = {
            id(item): item.detach().clone()
            for item in leaves([item for item in attributes if not isinstance(item, dict)])
            if isinstance(item, torch.Tensor) and not item.is_leaf
        }
        module = copy.deepcopy(self._module, computed).eval().to("cuda", dtype).requires_grad_(False)
        args, kwargs = self._arguments(inputs, "cuda", dtype)
        return partial(module, *args, **kwargs)

    def _arguments(self, arrays: Sequence[NDArray], device: Any, float_type: Any) -> tuple[list[Any], dict[str, Any]]:
        remaining = iter(arrays)

        def like(example: Any) -> Any:
            array = next(remaining)
            if _is_number(example) and self._plain_numbers:
                return array.item()
            if array.dtype.kind == "i" and example is not None:
                array = array.astype(to_numpy(example, "an example").dtype)
            tensor = torch.from_numpy(np.array(array, order="C"))
            # Lengths are wanted on the CPU, and an example that is a tensor shows whether these are.
            place = example.device if isinstance(example, torch.Tensor) and not self._portable else device
            return tensor.to(place, float_type if tensor.is_floating_point() else None)

        if not self._examples:
            return [like(None) for _ in arrays], {}
        given = [with_arrays(each, lambda _, example: like(example), pack=_packed) for each in self._examples]
        program = self._module.program if isinstance(self._module, _Call) else self._module
        if isinstance(program, torch.fx.GraphModule):  # an exported program checks its arguments itself
            return given, dict(self._constants)
        function = getattr(program, "forward", None) or getattr(program, "forward__0", program)
        return Parameters(function, given, self._constants).bound(given)

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        with recording_recurrent_layers(self._module) as results:
            self._run([inputs])
        return results

    def significant_bits(self, inputs: Sequence[NDArray]) -> int:
        if any("_packed_params" in name or "_all_weight_values" in name for name, _ in self._module.named_modules()):
            return QUANTISED_BITS
        with NarrowestFloat() as seen:
            self._run([inputs])
        on_gpu = not self._portable and self._placement()[0].type != "cpu"
        return min(seen.bits, _TF32_BITS if on_gpu else FP32_BITS)

    @contextmanager
    def probed(self) -> Iterator[Probe]:
        if isinstance(self._module, _Call):
            raise CannotRun("hooks do not see into a scripted or exported program")
        with returning_every_layer(self._module) as places:
            yield Probe(self._module, self, places)


class _Call(torch.nn.Module):  # type: ignore[misc]
    """A scripted or exported program, as the part of a module that can be replaced by a copy."""

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.program = program

    def train(self, mode: bool = True) -> "_Call":
        if internals.is_script_module(self.program):  # an exported one has its mode built in
            self.program.train(mode)
        return self

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        # A scripted nn.LSTM has only its overloads, of which the first takes a tensor.
        method = self.program if hasattr(self.program, "forward") else getattr(self.program, "forward__0", self.program)
        return method(*arguments, **keywords)


def _is_number(example: Any) -> bool:
    return type(example) in (bool, int, float)


def _on_host(output: Any, *, copy: bool) -> NDArray:
    """A later call may write to the tensor that an earlier one returned."""
    array = to_numpy(output, "an output of the source")
    return array.copy() if copy else array


def _packed(example: Any, padded: Any, lengths: Any) -> Any:
    is_sorted = example.sorted_indices is None and bool((lengths[:-1] >= lengths[1:]).all())
    return torch.nn.utils.rnn.pack_padded_sequence(padded, lengths.cpu(), enforce_sorted=is_sorted)
