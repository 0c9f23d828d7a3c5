"""The command's entry point: its subcommands, and how mistakes are reported."""

import os
import runpy
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from zoo.errors import ZooError
from zoo_cli import demo, learn, models, serve, use

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo.demo)
app.command("list")(models.list_)
app.command("import")(models.import_)
app.command()(models.shrink)
for command in (learn.train, use.translate, use.chat, use.answer, use.embed, use.attention, use.align, learn.evaluate):
    app.command()(command)
for serving_command in (serve.export, serve.serve, serve.query):
    app.command()(serving_command)


@app.callback()
def zoo(
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Run this Python file first, to register architectures.")
    ] = None,
) -> None:
    """Train seq2seq and attention models, watch their attention, and serve them with TF Serving."""
    for path in plugin or ():
        runpy.run_path(str(path))


def main() -> None:
    """Run the command. A user's mistake ends it with a line or two, and no traceback."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except ZooError as error:
        sys.exit(f"zoo: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        sys.exit(f"zoo: {error.filename}: {error.strerror}." if error.filename else f"zoo: {error}.")


if __name__ == "__main__":
    main()
