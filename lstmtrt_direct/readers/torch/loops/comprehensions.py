"""`torch.stack([f(x[:, t]) for t in range(time)])`, as one loop without a state.

No variable holds the list while it grows, so it comes to hold two entries: step 0 and a symbolic step. That is safe
only if the text shows that the list goes nowhere but into `stack` or `cat`, where the two become all the steps.
"""

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ....schema import Dim
from ....schema.matching import ancestry, op_of
from ..dispatch import Dispatcher
from ..size import as_python
from ..source import is_arithmetic
from ..tensor import TracedTensor
from .attempts import Unroll, current_attempt
from .cutting import Cutter, Varying
from .indices import StepIndex
from .rolling import unrolled_indices, written_weights
from .slots import snapshot


class Comprehension(NamedTuple):
    function: str  # the one that takes the list, as the code names it
    is_argument: bool  # and is not assigned to a variable first
    variables: frozenset[str]


def comprehensions(function: ast.FunctionDef) -> Iterator[tuple[int, Comprehension]]:
    """By line, those that are the first argument of a call and are used nowhere else."""
    nodes = list(ast.walk(function))
    callers = {node.args[0]: node.func for node in nodes if isinstance(node, ast.Call) and _takes_an_axis(node)}
    loops = [node.iter for node in nodes if isinstance(node, ast.comprehension | ast.For)]
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    uses: dict[ast.AST, ast.AST] = {}
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name) as target], value=ast.ListComp() as value) if name not in shared:
                uses[value] = _only_use(function, name, target, node) or value
    for node in nodes:
        if isinstance(node, ast.ListComp) and len(node.generators) == 1 and not node.generators[0].ifs:
            lines, use = range(node.lineno, (node.end_lineno or 0) + 1), uses.get(node, node)
            if use in callers and sum(each.lineno in lines for each in loops) == 1:
                names = frozenset(each.id for each in ast.walk(node.generators[0].target) if isinstance(each, ast.Name))
                yield from ((line, Comprehension(ast.unparse(callers[use]), use is node, names)) for line in lines)


def _takes_an_axis(call: ast.Call) -> bool:
    """Whether it takes nothing else after its first argument."""
    others = [*call.args[1:], *(each.value for each in call.keywords)]
    is_plain = all(each.arg in ("dim", "axis") for each in call.keywords) and all(map(is_arithmetic, others))
    return bool(call.args) and is_plain


def _only_use(function: ast.FunctionDef, name: str, target: ast.AST, assignment: ast.Assign) -> ast.AST | None:
    """The one place that can read this assignment: the variable's only other mention, or `a = f(a)` just after."""

    def mentions(node: ast.AST) -> list[ast.AST]:
        return [each for each in ast.walk(node) if getattr(each, "id", None) == name and each is not target]

    for node in ast.walk(function):
        for block in (getattr(node, field, None) for field in ("body", "orelse")):
            if isinstance(block, list) and assignment in block[:-1]:
                match block[block.index(assignment) + 1]:
                    case ast.Assign(targets=[ast.Name(id=again)], value=value) if again == name:
                        return found[0] if len(found := mentions(value)) == 1 else None
    return found[0] if len(found := mentions(function)) == 1 else None


def comprehension_indices(
    dispatch: Dispatcher, site: Hashable, count: Dim, roots: Callable[[], list[Any]], found: Comprehension
) -> Iterator[Any]:
    cx, attempt = dispatch.cx, current_attempt()
    assert attempt
    if (unrolled := unrolled_indices(cx, site, count)) is not None:
        yield from unrolled
        return

    def everything() -> object:
        slots = snapshot(roots(), without=found.variables)
        return {route: slot.summary for route, slot in slots.items()}

    def stacked(entries: Sequence[Any]) -> TracedTensor | None:
        first, last = entries
        if not type(first) is type(last) is TracedTensor or first.dtype != last.dtype or last.rows_of:
            raise Unroll("its entries are no plain tensors of one type")
        output = Varying(cx.value(last), cx.value(first))
        if not found.is_argument and not any(index.is_in(op_of(each)) for each in ancestry([output.new])):
            return None
        if output.new.type != output.first.type:
            raise Unroll("the shape of its entries changes from step to step")
        index.settle_conditions()
        result = Cutter(cx, index, [], [output]).results()[output]
        index.close()
        attempt.running.remove(site)
        return TracedTensor.of(result, last.dtype)

    attempt.begin(site)
    index = StepIndex(cx, count)
    attempt.depth += 1
    try:
        yield 0
        before, weights = everything(), written_weights(dispatch)
        yield as_python(cx, index.symbol)
    finally:
        attempt.depth -= 1
    index.check_open()
    if everything() != before or not weights.items() <= written_weights(dispatch).items():
        raise Unroll("a step of a comprehension changes something")
    attempt.unstacked.append(stacked)
