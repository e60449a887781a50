"""The ``rbbm`` command. A module for each subcommand parses, calls and prints."""

import io
import sys
import warnings
from typing import Annotated, Any

import typer

from rbbm import __version__
from rbbm.cli.anneal import anneal
from rbbm.cli.info import info
from rbbm.cli.reproduce import reproduce
from rbbm.cli.rlct import RlctCommand, rlct
from rbbm.cli.select import select
from rbbm.cli.verify import verify

# Typer exports only this subclass of the error for a bad command line.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# The names after the first in `--columns x y` arrive as extra arguments.
app.command(context_settings={"allow_extra_args": True})(anneal)
app.command(context_settings={"allow_extra_args": True})(select)
app.command()(reproduce)
app.command()(verify)
app.command()(info)
# A formula may start with a minus sign.
app.command(cls=RlctCommand, context_settings={"ignore_unknown_options": True})(rlct)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rbbm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """How complex is a mixture, or another singular model, really?"""


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Run the command line. A user's mistake gives a message and status 1, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Typer ends quietly on a closed pipe, provided that no output is left for the exit.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        try:
            sys.exit(app(sys.argv[1:] or ["--help"], "rbbm", standalone_mode=False) or 0)
        except _UsageError as error:
            sys.exit(f"error: {error.format_message().rstrip('.')}; see --help")
        except (ValueError, OSError, MemoryError) as error:
            sys.exit(f"error: {' '.join(str(error).splitlines()) or 'out of memory'}")
