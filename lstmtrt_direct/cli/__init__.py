"""The `lstmtrt` command. A verb imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from .. import __version__
from . import bench, build, convert, doctor, export_triton, inspect, migrate, run, verify
from .verb import as_command

app = typer.Typer(
    help="Recurrent models from Keras, PyTorch and TensorFlow 1, straight into TensorRT.",
    epilog="The exit status is 0 on success, 1 if outputs differ, and 2 for bad input or usage.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for _verb in (
    inspect.inspect, convert.convert, build.build, run.run, verify.verify, bench.bench, migrate.migrate,
    export_triton.export_triton, doctor.doctor,
):  # fmt: skip
    app.command()(as_command(_verb))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lstmtrt {__version__}")
        raise typer.Exit


@app.callback()
def _common_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    app(prog_name="lstmtrt")
