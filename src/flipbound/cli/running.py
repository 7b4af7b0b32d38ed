"""What commands do before and after their work."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from flipbound.cli.terminal import show, tell
from flipbound.errors import InputError
from flipbound.utils.privacy import derived_from

if TYPE_CHECKING:  # --help does not wait for NumPy
    from flipbound._metric.results import MetricRequirement, MetricResults
    from flipbound.runs.requirement import Requirement
    from flipbound.runs.results import Results

CHECK_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130  # the last is the shell's convention for Ctrl-C


def require_targets(target_ids: tuple[Any, ...], file: Path) -> None:
    if not target_ids:
        raise InputError(
            f"{file.name} gives no target rows. Name a file of targets after the training file, "
            "or mark some rows 'test' in a column and pass --split."
        )


def seen_from(folder: Path, file: Path) -> str:
    """Make the path relative, so that a run folder that is passed on shows little of this machine."""
    folder, file = folder.resolve(), file.resolve()
    return Path(os.path.relpath(file, folder) if folder.drive == file.drive else file).as_posix()


def conclude(results: Results | MetricResults, train: Path, out: Path) -> None:
    """Show the summary and the commands to go on with."""
    from flipbound.data.formats.file import format_of

    folder, noun, (id, example) = shlex.quote(str(out)), results._item_noun, results._example
    which = f"--{'budget' if noun == 'budget' else 'target'} {shlex.quote(str(id))}"
    commands = [f"report {folder}", f"verify {folder}", f"explain {folder} {which}"]
    if len(example.flips) and format_of(train) != "stata":  # which is read but not written
        commands.append(f"poison {folder} {which} --out {shlex.quote('poisoned-' + train.name)}")
    show(f"{results}\n\nEvery {noun} is in {out / 'results.csv'}. Next:")
    show("\n".join(f"  flipbound {command}" for command in commands))
    show(f"\n{out} holds the training rows and any targets. Share it only with those who may see them.")
    if any(item.status == "cut short" for item in results):
        tell("The same command resumes this run.")
    if results.interrupted:
        raise typer.Exit(INTERRUPTED)


def enforce(requirement: Requirement | MetricRequirement) -> None:
    """Give the verdict, and exit with 1 unless the requirement is met."""
    (show if requirement.met else tell)(str(requirement))
    if not requirement.met:
        raise typer.Exit(CHECK_FAILED)


def as_private_as_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Make what a command writes as private as its inputs: every path but ``--out``, or the files in it."""

    @wraps(command)
    def guarded(**given: Any) -> None:
        paths = [value for name, value in given.items() if isinstance(value, Path) and name != "out"]
        inside = [file for path in paths if path.is_dir() for file in path.glob("[!.]*") if file.is_file()]
        with derived_from([*paths, *inside]):
            command(**given)

    return guarded
