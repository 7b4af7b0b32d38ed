"""The one way into an audit, for Python and for the command."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from flipbound._audit.case import Case
from flipbound._audit.estimator.examples import Examples, in_memory
from flipbound._audit.estimator.samples import count, has_rows, take
from flipbound._audit.estimator.statsmodels import is_statsmodels, rows_used
from flipbound._audit.estimator.unwrap import require_classifier
from flipbound._audit.panel.entry import audit_panel, is_panel
from flipbound._audit.panel.tuned import run_tuned, with_candidates
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditRun
from flipbound._audit.schedule import complete_audit, solve
from flipbound.errors import counted
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


def for_models(
    estimator: Any, X: Any, y: Any, targets: Any, desired: Any, target_labels: Any, roles: dict[str, Any]
) -> Examples:
    """Read the rows that the models were trained on. One of statsmodels may have left out those with gaps."""
    if not is_panel(estimator):
        require_classifier(estimator, y)
    n_rows = count(X, "X")
    if not is_statsmodels(estimator) or (used := rows_used(estimator, X, n_rows)) is None:
        return in_memory(X, y, targets, desired, target_labels, **roles)
    y, *columns = (take(column, used) if has_rows(column, n_rows) else column for column in (y, *roles.values()))
    examples = in_memory(take(X, used), y, targets, desired, target_labels, **dict(zip(roles, columns, strict=True)))
    note = f"The audit is of the {counted(len(used), 'row')} that statsmodels used, of {n_rows:,}."
    ids = examples.row_ids if hasattr(X, "iloc") else tuple(used.tolist())
    return replace(examples, row_ids=ids, positions=used, notes=(*examples.notes, note))


def run_audit(
    estimator: Any,
    examples: Examples,
    options: AuditOptions,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None = None,
    on_prepared: Callable[[Case], None] = lambda _: None,
    progress: Progress = lambda *_: None,
) -> AuditResults:
    if is_panel(estimator):
        return audit_panel(estimator, examples, options, settings, deadline, folder, train_path, on_prepared, progress)
    case, clean = prepare(estimator, examples, options, int(settings.seed))
    case, fits = with_candidates(estimator, case, clean, options)
    on_prepared(case)
    run = AuditRun(case, settings.effort, int(settings.seed), train_path)
    if not fits:
        return solve(run, clean, settings, deadline, folder, progress)
    units = partial(run_tuned, clean=clean, fits=fits, progress=progress)
    return complete_audit(run, AuditResults, units, settings, deadline, folder)
