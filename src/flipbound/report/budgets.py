"""The table that says, for each of a few numbers of changes, what they can do and how large they are."""

from collections.abc import Callable, Sequence

from flipbound.report.content import BudgetColumn, Nouns
from flipbound.utils.phrases import percent


def share_of(k: int, total: int) -> str:
    return f"{100 * k / total:.2g}%" if k < total * 0.995 else "all"


def share_columns(shares: Callable[[int], tuple[float, float]], nouns: Nouns, total: int) -> list[BudgetColumn]:
    """Return the columns that every question has. ``total`` counts the training rows, or their sources."""
    return [
        BudgetColumn(f"of the {nouns.unit}s", lambda k: share_of(k, total)),
        BudgetColumn("proven safe", lambda k: percent(shares(k)[0])),
        BudgetColumn("shown breakable", lambda k: percent(shares(k)[1])),
    ]


def budget_table(budgets: Sequence[int], nouns: Nouns, columns: Sequence[BudgetColumn]) -> list[tuple[str, ...]]:
    """Return the header, then a row for each budget."""
    header = nouns.heading, *(column.heading for column in columns)
    return [header, *((f"{k:,}", *(column.cell(k) for column in columns)) for k in budgets)]
