"""Columns of dates and durations as days: which columns they are, and whether the day or the month comes first."""

import datetime as dt
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from flipbound.data.cells import Column, is_gap, text
from flipbound.data.encoding.timetext import DAY, EPOCH, FIRST_SHORT_YEAR, in_days, read_times
from flipbound.data.options import ORDERS
from flipbound.data.table import Cells, Table

TYPED = {"M": "date", "m": "duration"}
EXAMPLES = {"date": "2024-03-15 or 2024-03-15 13:30:00+01:00", "duration": "1:30:00 or 5 days"}
GLANCE, SAMPLE = 20, 1000  # distinct values that rule times out, and that decide a column's kind
BAND = re.compile(r"[<>≤≥]|\d ?\+|\d ?(-|\u2013|to) ?\d|\b(more|less|over|under)\b", re.I)  # "10+ years"


def typed_kind(column: Column) -> str | None:
    return TYPED.get(column.dtype.kind)


def written_kind(cells: Cells) -> str | None:
    """Return the kind of time that makes up half of the column, so that any other cell is a mistake."""
    if not any(read_times(cells.values[:GLANCE])["kind"]):
        return None
    filled = [code for code, value in enumerate(cells.values[:SAMPLE]) if not is_gap(value)]
    times = read_times([cells.values[code] for code in filled])
    exists = ~np.isnan(times["days"]).all(axis=1)
    kinds = Counter(times["kind"][exists & ~times["weak"]])
    if not kinds:
        return None
    kind = kinds.most_common(1)[0][0]
    ours = exists & (times["kind"] == kind)
    if kind == "duration" and any(BAND.search(text(cells.values[code])) for code in np.compress(~ours, filled)):
        return None
    counts = cells.counts()[filled]
    return kind if counts[ours].sum() >= counts[~ours].sum() or ours.mean() > 0.5 else None


def days_of(table: Table, name: str, kind: str) -> np.ndarray:
    """Return each row's days, since 1970 in UTC for a date; NaN for a gap."""
    if typed_kind(table.columns[name]) == kind:
        return in_days((pd.DatetimeIndex if kind == "date" else pd.TimedeltaIndex)(table.columns[name]))
    cells = table.cells(name)
    times = read_times(cells.values)
    days = _in_order(cells, times, kind)
    for code in np.flatnonzero(np.isnan(days)).tolist():
        if not is_gap(cells.values[code]):
            fault = f"is not a {kind}, as the training column's values are. Write it like {EXAMPLES[kind]}"
            raise cells.refusal(code, f"{fault}, or leave it empty if it is missing.")
    years = 1970 + days / 365.2425 - FIRST_SHORT_YEAR
    if (times["short_year"] & (years < 10)).any() and (late := times["short_year"] & (years > 90)).any():
        raise cells.refusal(int(late.argmax()), "may lie in either of two centuries. Write the years with four digits.")
    if kind == "duration" and any(isinstance(value, str) and value.count(":") == 2 for value in cells.values):
        for code in np.flatnonzero(days >= 1).tolist():
            if re.fullmatch(r"\d\d:\d\d", text(cells.values[code])):
                raise cells.refusal(code, "may be minutes or hours. Write every cell like 0:59:30.")
    return days[cells.codes]


def level_kind(cells: Cells) -> str | None:
    """Return the kind of time that declared categories are, if they cannot just as well be codes."""
    kind = written_kind(cells)
    if kind is None:
        return None
    times = read_times(cells.values)
    unsure = times["maybe_code"].any() and not cells.table.reading.get("date_order")
    return kind if _orders(_readings(times, kind)) and not unsure else None


def levels_of(cells: Cells, kind: str | None) -> Cells:
    """Return a column as distinct texts, in which each time of this kind has one spelling."""
    if kind is None:
        return cells.as_text()
    days = _in_order(cells, read_times(cells.values), kind).tolist()
    levels = [
        value if np.isnan(day) else spelled_days(day, kind) for value, day in zip(cells.values, days, strict=True)
    ]
    return replace(cells, values=levels).as_text()


def spelled_days(days: float, kind: str) -> str:
    try:
        length = dt.timedelta(milliseconds=round(days * (DAY // 10**6)))
        return text(dt.datetime.combine(EPOCH, dt.time()) + length if kind == "date" else length)
    except OverflowError:  # past the year 9999
        return f"{days} days"


def _readings(times: np.ndarray, kind: str) -> np.ndarray:
    """Return the days that the times stand for, with a row for each value and a column for each of ORDERS."""
    return np.where((times["kind"] == kind)[:, None], times["days"], np.nan)


def _orders(readings: np.ndarray, given: str | None = None) -> set[int]:
    """Return the positions in ORDERS under which every time exists."""
    readings = readings[~np.isnan(readings).all(axis=1)]
    orders = set(np.flatnonzero(~np.isnan(readings).any(axis=0)).tolist())
    # Most dates like 15/03/24 could start with their year, but few do; those then lie closer together.
    if len(readings) and 2 in orders and given != "ymd":
        spans = np.ptp(readings, axis=0)
        if any(spans[order] <= spans[2] for order in orders - {2}) and (readings[:, :2] != readings[:, 2:]).any():
            orders.remove(2)
    return orders


def _in_order(cells: Cells, times: np.ndarray, kind: str) -> np.ndarray:
    """Return each value's days, under the order that the column shows, or else its file, or else the user."""
    table = cells.table
    readings, given = _readings(times, kind), table.reading.get("date_order")
    convert = "Convert the column with pandas.to_datetime and its format"
    if times["maybe_code"].any() and not given:
        cure = "Pass --date-order dmy, mdy or ymd" if table.reading else convert
        fault = f"may be a date or a code. {cure} for dates, or {table.make_categorical(cells.name)} for codes."
        raise cells.refusal(int(times["maybe_code"].argmax()), fault)
    orders = _orders(readings, given)
    if not orders:
        exists = ~np.isnan(readings)
        code = int(np.argmax(exists.any(axis=1) & ~exists[:, exists.sum(axis=0).argmax()]))
        fault = "has its day and month in another order than other cells. Write every date like 2024-03-15."
        raise cells.refusal(code, fault)
    if _differing(readings, orders).any():
        orders = orders & _file_orders(table.origin or table, given) or orders
    if given in ORDERS and ORDERS.index(given) in orders:
        orders = {ORDERS.index(given)}
    for code in np.flatnonzero(_differing(readings, orders))[:1].tolist():
        either = " or ".join(dict.fromkeys(spelled_days(readings[code, order], kind) for order in sorted(orders)))
        flags = " or ".join(f"--date-order {ORDERS[order]}" for order in sorted(orders))
        cure = f"Pass {flags}" if table.reading else convert
        raise cells.refusal(code, f"may be {either}, as no value tells day from month. {cure}.")
    return readings[:, min(orders)]


def _differing(readings: np.ndarray, orders: set[int]) -> np.ndarray:
    return np.ptp(readings[:, sorted(orders)], axis=1) > 0


def _file_orders(table: Table, given: str | None) -> set[int]:
    orders = {0, 1, 2}
    for name, column in table.columns.items():
        if pd.api.types.infer_dtype(column) in ("string", "categorical", "mixed"):
            strings = np.array([cell for cell in column if isinstance(cell, str)], object)
            cells = replace(table, columns={name: strings}).cells(name)
            if written_kind(cells) == "date":
                times = read_times(cells.values)
                orders &= _orders(_readings(times[~times["maybe_code"]], "date"), given)
    return orders
