"""An experiment's table, as a CSV file and as Markdown."""

from pathlib import Path

import pandas as pd

from ..data.output import write_whole
from ..data.spreadsheet import csv_bytes, csv_text


def write_table(folder: Path, name: str, table: pd.DataFrame) -> str:
    """Returns it as text, under its file's name."""
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    write_whole(folder / f"{name}.csv", csv_bytes(csv_text(table.columns, rows)))
    cells = [list(table.columns), ["---"] * table.shape[1], *([_shown(value) for value in row] for row in rows)]
    return "\n".join([f"{name}.csv", "", *(f"| {' | '.join(line)} |" for line in cells), ""])


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) < 100 else f"{value:,.0f}"
    return "" if value is None else str(value)
