"""Open a run folder, trusting nothing in it: derive every number again, and compare results.csv."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from ..data.errors import counted, quoted
from ..data.spreadsheet import cell
from ..evidence.failure import VerificationError
from .folder import RunFolder
from .results import COLUMNS, Results


@dataclass(frozen=True)
class Verification:
    """What a successful `verify` checked. A failure raises instead."""

    targets: int
    witnesses: int
    proofs: int

    def __str__(self) -> str:
        return (
            f"Verified: every number for {counted(self.targets, 'target')} follows from the evidence "
            f"(planes recounted: {self.witnesses:,}; proofs checked: {self.proofs:,})."
        )


def open_checked(path: Path) -> Results:
    folder = RunFolder(path)
    run = folder.read_run()
    if not folder.results_path.is_file():
        raise VerificationError("results.csv: it is missing. If the run was killed, repeat its command to finish it")
    results = Results(folder.read_ledger(run))
    _compare(folder.results_path, results)
    return results


def verification(results: Results) -> Verification:
    entries = results.run.ledger.values()
    return Verification(len(results), sum(len(e.witnesses) for e in entries), sum(len(e.bounds) for e in entries))


def _compare(path: Path, results: Results) -> None:
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))
    except (OSError, ValueError, csv.Error) as error:
        raise VerificationError(f"results.csv: it cannot be read ({error})") from None
    if tuple(header) != COLUMNS or any(len(row) != len(COLUMNS) for row in rows):
        raise VerificationError(f"results.csv: its columns are not {','.join(COLUMNS)}")
    if len(rows) != len(results):
        raise VerificationError(
            f"results.csv: it has {counted(len(rows), 'row')} for {counted(len(results), 'target')}"
        )
    for row, expected in zip(rows, results.rows(), strict=True):
        for column, written, value in zip(COLUMNS, row, expected, strict=True):
            if written != cell(value) and not (isinstance(value, bool) and written.title() == str(value)):
                raise VerificationError(
                    f"results.csv, target {quoted(expected[0])}: {column} is {quoted(written)}, "
                    f"but the evidence gives {quoted(cell(value))}"
                )
