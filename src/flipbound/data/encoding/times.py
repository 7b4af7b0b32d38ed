"""Columns of dates and durations as days: which columns they are, and whether the day or the month comes first."""

import datetime as dt
import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from flipbound.data.cells import GAPS, Cells, Column, text
from flipbound.data.encoding.timetext import DAY, EPOCH, FIRST_SHORT_YEAR, ORDERS, Time, read_time
from flipbound.data.table import Table
from flipbound.errors import InputError, quoted

TYPED = {"M": "date", "m": "duration"}
EXAMPLES = {"date": "2024-03-15 or 2024-03-15 13:30:00+01:00", "duration": "1:30:00 or 5 days"}
GLANCE, SAMPLE = 20, 1000  # distinct values that rule times out, and that decide a column's kind
BAND = re.compile(r"[<>≤≥]|\d ?\+|\d ?(-|\u2013|to) ?\d|\b(more|less|over|under)\b", re.I)  # "10+ years"
NO_TIME = Time("", (np.nan,) * 3)


def typed_kind(column: Column) -> str | None:
    return TYPED.get(column.dtype.kind)


def written_kind(cells: Cells) -> str | None:
    """The kind of time that makes up half of the column, so that any other cell is a mistake."""
    if not any(_read(value).kind for value in cells.values[:GLANCE]):
        return None
    filled = [code for code, value in enumerate(cells.values[:SAMPLE]) if not _is_gap(value)]
    times = [_read(cells.values[code]) for code in filled]
    kinds = Counter(time.kind for time in times if not time.weak and not np.isnan(time.days).all())
    if not kinds:
        return None
    kind = kinds.most_common(1)[0][0]
    ours = np.array([time.kind == kind and not np.isnan(time.days).all() for time in times])
    if kind == "duration" and any(BAND.search(text(cells.values[code])) for code in np.compress(~ours, filled)):
        return None
    counts = cells.counts()[filled]
    return kind if counts[ours].sum() >= counts[~ours].sum() or ours.mean() > 0.5 else None


def days_of(table: Table, name: str, kind: str) -> np.ndarray:
    """Each row's days, since 1970 in UTC for a date; NaN for a gap."""
    column = table.columns[name]
    if typed_kind(column) == kind:
        index = (pd.DatetimeIndex if kind == "date" else pd.TimedeltaIndex)(column)
        per_day = int(np.timedelta64(1, "D") / np.timedelta64(1, index.unit))
        return np.where(index.isna(), np.nan, (index.asi8.astype(object) / per_day).astype(float))
    cells = table.cells(name)
    times = list(map(_read, cells.values))
    days = _in_order(table, name, cells, times, kind)
    for code in np.flatnonzero(np.isnan(days)).tolist():
        if not _is_gap(cells.values[code]):
            fault = f"is not a {kind}, as the training column's values are. Write it like {EXAMPLES[kind]}"
            raise _error(table, name, cells, code, f"{fault}, or leave it empty if it is missing.")
    _refuse_two_readings(table, name, cells, times, days)
    return days[cells.codes]


def level_kind(table: Table, cells: Cells) -> str | None:
    """The kind of time that declared categories are, if they cannot just as well be codes."""
    kind = written_kind(cells)
    if kind is None:
        return None
    times = list(map(_read, cells.values))
    unsure = any(time.doubtful for time in times) and not table.reading.get("date_order")
    return kind if _orders(_readings(times, kind)) and not unsure else None


def levels_of(table: Table, name: str, kind: str | None) -> Cells:
    """A column as distinct texts, in which each time of this kind has one spelling."""
    cells = table.cells(name)
    if kind is None:
        return cells.as_text()
    days = _in_order(table, name, cells, list(map(_read, cells.values)), kind).tolist()
    levels = [value if np.isnan(day) else _spelled(day, kind) for value, day in zip(cells.values, days, strict=True)]
    return Cells(levels, cells.codes).as_text()


def as_typed(days: np.ndarray, dtype: Any) -> pd.Index:
    """Days in a pandas dtype for dates or durations, to the microsecond."""
    lengths = pd.TimedeltaIndex(np.rint(days * (DAY // 1000)).astype("m8[us]"))
    if dtype.kind == "m":
        return lengths.astype(dtype)
    return (
        (np.datetime64(EPOCH, "us") + lengths).tz_localize("UTC").tz_convert(getattr(dtype, "tz", None)).astype(dtype)
    )


def _read(value: object) -> Time:
    return read_time(text(value.start_time if isinstance(value, pd.Period) else value)) or NO_TIME


def _is_gap(value: object) -> bool:
    return text(value).lower() in GAPS


def _spelled(days: float, kind: str) -> str:
    try:
        length = dt.timedelta(milliseconds=round(days * (DAY // 10**6)))
        return text(dt.datetime.combine(EPOCH, dt.time()) + length if kind == "date" else length)
    except OverflowError:  # past the year 9999
        return f"{days} days"


def _readings(times: list[Time], kind: str) -> np.ndarray:
    """A row for each value and a column for each of ORDERS."""
    return np.array([(time if time.kind == kind else NO_TIME).days for time in times], float).reshape(-1, 3)


def _orders(readings: np.ndarray, given: str | None = None) -> set[int]:
    """The positions in ORDERS under which every time exists."""
    readings = readings[~np.isnan(readings).all(axis=1)]
    orders = set(np.flatnonzero(~np.isnan(readings).any(axis=0)).tolist())
    # Most dates like 15/03/24 could start with their year, but few do; those then lie closer together.
    if len(readings) and 2 in orders and given != "ymd":
        spans = np.ptp(readings, axis=0)
        if any(spans[order] <= spans[2] for order in orders - {2}) and (readings[:, :2] != readings[:, 2:]).any():
            orders.remove(2)
    return orders


def _in_order(table: Table, name: str, cells: Cells, times: list[Time], kind: str) -> np.ndarray:
    """Each value's days, under the order that the column shows, or else its file, or else the user."""
    readings, given = _readings(times, kind), table.reading.get("date_order")
    convert = "Convert the column with pandas.to_datetime and its format"
    doubtful = next((code for code, time in enumerate(times) if time.doubtful), None)
    if doubtful is not None and not given:
        cure = "Pass --date-order dmy, mdy or ymd" if table.reading else convert
        fault = f"may be a date or a code. {cure} for dates, or {table.make_categorical(name)} for codes."
        raise _error(table, name, cells, doubtful, fault)
    orders = _orders(readings, given)
    if not orders:
        exists = ~np.isnan(readings)
        code = int(np.argmax(exists.any(axis=1) & ~exists[:, exists.sum(axis=0).argmax()]))
        fault = "has its day and month in another order than other cells. Write every date like 2024-03-15."
        raise _error(table, name, cells, code, fault)
    if _differing(readings, orders).any():
        orders = orders & _file_orders(table.origin or table, given) or orders
    if given in ORDERS and ORDERS.index(given) in orders:
        orders = {ORDERS.index(given)}
    for code in np.flatnonzero(_differing(readings, orders))[:1].tolist():
        either = " or ".join(dict.fromkeys(_spelled(readings[code, order], kind) for order in sorted(orders)))
        flags = " or ".join(f"--date-order {ORDERS[order]}" for order in sorted(orders))
        cure = f"Pass {flags}" if table.reading else convert
        raise _error(table, name, cells, code, f"may be {either}, as no value tells day from month. {cure}.")
    return readings[:, min(orders)]


def _differing(readings: np.ndarray, orders: set[int]) -> np.ndarray:
    return np.ptp(readings[:, sorted(orders)], axis=1) > 0


def _file_orders(table: Table, given: str | None) -> set[int]:
    orders = {0, 1, 2}
    for column in table.columns.values():
        if pd.api.types.infer_dtype(column) in ("string", "categorical", "mixed"):
            cells = Cells.of(np.array([cell for cell in column if isinstance(cell, str)], object))
            if written_kind(cells) == "date":
                times = [time for time in map(_read, cells.values) if not time.doubtful]
                orders &= _orders(_readings(times, "date"), given)
    return orders


def _refuse_two_readings(table: Table, name: str, cells: Cells, times: list[Time], days: np.ndarray) -> None:
    short = np.array([time.short_year for time in times], bool)
    years = 1970 + days / 365.2425 - FIRST_SHORT_YEAR
    if (short & (years < 10)).any() and (late := short & (years > 90)).any():
        fault = "may lie in either of two centuries. Write the years with four digits."
        raise _error(table, name, cells, int(np.argmax(late)), fault)
    colons = [value.count(":") if isinstance(value, str) else 0 for value in cells.values]
    for code in np.flatnonzero((days >= 1) & np.equal(colons, 1) & (2 in colons)).tolist():
        if re.fullmatch(r"\d\d:\d\d", text(cells.values[code])):
            raise _error(table, name, cells, code, "may be minutes or hours. Write every cell like 0:59:30.")


def _error(table: Table, name: str, cells: Cells, code: int, fault: str) -> InputError:
    return InputError(f"{table.at(cells.first_row(code), name)}: {quoted(text(cells.values[code]))} {fault}")
