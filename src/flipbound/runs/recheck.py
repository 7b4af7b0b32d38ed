"""Open a run folder, trusting nothing in it: derive every number again, and compare results.csv."""

import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._audit.results import AuditResults
from .._audit.run import AuditRun
from ..data.errors import counted, quoted
from ..data.spreadsheet import cell
from ..evidence.failure import VerificationError
from .bounds.paper import bounds_results
from .bounds.run import BoundsRun
from .folder import RunFolder
from .results import Results
from .run import Run

RUNS: dict[str, type[Run]] = {"bounds": BoundsRun, "audit": AuditRun}
RESULTS: dict[str, Callable[[Any], Results]] = {"bounds": bounds_results, "audit": AuditResults}


def open_checked(path: Path) -> Results:
    folder = RunFolder(path)
    run = folder.read_run(RUNS)
    if not folder.results_path.is_file():
        raise VerificationError("results.csv: it is missing. If the run was killed, repeat its command to finish it")
    results = RESULTS[run.question](folder.read_ledger(run))
    _compare(folder.results_path, results)
    return results


def open_upper_bounds(path: Path) -> Results:
    """Far quicker, for a caller that needs only the flips: the lower bounds are left out."""
    folder = RunFolder(path)
    run = folder.read_run(RUNS)
    return RESULTS[run.question](folder.read_ledger(run, proofs=False))


def _compare(path: Path, results: Results) -> None:
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))
    except (OSError, ValueError, csv.Error) as error:
        raise VerificationError(f"results.csv: it cannot be read ({error})") from None
    columns, derived = results.stored_table()
    if tuple(header) != columns or any(len(row) != len(columns) for row in rows):
        raise VerificationError(f"results.csv: its columns are not {','.join(columns)}")
    if len(rows) != len(results):
        raise VerificationError(
            f"results.csv: it has {counted(len(rows), 'row')} for {counted(len(results), 'target')}"
        )
    for row, expected in zip(rows, derived, strict=True):
        for column, written, value in zip(columns, row, expected, strict=True):
            if written != cell(value) and not (isinstance(value, bool) and written.title() == str(value)):
                raise VerificationError(
                    f"results.csv, target {quoted(expected[0])}: {column} is {quoted(written)}, "
                    f"but the evidence gives {quoted(cell(value))}"
                )
