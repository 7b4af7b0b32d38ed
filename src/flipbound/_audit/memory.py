"""How much memory an audit needs, beside the rows that it holds already."""

from flipbound._audit.case import Case
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.victims import UNKNOWN
from flipbound.evidence.audit.metric import FULL_COLUMNS
from flipbound.utils.memory import available_memory, require_memory

# Bytes for each stored cell, as measured.
PROVERS = 14  # their copies in single precision
REFIT, RIDGE_REFIT, TRANSFORMERS = 9, 17, 16  # in each thread: the classifier's own copies, and its steps'


def affordable_threads(case: Case, clean: FittedModel, wanted: int) -> int:
    """As many as fit, since the answers do not depend on their number. Raises InputError if not even one does."""
    m, d = case.X.shape
    cells = m * d if d <= FULL_COLUMNS else 2 * case.X.size  # a full metric fills sparse rows in
    needs_lemmas = case.record.form is not None and not case.problem.is_linear_in_labels
    is_unknown = case.record.victim == UNKNOWN  # its stand-in keeps scaled rows, and so does each fit of its panel
    shared = PROVERS * cells * (needs_lemmas or is_unknown)
    refit = RIDGE_REFIT if clean.nearest_loss() == "squared" else REFIT
    each = (refit + TRANSFORMERS * (bool(clean.transformers) or is_unknown)) * case.X.size + 40 * min(
        d, FULL_COLUMNS
    ) ** 2
    require_memory(shared + each, f"Auditing {m:,} rows x {d:,} features", "Use fewer rows or features.")
    return max(1, min(wanted, (available_memory() - shared) // each))
