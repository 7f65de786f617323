"""One step of a while loop, traced once with a stand-in for each loop variable."""

from collections.abc import Callable, Iterable, Sequence

from ...._errors import Error, Unsupported
from ....schema import Value
from ....schema.matching import ancestry, chained, dependants, operands, uniform, with_number
from ..control_flow import Frame, LoopVariable, is_array_flow, lengthening
from ..graph import TensorRef, TfNode
from ..ops import Result
from ..ops.tensor_arrays import Filling, Handle, Stacked, Written, contents
from ..pending import Carried
from ..scope import Scope


class Body(Scope):
    """Variables and inputs are looked at only when something needs them: a training graph's loops have many more."""

    def __init__(self, outer: Scope, frame: Frame, enter: Callable[[Value], Value] = lambda value: value) -> None:
        super().__init__(outer.reading, outer.translate_loop)
        self.outer, self.frame, self._enter = outer, frame, enter
        self.variables: dict[Value, LoopVariable] = {}  # by their stand-ins
        self._by_merge = {variable.merge: variable for variable in frame.variables}
        self._initial: dict[LoopVariable, Value] = {}

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        if node.op == "Enter":
            result = self.outer.result(node.input(0))
            return [self._enter(result) if isinstance(result, Value) else result]
        if node.name not in self._by_merge:
            return super().evaluate(node)
        variable = self._by_merge[node.name]
        if lengthening(self.graph, variable):
            raise Unsupported(f"each step reads {variable.merge!r} and lengthens it, but a state must keep its shape")
        first = self.outer.result(variable.initial)
        if isinstance(first, Handle) or (isinstance(first, Written) and first.size is None):
            return [Filling(first.size)]
        if isinstance(first, Stacked | Written):
            return [Stacked(self._carried(variable, self.initial(variable)))]
        if is_array_flow(self.graph, variable):
            return [Filling(None)]
        return [self.stand_in(variable, self.initial(variable))]

    def stand_in(self, variable: LoopVariable, like: Value) -> Value:
        self.given[TensorRef(variable.merge)] = self._carried(variable, like)
        return self.given[TensorRef(variable.merge)]

    def _carried(self, variable: LoopVariable, like: Value) -> Value:
        (carried,) = self.builder.apply(Carried(types=(like.type,)))
        self.variables[carried] = variable
        return carried

    def initial(self, variable: LoopVariable) -> Value:
        if variable not in self._initial:
            self._initial[variable] = self._enter(_whole(self.outer, variable.initial))
        return self._initial[variable]

    def current(self, variable: LoopVariable) -> Value:
        return _whole(self, TensorRef(variable.merge))

    def updated(self, variable: LoopVariable) -> Value:
        """What a variable is in the next step."""
        old, new = self.current(variable), _whole(self, variable.next)
        if (old.kind, old.rank) != (new.kind, new.rank):
            raise Error(f"the loop variable {variable.merge!r} is {old} in one step and {new} in the next")
        for before, after in zip(old.shape, new.shape):
            self.builder.sizes.same(before, after, f"the shapes of {variable.merge!r} in one step and the next")
        return new

    def written(self, variable: LoopVariable) -> Written | None:
        """What each step adds, if the variable is a TensorArray."""
        result = self.result(variable.next)
        if isinstance(self.outer.result(variable.initial), Stacked | Written):
            raise Unsupported("it is given a TensorArray that is not empty")
        if not isinstance(result, Written):
            return None
        is_in_turn = result.keeps_last_only or self.is_counter(result.index)
        if result.before is not self.result(TensorRef(variable.merge)) or not is_in_turn:
            raise Unsupported("it does not write its TensorArray once in each step, at the index of that step")
        return result

    def is_counter(self, value: Value) -> bool:
        """Whether the value is 0 in the first step, 1 in the second, and so on."""
        variable = self.variables.get(value)
        if variable is None or value.kind != "int" or value.rank or uniform(self.initial(variable)) != 0:
            return False
        return self.is_count_so_far(self.updated(variable), value)

    def is_count_so_far(self, value: Value, counter: Value | None = None) -> bool:
        """Whether the value is a counter plus one."""
        found = with_number(value, "add")
        return (
            found is not None
            and found[1] == 1
            and (found[0] is counter or (counter is None and self.is_counter(found[0])))
        )

    def varying(self, roots: Iterable[Value]) -> list[Value]:
        """The roots' ancestors that may differ from step to step, each after its inputs."""
        return dependants(roots, self.variables.__contains__)

    def states(self, roots: Iterable[Value], update: Callable[[Value], Value | None]) -> dict[Value, Value]:
        """The variables that the roots depend on, in this step or by way of earlier ones, with their updates."""
        found: dict[Value, Value] = {}

        def inputs(value: Value) -> Sequence[Value]:
            if value in self.variables and (new := update(value)) is not None:
                found[value] = new
                return [new]
            return value.inputs

        ancestry(roots, inputs)
        return found

    def bounds(self) -> tuple[list[Value], list[Value]]:
        """The loop's condition: the limits that its counters must stay under, and its other parts."""
        limits, others = [], []
        for part in chained(self.value(self.frame.condition), "and"):
            counter, limit = next(operands(part, "less"), (part, part))
            if self.is_counter(counter) and not self.varying([limit]):
                limits.append(limit)
            else:
                others.append(part)
        return limits, others


def _whole(scope: Scope, tensor: TensorRef) -> Value:
    """A tensor, or all the elements of a TensorArray."""
    elements = contents(scope.result(tensor))
    return scope.value(tensor) if elements is None else elements
