"""Live modules, ScriptModules and exported programs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from pydantic import Field

from ..._errors import Error
from ...schema import Model
from ..request import Facts, Request
from . import internals
from .arguments import Parameters
from .axes import with_notes_on_limits
from .borrowing import borrowed_for_reading
from .constants import Constants
from .dispatch import Dispatcher
from .eager import CodeFailure, run_module
from .exported import recorded_examples, run_exported, user_inputs
from .loops.attempts import with_rolled_loops
from .program import Program, computed_alike
from .script import Interpreter
from .shadowing import with_shadows
from .single_sizes import Resized, with_single_sizes
from .spelling import with_sizes_as_text


class FunctionFacts(Facts):
    constants: dict[str, Any] = Field(default_factory=dict)


class ModuleFacts(FunctionFacts):
    submodule: str | None = None


def read_module(module: Any, request: Request) -> Model:
    if isinstance(module, torch.export.ExportedProgram):
        return _read_exported(module, request)
    if internals.is_script_function(module):
        stated = request.facts(FunctionFacts, "a TorchScript function").constants
        return _read_script(module, request, partial(Constants, {}, {}), stated)
    if not isinstance(module, torch.nn.Module):
        raise Error(f"cannot read a {type(module).__name__}; give a module, an exported program or a state_dict")
    facts = request.facts(ModuleFacts, "a PyTorch module")
    module = submodule_at(module, facts.submodule)
    if internals.is_script_module(module):
        return _read_script_module(module, request, facts.constants)
    examples = request.given_examples or _own_examples(module)
    read = partial(_read_eager, module, Parameters(module.forward, examples, facts.constants), examples)
    try:
        model = with_shadows(read)
    except CodeFailure as failure:  # some code, such as a compiled extension, takes nothing but plain ints
        place, _, _ = str(failure).partition(": ")
        model = with_shadows(partial(read, f"{place}: the code needs plain numbers as sizes"))
    return model if request.given_examples else model.model_copy(update={"example_sizes": {}})


def _read_eager(module: Any, parameters: Parameters, examples: Sequence[Any], why_fixed: str | None = None) -> Model:
    source = f"PyTorch module {type(module).__name__}"
    run = partial(run_module, module, parameters)

    def attempt(resized: Resized) -> Model:
        with borrowed_for_reading(module, parameters.constants):
            program = Program(run, parameters.names, Constants.of(module), source, why_fixed, module, resized)
            return program.read(examples)

    def read(resized: Resized) -> Model:
        rolled = partial(with_rolled_loops, partial(attempt, resized))
        return with_sizes_as_text(rolled, lambda a, b: computed_alike(a.graph, b.graph))

    return with_notes_on_limits(with_single_sizes(read))


def submodule_at(module: Any, path: str | None) -> Any:
    while (
        isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel)
        or internals.compiled_original(module) is not None
    ):
        module = internals.compiled_original(module) or module.module
    found = dict(module.named_modules(remove_duplicate=False))
    if (path or "") not in found:
        raise Error(f"there is no submodule {path!r}; there are {_listed([name for name in found if name])}")
    return found[path or ""]


def _listed(names: Sequence[str], most: int = 20) -> str:
    shallow_first = sorted(names, key=lambda name: name.count("."))
    return ", ".join(shallow_first[:most]) + (", ..." if len(names) > most else "") or "none"


def _own_examples(module: Any) -> tuple[Any, ...]:
    if not isinstance(module, torch.nn.RNNBase):
        raise Error("a PyTorch module does not record its inputs; give example_inputs, or --io on the command line")
    return (torch.zeros(2, 3, module.input_size),)


def _read_script_module(module: Any, request: Request, stated: Mapping[str, Any]) -> Model:
    methods = list(filter(None, (internals.script_method(module, name) for name in ("forward", "forward__0"))))
    parts = [name for name, _ in module.named_children()]
    advice = f"to read a part of the module, state submodule as one of: {_listed(parts)}"
    if not methods:
        raise Error(f"the TorchScript module has no forward method; {advice}")
    try:
        return _read_script(methods[0], request, partial(Constants.of, module), stated)
    except Error as error:
        if parts and "submodule" not in request.stated:
            error.args = (f"{error}\n({advice})",)
        raise


def _read_script(
    function: Any, request: Request, constants: Callable[[], Constants], stated: Mapping[str, Any]
) -> Model:
    names = [each.name for each in function.schema.arguments[internals.is_script_method(function) :]]
    if not request.given_examples:
        wanted = ", ".join(names)
        raise Error(
            f"TorchScript does not record the shapes of ({wanted}); give example_inputs, or --io on the command line"
        )
    parameters = Parameters(function, request.given_examples, stated)

    def run(dispatch: Dispatcher, given: list[Any]) -> Any:
        return Interpreter(dispatch).call(function, *parameters.bound(given))

    def attempt(resized: Resized) -> Model:
        program = Program(run, parameters.names, constants(), "TorchScript", resized=resized)
        return program.read(request.given_examples or ())

    return with_notes_on_limits(with_single_sizes(lambda resized: with_rolled_loops(partial(attempt, resized))))


def _read_exported(program: Any, request: Request) -> Model:
    request.facts(Facts, "an exported program")
    examples = request.examples or recorded_examples(program)
    names = [node.name for node in user_inputs(program)]
    model = Program(partial(run_exported, program), names, Constants.of(program), "torch.export program").read(examples)
    return model if request.examples else model.model_copy(update={"example_sizes": {}})
