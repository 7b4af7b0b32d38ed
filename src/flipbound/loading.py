"""Open a run folder, trusting nothing in it: derive every number again, and compare results.csv."""

import csv
import io
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flipbound._audit.ledger import AuditRun, JointRun
from flipbound._audit.results.results import AuditResults
from flipbound._bounds.algorithm1.results import bounds_results
from flipbound._bounds.run import BoundsRun
from flipbound._metric.ledger import MetricRun
from flipbound._metric.results import MetricResults
from flipbound.errors import VerificationError, counted, quoted
from flipbound.runs.folder import RunFolder
from flipbound.runs.note import CheckNote
from flipbound.runs.reading import Presentation
from flipbound.runs.results import Results
from flipbound.runs.run import Run
from flipbound.runs.verification import Verification
from flipbound.utils.spreadsheet import cell

# For each question, the class of its runs and what makes results of one.
RUNS: dict[str, type[Run]] = {"bounds": BoundsRun, "audit": AuditRun, "joint audit": JointRun, "metric": MetricRun}
RESULTS: dict[str, Callable[..., Results | MetricResults]] = {
    "bounds": bounds_results,
    "audit": AuditResults,
    "joint audit": AuditResults,
    "metric": MetricResults,
}


def load(folder: str | os.PathLike[str]) -> Results | MetricResults:
    """Open a run folder. Its results are verified on the way in.

    Parameters
    ----------
    folder : path-like
        As ``out`` or `Results.save` wrote it.

    Returns
    -------
    Results or MetricResults
        As `bounds`, `audit` or `audit_metric` gave them.

    Raises
    ------
    VerificationError
        If the evidence does not give the results. It names the file and the step that fails.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> flipbound.bounds(X, y, [[0.5]], "no").save("run")
    >>> flipbound.load("run")[0].upper
    2
    """
    return open_checked(Path(folder))


def verify(folder: str | os.PathLike[str]) -> Verification:
    """Derive every number in a run folder's results.csv from its evidence, with no solver.

    Parameters
    ----------
    folder : path-like
        As ``out`` or `Results.save` wrote it.

    Returns
    -------
    Verification
        Counts of what was checked.

    Raises
    ------
    VerificationError
        If the evidence does not give the results. It names the file and the step that fails.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> flipbound.bounds(X, y, [[0.5]], "no").save("run")
    >>> print(flipbound.verify("run"))
    Verified: every number for 1 target follows from the evidence...
    """
    return load(folder).verification()


def open_checked(path: Path, recall: bool = False) -> Results | MetricResults:
    """With ``recall``, evidence that this user's flipbound has passed before is not checked again."""
    folder = RunFolder(path)
    manifest = folder.read_manifest()
    run = folder.read_run(manifest, RUNS)
    if not folder.results_path.is_file():
        raise VerificationError("results.csv: it is missing. If the run was killed, repeat its command to finish it")
    evidence = folder.read_evidence()
    note = CheckNote.of(path, manifest, evidence)
    if recall and (day := note.read()):
        run = replace(run, ledger={name: run.recalled(content) for name, content in evidence.items()}, checked_on=day)
    else:
        try:
            run = folder.checked_ledger(run, evidence)
        except VerificationError:
            note.remove()  # a full check overrules it
            raise
        note.write()
    results = RESULTS[run.question](run)
    _compare(folder.results_path, results)
    results.reading = Presentation.read(folder, len(results))
    return results


def open_upper_bounds(path: Path) -> Results | MetricResults:
    """Open a run without its lower bounds, which is far quicker, for a caller that needs only the flips."""
    folder = RunFolder(path)
    run = folder.read_run(folder.read_manifest(), RUNS)
    return RESULTS[run.question](folder.checked_ledger(run, folder.read_evidence(), proofs=False))


def _compare(path: Path, results: Results | MetricResults) -> None:
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))
    except (OSError, ValueError, csv.Error) as error:
        raise VerificationError(f"results.csv: it cannot be read ({error})") from None
    columns, derived = results.stored_table()
    if tuple(header) != columns or any(len(row) != len(columns) for row in rows):
        raise VerificationError(f"results.csv: its columns are not {','.join(columns)}")
    if len(rows) != len(results):
        raise VerificationError(
            f"results.csv: it has {counted(len(rows), 'row')} for {counted(len(results), columns[0])}"
        )
    for row, expected in zip(rows, derived, strict=True):
        for column, written, value in zip(columns, row, expected, strict=True):
            if written != cell(value) and not (isinstance(value, bool) and written.title() == str(value)):
                raise VerificationError(
                    f"results.csv, {columns[0]} {quoted(expected[0])}: {column} is {quoted(written)}, "
                    f"but the evidence gives {quoted(cell(value))}"
                )
