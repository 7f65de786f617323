"""Tables for the description of a model or a plan."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import RenderableType

from ..api.description import Data, shape_text
from ..runtime.summary import runner_text
from .console import section, text


def show_model(model: Data) -> list[RenderableType]:
    layers = [(each["name"], ", ".join(each["ops"]), *_layer_sizes(each)) for each in model["layers"]]
    cells = [row for each in model["cells"] for row in _cell_rows(each)]
    fixed = [(f"axis {each['axis']} of {each['input']}", each["reason"]) for each in model["fixed_axes"]]
    return [
        text(f"{model['source'] or 'A model'}, {model['parameters']:,} parameters", "bold"),
        *_show_signature(model),
        *section("Layers", ("Name", "Ops", "Output shape", "Parameters"), layers),
        *section("Cells", ("", ""), cells),
        *section("Decoders", ("", ""), [(each["layer"], _settings(each, "layer")) for each in model["decoders"]]),
        *section("Loops", ("", ""), [(each["layer"], _settings(each, "layer")) for each in model["loops"]]),
        *section("Fixed axes", ("", ""), fixed),
        *section("Notes", ("", ""), [(note["kind"], note["text"]) for note in model["notes"]]),
    ]


def show_plan(plan: Data) -> list[RenderableType]:
    capability = plan["compute_capability"]
    gpus = f"GPUs of compute capability {capability}" if capability else "any GPU that it supports, from Ampere on"
    ranges = [(axis, *sizes) for axis, sizes in plan["ranges"].items()]
    layers = [(each["place"], each["cell"], runner_text(each["runs_on"], each["reason"])) for each in plan["layers"]]
    return [
        text(f"The plan is for {plan['tensorrt']}, on {gpus}, in {plan['precision']}.", "bold"),
        *_show_signature(plan),
        *section("Shape ranges", ("Axis", "Min", "Opt", "Max"), ranges),
        *section("Recurrent layers", ("Name", "Cell", "Runs on"), layers),
        *section("Notes", ("",), [(note,) for note in plan["notes"]]),
        *section("Bucket lengths", ("",) * len(plan["buckets"]), [plan["buckets"]] if plan["buckets"] else []),
    ]


def _show_signature(data: Data) -> Iterator[RenderableType]:
    for title, key in (("Inputs", "inputs"), ("Outputs", "outputs"), ("State, carried between calls", "state")):
        yield from section(title, ("",) * 3, [(p["name"], p["dtype"], shape_text(p["shape"])) for p in data[key]])
    yield from section("Conditions on sizes", ("",), [(condition,) for condition in data["conditions"]])


def _layer_sizes(layer: Data) -> tuple[str, str]:
    shapes = ", ".join(dict.fromkeys(map(shape_text, layer["shapes"])))
    return shapes, f"{layer['parameters']:,}" if layer["parameters"] else ""


def _cell_rows(cell: Data) -> list[tuple[str, str]]:
    conventions = cell["conventions"]
    held = [f"from {conventions['framework']}"] if conventions["framework"] else []
    if cell["kind"] != "rnn" and conventions["gate_order"]:
        held.append(f"with the gate order {conventions['gate_order']}")
    lines = [
        f"{cell['kind'].upper()}, {cell['direction']}, {cell['input_size']} inputs, {cell['hidden_size']} units",
        _settings(cell["equations"]),
        ", ".join(held),
        *conventions["changes"],
    ]
    return [("" if index else cell["layer"], line) for index, line in enumerate(lines) if line]


def _settings(settings: Mapping[str, Any], *left_out: str) -> str:
    kept = {name.replace("_", " "): value for name, value in settings.items() if name not in left_out}
    return "; ".join(name if value is True else f"{name} {value}" for name, value in kept.items())
