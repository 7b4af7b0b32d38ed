"""An experiment's table, as a CSV file and as Markdown."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from flipbound.utils.output import write_whole
from flipbound.utils.spreadsheet import csv_bytes, csv_text


@dataclass(frozen=True)
class Spread:
    """A mean with its standard deviation, which gets a column of its own in the CSV file."""

    mean: float
    deviation: float


def write_table(folder: Path, name: str, table: pd.DataFrame) -> str:
    """Returns it as text, under its file's name."""
    flat = table.copy()
    for column in table.columns[[isinstance(value, Spread) for value in table.iloc[0]]]:
        flat[column] = [value.mean for value in table[column]]
        flat.insert(flat.columns.get_loc(column) + 1, f"{column} SD", [value.deviation for value in table[column]])
    plain, rows = (frame.astype(object).where(frame.notna(), None).to_numpy().tolist() for frame in (flat, table))
    write_whole(folder / f"{name}.csv", csv_bytes(csv_text(flat.columns, plain)))
    cells = [list(table.columns), ["---"] * table.shape[1], *([_shown(value) for value in row] for row in rows)]
    return "\n".join([f"{name}.csv", "", *(f"| {' | '.join(line)} |" for line in cells), ""])


def _shown(value: object) -> str:
    if isinstance(value, Spread):
        return f"{_shown(value.mean)} ± {_shown(value.deviation)}" if value.mean == value.mean else "none found"
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 4 if 0 < value < 0.005 else 2}f}"
    return "" if value is None else str(value)
