"""What the reader needs of PyTorch beyond its public, lasting interface. A new release is checked against this file.

TorchScript is deprecated, so every name of it is looked up when it is needed, and may be missing.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

# Set as a tensor subclass's __torch_function__, it leaves calls to the active mode.
NO_TORCH_FUNCTION = torch._C._disabled_torch_function_impl
# The attributes in which a module keeps what is registered with it, and those that are PyTorch's own business.
MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")
MODULE_BOOKKEEPING = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"}


def tensor_without_storage(cls: type, shape: Sequence[int], dtype: Any) -> Any:
    return torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype)


def outside_modes() -> AbstractContextManager[object]:
    """Inside it, PyTorch's functions do their real work."""
    context: AbstractContextManager[object] = torch._C.DisableTorchFunction()
    return context


def is_active(mode: Any) -> bool:
    """In this thread."""
    return mode in torch.overrides._get_current_function_mode_stack()


def replacing_ops(replacements: Mapping[Any, Callable[..., Any]]) -> AbstractContextManager[object]:
    """Inside it, these overloads of ATen ops are computed by other functions. Its first use takes a second or two."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Replacing(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
            return replacements.get(func, func)(*args, **(kwargs or {}))

    context: AbstractContextManager[object] = Replacing()
    return context


def chosen_by_flag(function: Any, kwargs: Mapping[str, Any]) -> Any:
    """Functions such as max_pool1d stand for one of two others, by a flag such as return_indices."""
    table = getattr(getattr(torch, "_jit_internal", None), "boolean_dispatched", {})
    if choices := table.get(function):
        return choices["if_true" if kwargs.get(choices["arg_name"]) else "if_false"]
    return function


def has_compiled_code() -> bool:
    """False if torch.compile has not even been loaded."""
    return "torch._dynamo" in sys.modules


def compiled_original(module: Any) -> Any:
    """The module that torch.compile has wrapped in this one, or None."""
    return dict(module.named_children()).get("_orig_mod")


def is_op(item: Any) -> bool:
    """Whether it is torch.ops.namespace.name, or one of its overloads."""
    return isinstance(item, torch._ops.OpOverload | torch._ops.OpOverloadPacket)


def op_behind(item: Any) -> Any:
    """The op that torch.library.custom_op has defined for a function, or else the item."""
    return getattr(item, "_opoverload", item)


def schema_of(overload: Any) -> Any:
    return overload._schema


def exported_result(program: Any, outputs: Sequence[Any]) -> Any:
    """An exported program's flat outputs, nested as its module returned them."""
    return torch.utils._pytree.tree_unflatten(outputs, program.call_spec.out_spec)


def packed_matrix(packed: Any) -> tuple[Any, Any]:
    """The quantised weight and the bias of a linear layer."""
    weight, bias = packed.__getstate__()[0][:2]
    return weight, bias


def packed_cell(packed: Any) -> Sequence[Any]:
    """The packed input and hidden matrices of a quantised recurrent layer."""
    matrices: Sequence[Any] = packed.__getstate__()[0][4]
    return matrices


def _is_a(item: Any, package: Any, name: str) -> bool:
    return issubclass(type(item), getattr(package, name, ()))


def is_script_module(item: Any) -> bool:
    return _is_a(item, getattr(torch, "jit", None), "ScriptModule")


def is_script_function(item: Any) -> bool:
    return _is_a(item, torch, "ScriptFunction")


def is_script_method(item: Any) -> bool:
    return _is_a(item, torch, "ScriptMethod")


def script_callables() -> list[type[Callable[..., Any]]]:
    """The classes of scripted functions and methods."""
    return [getattr(torch, name) for name in ("ScriptFunction", "ScriptMethod") if hasattr(torch, name)]


def script_method(owner: Any, name: str) -> Any:
    """The compiled method of a ScriptModule, or of one that scripted code holds, or None."""
    compiled = owner._c if is_script_module(owner) else owner
    return compiled._get_method(name) if compiled._has_method(name) else None


def script_attribute(owner: Any, name: str) -> Any:
    return owner.getattr(name) if isinstance(owner, torch._C.ScriptModule) else getattr(owner, name)


def script_parameters(node: Any) -> Sequence[Any]:
    """Those of the op that a node of a TorchScript graph calls."""
    parameters: Sequence[Any] = torch._C.parse_schema(node.schema()).arguments
    return parameters
