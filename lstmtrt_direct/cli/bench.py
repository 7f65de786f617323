"""lstmtrt bench"""

from .._errors import located
from .flags import BuildFlags, SourceFlags
from .verb import Result


def bench(source: SourceFlags, options: BuildFlags) -> Result:
    """Build an engine and time it on the GPU."""
    from ..check.bench import bench as measure
    from .console import metering
    from .subject import Subject

    task = source.task(**options.options())
    with metering() as meter:
        meter.stage(f"Reading {task.source}")
        subject = Subject.read(task)
        meter.stage("Building and timing")
        with located(task.source):
            timings = measure(subject.source, subject.example_inputs(), **task.for_reader, **task.options)
    return Result([timings], timings.to_dict())
