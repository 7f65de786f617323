"""lstmtrt bench"""

from .._errors import located
from .flags import BuildFlags, SourceFlags
from .verb import Result


def bench(source: SourceFlags, options: BuildFlags) -> Result:
    """Build an engine, and time it on the GPU beside the source.

    Example: lstmtrt bench model.py:make --example 1x100x40
    """
    from ..api.bench import bench as measure
    from ..api.loaded_model import LoadedModel
    from .console import metering

    task = source.task(**options.options())
    with metering() as meter:
        meter.stage(f"Reading {task.source}")
        loaded = LoadedModel.read(task)
        meter.stage("Building and timing")
        with located(task.source):
            timings = measure(loaded.source, loaded.example_inputs(), **task.for_reader, **task.options)
    return Result([timings], timings.to_dict())
