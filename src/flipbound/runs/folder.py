"""The run folder: written a file at a time, atomically, and never by two different runs."""

from __future__ import annotations

import json
import os
import platform
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, TypeVar

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from ..data.errors import InputError
from ..data.spreadsheet import csv_bytes, csv_text
from ..evidence.failure import VerificationError
from .archive import Archive
from .run import Run

FORMAT = 1
LOCK, PARTIAL, SUFFIX = ".lock", ".partial", ".json.gz"
REPORT = "report.html"
PACKAGES = ("flipbound", "numpy", "scipy", "numba", "highspy", "python-flint", "scikit-learn")
# What makes two commands the same run, and how a difference is put to the user.
IDENTITY = {
    "question": "question",
    "data_sha256": "data or model, such as another file, column, desired class or cut-off",
    "settings": "effort or seed, or another method",
    "inputs": "input",
}
CHECKING_THREADS = 4  # parsing holds the interpreter lock, so more gain nothing

R = TypeVar("R", bound=Run)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def results_path(self) -> Path:
        return self.path / "results.csv"

    @contextmanager
    def claim(self, run: Run) -> Iterator[RunFolder]:
        """Start the run here, or take up the same run again. Anything else in the folder is left alone."""
        archive = run.archive()
        manifest = manifest_of(run, archive)
        try:
            self._refuse_others(manifest)
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / LOCK, timeout=0):
                self._refuse_others(manifest)
                # run.json comes first: it marks the folder as this run's, however early a crash comes.
                files: dict[str, Callable[[IO[bytes]], object]] = {
                    "run.json": lambda file: file.write(json.dumps(manifest, indent=1).encode()),
                    "names.json": archive.write_names,
                    "data.npz": archive.write_arrays,
                }
                for name, write in files.items():
                    if not (self.path / name).exists():
                        self._write(name, write)
                (self.path / "evidence").mkdir(exist_ok=True)
                yield self
        except Timeout:
            raise InputError(
                f"Another process is writing {self.path}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path}: {error.strerror}. Free some space or choose another folder."
            ) from None

    def _refuse_others(self, manifest: dict[str, Any]) -> None:
        if (self.path / "run.json").exists():
            try:
                stored = self.read_manifest()
            except VerificationError as error:
                raise InputError(f"{self.path} holds a damaged run ({error}). Choose another folder.") from None
            for key, words in IDENTITY.items():
                if _content(stored.get(key)) != _content(manifest[key]):
                    raise InputError(
                        f"{self.path} holds a run with different {words}. Choose another folder, or repeat "
                        "that run's command to resume it."
                    )
        elif self.path.exists() and (
            not self.path.is_dir() or {child.name for child in self.path.iterdir()} - {LOCK, PARTIAL}
        ):
            raise InputError(f"{self.path} exists and is not a run folder. Choose a new or empty folder.")

    def _write(self, name: str, write: Callable[[IO[bytes]], object]) -> None:
        partial = self.path / PARTIAL
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path / name)

    def _write_entry(self, name: str, entry: Any) -> None:
        for derived in (self.results_path, self.path / REPORT):  # they no longer say what the evidence does
            derived.unlink(missing_ok=True)
        self._write(f"evidence/{name}{SUFFIX}", lambda file: file.write(entry.content))

    def write_results(self, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        self._write("results.csv", lambda file: file.write(csv_bytes(csv_text(header, rows))))

    def read_manifest(self) -> dict[str, Any]:
        if not (self.path / "run.json").is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json. Give the folder that --out named.")
        try:
            manifest = json.loads((self.path / "run.json").read_bytes())
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{self.path} has format {manifest['format']}, from a later flipbound. Upgrade to read it."
                )
            if manifest["format"] != FORMAT:
                raise ValueError("unknown format")
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise VerificationError(f"run.json: it cannot be read ({error})") from None
        return dict(manifest)

    def read_run(self, kinds: Mapping[str, type[Run]]) -> Run:
        """The question, without its evidence. ``kinds`` has the class of run for each question."""
        manifest = self.read_manifest()
        try:
            kind, settings, train_path = kinds[manifest["question"]], manifest["settings"], manifest["train_path"]
            effort, seed, method = settings["effort"], settings["seed"], settings["method"]
        except (KeyError, TypeError) as error:
            raise VerificationError(f"run.json: it cannot be read ({error} is missing or unknown)") from None
        try:
            archive = Archive.read(self.path / "data.npz", self.path / "names.json")
            if archive.digest() != manifest["data_sha256"]:
                raise ValueError("they do not have the hash that run.json records")
            return kind(kind.read(archive, manifest), effort, seed, train_path, method, manifest["versions"])
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise VerificationError(f"data.npz and names.json: {error}") from None

    def read_ledger(self, run: R, proofs: bool = True) -> R:
        """The run with this folder's evidence, each file checked. What it keeps from now on is saved here."""
        stored = replace(run, ledger={}, on_keep=self._write_entry)

        def checked(name: str) -> Any:
            try:
                return stored.checked((self.path / f"evidence/{name}{SUFFIX}").read_bytes(), proofs)
            except (VerificationError, OSError) as error:
                raise VerificationError(f"evidence/{name}{SUFFIX}, {error}") from None

        names = sorted(path.name.removesuffix(SUFFIX) for path in self.path.glob(f"evidence/[!.]*{SUFFIX}"))
        with threadpool_limits(1), ThreadPoolExecutor(min(CHECKING_THREADS, os.cpu_count() or 1)) as pool:
            for batches in (False, True):  # the shared work first, as a batch may rest on it
                group = [name for name in names if name.startswith("batch") == batches]
                stored.ledger.update(zip(group, list(pool.map(checked, group)), strict=True))
        return stored


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


def manifest_of(run: Run, archive: Archive) -> dict[str, Any]:
    dataset = run.dataset
    return {
        "format": FORMAT,
        "question": run.question,
        "data_sha256": archive.digest(),
        "settings": {"effort": run.effort, "seed": run.seed, "method": run.method},
        "versions": run.versions or versions(),
        "train_path": run.train_path,
        "inputs": dataset.source,
        "notes": dataset.notes,
        "encoding": dataset.encoding,
    }


def _content(value: Any) -> Any:
    """Without the files' names: a renamed input is still the same input."""
    if isinstance(value, dict):
        return {key: _content(item) for key, item in value.items() if key != "name"}
    return value
