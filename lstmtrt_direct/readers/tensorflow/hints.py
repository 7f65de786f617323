"""Completes a refusal with all the ops that have no translation, and with inputs that were seen to avoid them."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from ..._errors import Error, Unsupported
from ..request import Request
from .candidates import untranslatable
from .declared import describe
from .endpoints import Endpoints, endpoints_of
from .facts import GraphFacts
from .graph import TfGraph
from .scope import NoTranslator
from .text.ends import is_numeric, is_of_feature_columns, reads_text

Reader = Callable[[Request], object]


def explained(
    error: Unsupported, graph: TfGraph, endpoints: Endpoints, request: Request, facts: GraphFacts, read: Reader
) -> Unsupported:
    places: dict[str, list[str]] = defaultdict(list)
    for node in untranslatable(endpoints.graph, endpoints.needed):
        places[node.op].append(node.name)
    has_text = any(reads_text(endpoints.graph, endpoints.graph[each]) for each in endpoints.needed)
    if not places and not has_text and all(is_numeric(graph, each) for each in endpoints.inputs):
        return error
    parts = [] if isinstance(error, NoTranslator) else [str(error)]
    if places:
        listed = [
            f"{op} ({', '.join(names[:8])}{f' and {len(names) - 8} more' * (len(names) > 8)})"
            for op, names in places.items()
        ]
        parts.append(f"these ops have no translation: {', '.join(listed)}")
    remedy = _other_inputs(graph, endpoints, request, facts, read)
    return Unsupported(
        f"{'; also, '.join(parts)}. {remedy or 'Cut the graph short of them, with outputs=[...] or inputs=[...]'}"
    )


def _other_inputs(graph: TfGraph, tried: Endpoints, request: Request, facts: GraphFacts, read: Reader) -> str | None:
    try:
        cut = endpoints_of(graph, request, facts, tried.defaults, for_a_hint=True)
    except Error:
        return None
    if set(cut.inputs) == set(tried.inputs):
        return None
    names = [str(each) for each in cut.inputs]
    shapes = "; ".join(describe(graph, each) for each in cut.inputs)
    hint = f"Cut off the front end with inputs={names} ({shapes})"
    hint += ", which leaves out the feature columns and their embeddings" * any(map(is_of_feature_columns, names))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            read(replace(request, inputs=tuple(names), examples=None))
    except NoTranslator:  # some come after the first weights, where a front end has ended
        return None
    except Error as next_step:
        return f"{hint}. One more step is then needed: {next_step}"
    return hint
