"""The ``rbbm`` command. A module for each subcommand parses, calls and prints."""

import io
import sys
import warnings
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated, Any

import typer

from rbbm import __version__
from rbbm._text import visible
from rbbm.cli import files, options, output, terms
from rbbm.cli.anneal import anneal
from rbbm.cli.fit import fit
from rbbm.cli.info import info
from rbbm.cli.predict import predict
from rbbm.cli.reproduce import reproduce
from rbbm.cli.rlct import RlctCommand, rlct
from rbbm.cli.select import select
from rbbm.cli.verify import verify
from rbbm.diagnostics import Question

# Typer exports only this subclass of the error for a bad command line.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# The names after the first in `--columns x y` arrive as extra arguments.
_of_a_table = partial(
    app.command, cls=options.SectionedCommand, context_settings={"allow_extra_args": True}
)
_of_a_table(short_help="Find the groups in a table, and label its rows.")(fit)
_of_a_table(short_help="Label the rows of a table with a saved model.")(predict)
_of_a_table(short_help="Print the table of sizes of a mixture, and choose one.")(select)
_of_a_table(
    short_help="Follow a Gaussian mixture as its kernels narrow, and choose their width by the "
    "network information criterion (NIC)."
)(anneal)
app.command(
    short_help="Compute the learning coefficient λ of a function: its real log canonical "
    "threshold (RLCT).",
    cls=RlctCommand,
    context_settings={"ignore_unknown_options": True},  # a formula may start with a minus sign
)(rlct)
app.command(short_help="Check the certificate of a learning coefficient.")(verify)
app.command(short_help="Redraw the figures of the two papers, and test their claims.")(reproduce)
app.command(short_help="Print the version, the instruction set and the number of threads.")(info)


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
    """How complex is a mixture, or another singular model, really?

    Start with rbbm fit FILE. For a command's options and an example: rbbm COMMAND --help.
    """


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {visible(message)}", file=sys.stderr)


def _run() -> int:
    """A command's files go into place together once it has succeeded, and then it prints."""
    printed = io.StringIO()
    with files.Outputs() as outputs:
        try:
            with redirect_stdout(printed):
                status = app(sys.argv[1:] or ["--help"], "rbbm", standalone_mode=False) or 0
        except Exception:
            output.deliver(printed.getvalue())
            raise
        if not status:
            outputs.commit()
        return status if output.deliver(printed.getvalue()) else 1


def main() -> None:
    """Run the command line. A user's mistake gives a message and status 1, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        try:
            sys.exit(_run())
        except KeyboardInterrupt:  # Typer gives the same status while the command itself runs
            sys.exit(130)
        except _UsageError as error:
            message = f"{error.format_message().rstrip('.')}; see --help"
        except Question as question:
            sys.exit("\n".join(map(visible, terms.lines_of(question, sys.argv[1:]))))
        except (ValueError, OSError, MemoryError) as error:
            message = terms.text_of(error) or "out of memory"
    sys.exit("error: " + visible(message.strip().replace("\n", " ")))
