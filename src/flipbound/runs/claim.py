"""Take a folder for a run: start it, resume it, mend it, or refuse it as another run's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from flipbound.errors import InputError, VerificationError
from flipbound.runs.archive import Archive
from flipbound.runs.folder import RunFolder
from flipbound.runs.manifest import Manifest, differences, manifest_bytes, manifest_of
from flipbound.runs.note import CheckNote
from flipbound.runs.run import Run
from flipbound.utils.output import PARTIAL, failing_to_write, require_writable
from flipbound.utils.privacy import restrict

LOCK = ".lock"

R = TypeVar("R", bound=Run)
log = logging.getLogger(__name__)


def require_run_folder(path: Path) -> None:
    """Refuse at once a place where no run could be written."""
    with failing_to_write(path):
        if not (path / "run.json").exists() and path.exists() and not _is_empty(path):
            raise InputError(f"{path} exists and is not a run folder. Choose a new or empty folder.")
    require_writable(path / "run.json")


def _is_empty(path: Path) -> bool:
    return path.is_dir() and all(child.name == LOCK or child in _partials(path) for child in path.iterdir())


def _partials(path: Path) -> list[Path]:
    """List the files that a killed process left half written."""
    return [child for child in path.glob(f".*{PARTIAL[1:]}") if child.name.endswith(PARTIAL) and child.is_file()]


@contextmanager
def claim(folder: RunFolder, run: R) -> Iterator[R]:
    """Lock the folder, and yield the run with the sound evidence that it has of it. Other files are left alone.

    A run keeps only checked evidence, so the folder is noted as checked when the block ends.
    """
    require_run_folder(folder.path)
    with failing_to_write(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder.path / LOCK, timeout=0):
                manifest, taken = _take(folder, run)
                yield taken
                evidence = {name: entry.content for name, entry in taken.ledger.copy().items()}
                CheckNote.of(folder.path, manifest, evidence).write()
        except Timeout:
            raise InputError(
                f"Another process is writing {folder.path}. Wait for it, or choose another folder."
            ) from None


def _take(folder: RunFolder, run: R) -> tuple[Manifest, R]:
    archive = run.archive()
    manifest = manifest_of(run, archive)
    stored = _resumable(folder, run, archive, manifest) if folder.manifest_path.exists() else None
    for leftover in _partials(folder.path):
        leftover.unlink()
    if stored is None:
        # run.json comes first: it marks the folder as this run's, however early a crash comes.
        folder.write("run.json", manifest_bytes(manifest))
    (folder.path / "evidence").mkdir(exist_ok=True)
    _restrict(folder)
    if stored is None:
        _write_data(folder, archive)
    else:
        _mend_data(folder, stored, archive)
    manifest = stored or manifest
    run = replace(run, format=manifest["format"])
    return manifest, folder.checked_ledger(run, folder.read_evidence(), on_damage=partial(_discard, folder))


def _restrict(folder: RunFolder) -> None:
    for path in (folder.path, folder.path / "evidence", folder.path / LOCK, folder.manifest_path, *folder.contents()):
        if path.exists():
            restrict(path)


def _write_data(folder: RunFolder, archive: Archive) -> None:
    with folder.writing("names.json") as file:
        archive.write_names(file)
    with folder.writing("data.npz") as file:
        archive.write_arrays(file)


def _mend_data(folder: RunFolder, stored: Manifest, archive: Archive) -> None:
    try:
        folder.read_archive(stored)
    except VerificationError as error:
        log.warning("Writing the data of %s again from the input. The fault was in %s.", folder.path, error)
        _write_data(folder, archive)


def _discard(folder: RunFolder, path: Path, error: VerificationError) -> None:
    log.warning("Part of %s fails its check, so that work is done again: %s.", folder.path, error)
    folder.drop_results()
    path.unlink()


def _resumable(folder: RunFolder, run: Run, archive: Archive, manifest: Manifest) -> Manifest:
    """Return the folder's manifest if it is this run's. Others are refused."""
    try:
        stored = folder.read_manifest()
    except VerificationError as error:
        raise InputError(
            f"{folder.path} holds a damaged run ({error}). Remove the folder to start again, or choose another."
        ) from None
    found = list(differences(stored, manifest, type(run)))
    if stored["format"] > run.format:
        found.append(f"the format is {stored['format']} there and {run.format} here")
    if not found:
        if archive.digest(stored["format"]) == stored["data_sha256"]:
            return stored
        if stored["format"] < run.format:
            raise InputError(
                f"{folder.path} holds a run in format {stored['format']}, which this flipbound can open and verify, "
                "but not continue with this input. Choose another folder."
            )
        found = [_data_difference(folder, stored, archive)]
    raise InputError(
        f"{folder.path} holds another run: {'; '.join(found)}. Choose another folder, or repeat that run's command "
        "to resume it."
    )


def _data_difference(folder: RunFolder, stored: Manifest, archive: Archive) -> str:
    try:
        return f"it has different data, in {' and '.join(folder.read_archive(stored).differences(archive))}"
    except VerificationError as error:
        return f"it has different data, and is damaged too ({error})"
