"""The ``flipbound`` command and its exit statuses."""

import atexit
import gc
import logging
import os
import sys
import threading
from typing import Annotated

import typer

import flipbound
from flipbound.cli import (
    audit,
    bounds,
    demo,
    fit,
    metric,
    poison,
    predict,
    reproduce,
    review,
    sanitize,
    stress,
    tradeoff,
    transfer,
)
from flipbound.cli.running import BAD_INPUT, CHECK_FAILED, as_private_as_inputs
from flipbound.cli.terminal import Teller, tell, watched
from flipbound.errors import InputError, VerificationError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    bounds.bounds,
    audit.audit,
    metric.metric,
    review.verify,
    review.report,
    review.explain,
    poison.poison,
    transfer.transfer,
    fit.fit,
    predict.predict,
    tradeoff.tradeoff,
    stress.stress,
    sanitize.sanitize,
    demo.demo,
):
    app.command()(as_private_as_inputs(command))
app.add_typer(reproduce.app, name="reproduce")
logging.getLogger("flipbound").addHandler(Teller())


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"flipbound {flipbound.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Prove how many training labels must be flipped to change a linear classifier's decision."""


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        app(arguments, prog_name="flipbound")
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        tell(f"Error: {error}")
        return BAD_INPUT
    except OSError as error:
        tell(f"Error: {error}.")
        return BAD_INPUT
    except MemoryError:
        tell("Error: the memory ran out. Use fewer rows, columns or --jobs; finished work is saved.")
        return BAD_INPUT
    except VerificationError as error:
        tell(f"Check failed: {error}.")
        return CHECK_FAILED
    return 0


def main() -> None:
    # Imports and large files make millions of objects that stay. Looking through them for cycles takes a fifth of a
    # short run, and again when it ends.
    gc.set_threshold(100_000, 50)
    atexit.register(gc.freeze)
    (sys.stdout, output), (sys.stderr, _) = watched(sys.stdout), watched(sys.stderr)
    status = run()
    sys.stdout.flush()
    sys.stderr.flush()
    if output.loss and status != BAD_INPUT:
        tell(f"Error: Cannot write all of the output: {output.loss}. Free some space or send it elsewhere.")
        status = BAD_INPUT
    if any(thread.name.startswith("flipbound") for thread in threading.enumerate()):
        # Work that outlived the deadline has nothing to save, and Python would wait for it.
        os._exit(status)
    sys.exit(status)
