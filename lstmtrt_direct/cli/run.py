"""lstmtrt run"""

from enum import Enum
from typing import Annotated

from typer import Option

from .._errors import Error
from .flags import BuildFlags, SourceFlags
from .verb import Result


class Place(str, Enum):
    GPU = "gpu"
    SIMULATE = "simulate"
    REFERENCE = "reference"


def run(
    source: SourceFlags,
    options: BuildFlags,
    out: Annotated[
        str | None, Option("-o", "--out", metavar="OUT.npz", help="Write the inputs and the outputs to this file.")
    ] = None,
    on: Annotated[
        Place | None, Option(help="Where to run. The default is gpu if there is one, or else simulate.")
    ] = None,
) -> Result:
    """Run a plan or a model on the inputs in --io.

    Example: lstmtrt run model.plan --io io.npz -o result.npz
    """
    from ..api.description import shape_text
    from ..api.running import choose_runner, preview, save_io
    from .console import metering, section, text

    task = source.task(**options.options())
    if not task.io:
        raise Error("there is nothing to run on; give --io IO.npz, written with np.savez(path, in_0=x)")
    with metering() as meter:
        runner = choose_runner(task, on and on.value, meter.stage)
        inputs, expected = runner.io
        outputs = runner.run(inputs)
    rows = [(name, y.dtype, shape_text(y.shape), preview(y)) for name, y in outputs.items()]
    shown = [text(runner.description, "bold"), *section("Outputs", ("",) * 4, rows)]
    if expected:
        shown += [text(""), text(f"The outputs in {task.io} were not compared with these; lstmtrt verify does that.")]
    if out:
        save_io(out, inputs, list(outputs.values()), (*runner.files, task.io))
        shown += [text(""), text(f"Wrote {out}", "bold")]
    listed = [{"name": name, "dtype": str(y.dtype), "shape": list(y.shape)} for name, y in outputs.items()]
    return Result(shown, {"ran_on": runner.place, "outputs": listed, "path": out})
