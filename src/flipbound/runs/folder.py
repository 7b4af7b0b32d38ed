"""The run folder's files: each is checked when it is read, and written whole or not at all."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TypeVar

from threadpoolctl import threadpool_limits

from flipbound.errors import InputError, VerificationError
from flipbound.report import REPORT
from flipbound.runs.archive import Archive
from flipbound.runs.manifest import Manifest, check
from flipbound.runs.run import FORMAT, Entry, Run
from flipbound.utils.output import writing
from flipbound.utils.spreadsheet import csv_bytes, csv_text

SUFFIX = ".json.gz"
READING = "reading.json"
DERIVED = ("results.csv", REPORT, READING, "transfer.csv", "transfer.png")
CHECKING_THREADS = 4  # parsing holds the interpreter lock, so more gain nothing

R = TypeVar("R", bound=Run)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def manifest_path(self) -> Path:
        return self.path / "run.json"

    @property
    def results_path(self) -> Path:
        return self.path / "results.csv"

    def contents(self) -> list[Path]:
        """List the run's files apart from run.json, each before those that it rests on."""
        derived, data = ([self.path / name for name in names] for names in (DERIVED, ("data.npz", "names.json")))
        return [path for path in (*derived, *self._evidence(), *data) if path.exists()]

    def _evidence(self) -> list[Path]:
        return sorted(self.path.glob(f"evidence/[!.]*{SUFFIX}"))

    def writing(self, name: str | Path) -> AbstractContextManager[IO[bytes]]:
        return writing(self.path / name, scratch=self.path)

    def write(self, name: str | Path, content: bytes) -> None:
        with self.writing(name) as file:
            file.write(content)

    def drop_results(self) -> None:
        """Remove the results before the evidence changes, as they would no longer say what it does."""
        for derived in (self.results_path, self.path / REPORT):
            derived.unlink(missing_ok=True)

    def _write_entry(self, name: str, entry: Entry) -> None:
        self.drop_results()
        self.write(f"evidence/{name}{SUFFIX}", entry.content)

    def write_results(self, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        self.write("results.csv", csv_bytes(csv_text(header, rows)))

    def read_manifest(self) -> Manifest:
        if not self.manifest_path.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json. Give the folder that --out named.")
        try:
            manifest = json.loads(self.manifest_path.read_bytes())
            is_newer = (
                isinstance(manifest, dict) and type(manifest.get("format")) is int and manifest["format"] > FORMAT
            )
            if not is_newer:
                check(manifest)
                return dict(manifest)
        except (OSError, json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise VerificationError(f"run.json: it cannot be read ({error})") from None
        except ValueError as error:
            raise VerificationError(f"run.json: {error}") from None
        raise InputError(f"{self.path} has format {manifest['format']}, from a later flipbound. Upgrade to read it.")

    def read_archive(self, manifest: Manifest) -> Archive:
        archive = Archive.read(self.path / "data.npz", self.path / "names.json")
        if archive.digest(manifest["format"]) != manifest["data_sha256"]:
            raise VerificationError("data.npz and names.json: they do not have the hash that run.json records")
        return archive

    def read_run(self, manifest: Manifest, kinds: Mapping[str, type[Run]]) -> Run:
        """Read the question, without its evidence. ``kinds`` has the class of run for each question."""
        if manifest["question"] not in kinds:
            raise VerificationError("run.json: its question is unknown")
        kind, settings, archive = kinds[manifest["question"]], manifest["settings"], self.read_archive(manifest)
        try:
            dataset = kind.read(archive, manifest)
        except (ValueError, KeyError, TypeError) as error:
            raise VerificationError(f"data.npz and names.json: {error}") from None
        return kind(
            dataset=dataset,
            effort=settings["effort"],
            seed=settings["seed"],
            train_path=manifest["train_path"],
            method=settings["method"],
            versions=manifest["versions"],
            format=manifest["format"],
        )

    def read_evidence(self) -> dict[str, bytes]:
        """Read each evidence file, unchecked, under the name of its unit."""
        evidence = {}
        for path in self._evidence():
            try:
                evidence[path.name.removesuffix(SUFFIX)] = path.read_bytes()
            except OSError as error:
                raise VerificationError(f"evidence/{path.name}, {error}") from None
        return evidence

    def checked_ledger(
        self,
        run: R,
        evidence: Mapping[str, bytes],
        proofs: bool = True,
        on_damage: Callable[[Path, VerificationError], None] | None = None,
    ) -> R:
        """Return the run with this folder's evidence, each file checked. What it keeps from now on is saved here.

        A file that fails raises, unless there is ``on_damage`` to hand it to. It is then left out.
        """
        stored = replace(run, ledger={}, on_keep=self._write_entry)

        def checked(name: str) -> Entry | VerificationError:
            try:
                return stored.checked(evidence[name], proofs)
            except VerificationError as error:
                failure = VerificationError(f"evidence/{name}{SUFFIX}, {error}")
                if on_damage is None:
                    raise failure from None
                return failure

        with threadpool_limits(1), ThreadPoolExecutor(min(CHECKING_THREADS, os.cpu_count() or 1)) as pool:
            for batches in (False, True):  # the shared work first, as a batch or a limit may rest on it
                group = [name for name in evidence if name.startswith(("batch", "limit")) == batches]
                for name, entry in zip(group, list(pool.map(checked, group)), strict=True):
                    if on_damage and isinstance(entry, VerificationError):
                        on_damage(self.path / f"evidence/{name}{SUFFIX}", entry)
                    else:
                        stored.ledger[name] = entry
        return stored
