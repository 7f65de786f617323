"""Takes out of each Scan node whatever need not wait for the step before."""

from ...schema import Builder, Graph, Model, Value, ops
from ...schema.sizes import Sizes
from .cells import StepBuilder
from .hoisting import Hoister


def hoist_from_scans(model: Model) -> Model:
    """The same function with the same ports."""
    if not any(isinstance(node.op, ops.Scan) for node in model.graph.walk()):
        return model
    return Model(**{**vars(model), "graph": _hoisted(model.graph, Builder()), "conditions": model.all_conditions()})


def _hoisted(graph: Graph, builder: Builder) -> Graph:
    builder.sizes = Sizes()  # the ports are settled
    values: dict[int, Value] = {port.value: builder.input(port.name, port.dtype, port.shape) for port in graph.inputs}
    used = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
    for node in graph.nodes:
        op, inputs = node.op, [values[value] for value in node.inputs]
        if op.subgraph:
            op = op.with_subgraph(_hoisted(op.subgraph, StepBuilder()))
        with builder.at(node.origin):
            if isinstance(op, ops.Scan):
                wanted = [index for index, value in enumerate(node.outputs) if value in used]
                results = Hoister(builder, op, inputs).results(wanted)
                values.update(zip((node.outputs[index] for index in wanted), results))
            else:
                values.update(zip(node.outputs, builder.apply(op, *inputs)))
    return builder.graph([values[value] for value in graph.outputs])
