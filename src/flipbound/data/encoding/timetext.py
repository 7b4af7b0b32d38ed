"""Text as dates or durations, in days.

pandas reads the timestamps of a column that share one numeric format. The other spellings are listed here because
lenient parsers guess: dateutil takes "1-5" for a date and swaps day and month from cell to cell, and pandas reads
"P1M" as a minute and "1,5 h" as 15 hours.
"""

import datetime as dt
import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil.parser import parserinfo

from flipbound.data.cells import text

EPOCH = dt.date(1970, 1, 1)
FIRST_SHORT_YEAR = 1950  # a two-digit year lies in the century that starts here
ENGLISH = parserinfo()
OTHER_MONTHS = (  # German, French, Spanish, Italian, Portuguese and Dutch
    "januar jänner janvier janv enero ene gennaio gen janeiro januari",
    "februar février févr febrero febbraio fevereiro fev februari",
    "märz mär mrz mars marzo março maart mrt",
    "avril avr abril abr aprile",
    "mai mayo maggio mag maio mei",
    "juni juin junio giugno giu junho",
    "juli juillet juil julio luglio lug julho",
    "août agosto ago augustus",
    "septembre septiembre settembre set setembro",
    "oktober okt octobre octubre ottobre ott outubro out",
    "novembre noviembre novembro",
    "dezember dez décembre déc diciembre dic dicembre dezembro",
)
MONTHS = {name: number for number, names in enumerate(OTHER_MONTHS, 1) for name in names.split()}

# In nanoseconds, whose sums are exact, so that every spelling of a time gives the same float.
SECOND, MINUTE, HOUR, DAY = 10**9, 60 * 10**9, 3600 * 10**9, 86_400 * 10**9
YEAR = 31_556_952 * SECOND  # the calendar's mean
UNITS = {
    word: length
    for words, length in {
        "y yr year": YEAR,
        "mo mon month": YEAR // 12,
        "w wk week": 7 * DAY,
        "d day": DAY,
        "h hr hour": HOUR,
        "m min minute": MINUTE,
        "s sec second": SECOND,
        "ms millisecond": 10**6,
        "microsecond": 1000,
        "ns nanosecond": 1,
    }.items()
    for word in words.split()
}
ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

# Narrower than what pandas takes for these formats, which includes "now" and a 61st second.
STAMP = re.compile(
    r"(?P<digits>(?:(?:19|20)\d\d-\d\d-\d\d|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(?:19|20)\d\d)"
    r"[ T]\d\d?:[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?)(?P<zone>Z|[+-][01]\d:?[0-5]\d)?",
    re.ASCII,
)
CLOCK = re.compile(
    r"(?<!\d)(?P<hours>\d{1,3}|^\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?(?: ?(?P<zone>z|utc|[a-z]{2,3}t)\b)?"
    r"(?: ?(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?(?: ?[(\[].*| [a-z]{3,4}$)?)?(?!\d)"
)
COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)")
NUMERIC = re.compile(r"(\d{4}|\d\d?)(?P<mark>[-/.年]) ?(\d\d?)(?:(?P=mark)|月) ?(\d{4}|\d\d?)[.日]?")
MONTH = re.compile(r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)|(?P<month2>\d\d?)/(?P<year2>(?:19|20)\d\d)")
QUARTER = re.compile(r"((?:19|20)\d\d)[- ]?q([1-4])|q([1-4])[- /]((?:19|20)\d\d)")
FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|at|de)\b")
AMOUNT = r"\d{1,18}(?:[.,]\d+)?"
TERM = re.compile(rf"({AMOUNT}) ?([a-z]+)")
TERMS = re.compile(rf"-?(?:{AMOUNT} ?[a-z]+,? ?)+")
ISO_DURATION = re.compile(rf"(-?)p((?:{AMOUNT}[ymwd])*)(?:t((?:{AMOUNT}[hms])+))?")


class Time(NamedTuple):
    kind: str  # "date" or "duration"; a time of day is the duration since midnight
    days: tuple[float, ...]  # under each of ORDERS, and NaN if there is no such time
    weak: bool = False  # as likely something else, such as 5m or 2011-12, unless its column has plain times
    maybe_code: bool = False  # as likely a version or a code, such as 1.2.10, unless the user gives an order
    short_year: bool = False


NO_TIME = Time("", (math.nan,) * 3)
TIMES = np.dtype([("kind", object), ("days", float, 3), ("weak", bool), ("maybe_code", bool), ("short_year", bool)])


def read_times(values: list[object]) -> np.ndarray:
    """Read each value into a record with the fields of `Time`. Its kind is empty if it is shaped like no time."""
    times = np.zeros(len(values), TIMES)
    times["kind"], times["days"] = "date", _timestamps(values)
    others = np.flatnonzero(np.isnan(times["days"]).all(axis=1))
    cells = (getattr(values[i], "start_time", values[i]) for i in others.tolist())  # a pandas period has one
    times[others] = np.array([read_time(text(cell)) or NO_TIME for cell in cells], TIMES)
    return times


def in_days(index: pd.DatetimeIndex | pd.TimedeltaIndex) -> np.ndarray:
    per_day = int(np.timedelta64(1, "D") / np.timedelta64(1, index.unit))
    return np.where(index.isna(), np.nan, (index.asi8.astype(object) / per_day).astype(float))  # rounded only once


def _timestamps(values: list[object]) -> np.ndarray:
    """Return the days under each of ORDERS for values in the first timestamp's format, and NaN for the others."""
    stamps = [value if isinstance(value, str) and STAMP.fullmatch(value) else None for value in values]
    first = STAMP.fullmatch(next(filter(None, stamps), ""))
    if first is None:
        return np.full((len(values), 3), np.nan)

    def parsed(order: str) -> np.ndarray:
        layout = re.sub(r"\d+", "%{}", first["digits"]).format(*order, *"HMSf") + ("%z" if first["zone"] else "")
        return in_days(pd.to_datetime(stamps, format=layout, errors="coerce", utc=True, cache=False))

    if not first["mark"]:
        return parsed("Ymd")[:, None]
    return np.column_stack([parsed("dmY"), parsed("mdY"), np.full(len(values), np.nan)])


def read_time(cell: str) -> Time | None:
    """Read a date or a duration, or return None if the cell has the shape of neither."""
    if len(cell) > 80:
        return None
    cell = " ".join(cell.lower().split())
    if cell[8:9] == "t":
        cell = COMPACT.sub(r"\1-\2-\3 \4:\5:\6", cell)
    clock = CLOCK.search(cell)
    if clock is None:
        return _date(cell) or _duration(cell)
    rest, since_midnight = cell[: clock.start()] + cell[clock.end() :], _clock(clock)
    if date := _date(rest):
        if math.isnan(since_midnight):
            return Time("date", (math.nan,) * 3)
        days = [day if day != day else (int(day) * DAY + since_midnight) / DAY for day in date.days]
        return Time("date", tuple(days), short_year=date.short_year)
    if rest in ("", "+", "-"):
        length = -since_midnight if rest == "-" else since_midnight
    elif (whole := _length(rest.rstrip(" +"))) is not None:  # "-1 days +23:00:00" is minus one hour
        length = whole + since_midnight
    else:
        return None
    return Time("duration", (length / DAY,) * 3)


def _clock(clock: re.Match[str]) -> float:
    hours, minutes, seconds, fraction, half, zone, sign, zone_hours, zone_minutes = clock.groups("")
    total = (int(hours) % 12 + 12 * (half == "p") if half else int(hours)) * HOUR + int(minutes) * MINUTE
    total += int(seconds or 0) * SECOND + int(fraction[:9].ljust(9, "0"))
    if sign:
        return total - int(sign + "1") * (int(zone_hours) * HOUR + int(zone_minutes or 0) * MINUTE)
    return total - ZONES.get(zone or "z", math.nan) * HOUR


@lru_cache(maxsize=1 << 16)  # a million timestamps fall on far fewer days
def _date(part: str) -> Time | None:
    part = re.sub(r"(?<=\d)t$|:$", "", FILLER.sub("", part))
    part = re.sub("[a-z]+", lambda word: word[0] if ENGLISH.weekday(word[0]) is None else "", part).strip(" ,")
    if match := NUMERIC.fullmatch(part):
        a, mark, b, c = match.groups()
        if len(a) == 4:
            return _day(a, b, c)
        if len(c) == 1:
            return None
        days = _days(c, b, a), _days(c, a, b), _days(a, b, c) if len(a) == len(c) else math.nan
        maybe_code = len(c) == 2 and mark != "/" and len(a + b) < 4
        return Time("date", days, maybe_code=maybe_code, short_year=len(c) == 2)
    if match := MONTH.fullmatch(part):
        year, month = match["year"] or match["year2"], match["month"] or match["month2"]
        return _day(year, month, 1)._replace(weak=int(month) == (int(year) + 1) % 100)  # a season
    if match := QUARTER.fullmatch(part):
        return _day(match[1] or match[4], 3 * int(match[2] or match[3]) - 2, 1)
    if re.fullmatch(r"(19|20)\d{6}", part):
        return _day(part[:4], part[4:6], part[6:])._replace(weak=True)
    return _named_date(part)


def _named_date(part: str) -> Time | None:
    words, numbers = re.findall(r"[^\d ,./'-]+", part), re.findall(r"\d+", part)
    month = ENGLISH.month(words[0]) or MONTHS.get(words[0]) if len(words) == 1 else None
    lengths = tuple(map(len, numbers))
    if month and lengths in ((4,), (4, 1), (4, 2)):
        return _day(numbers[0], month, numbers[1] if numbers[1:] else 1)
    if month and lengths in ((1, 2), (2, 2), (1, 4), (2, 4)):
        return _day(numbers[1], month, numbers[0])
    return None


def _day(year: str, month: str | int, day: str | int) -> Time:
    return Time("date", (_days(year, month, day),) * 3, short_year=len(year) == 2)


def _days(year: str, month: str | int, day: str | int) -> float:
    number = int(year) if len(year) == 4 else FIRST_SHORT_YEAR + (int(year) - FIRST_SHORT_YEAR) % 100
    try:
        return (dt.date(number, int(month), int(day)) - EPOCH).days
    except ValueError:
        return math.nan


def _duration(cell: str) -> Time | None:
    weak = re.fullmatch(rf"{AMOUNT} ?[ywdms]", cell) is not None
    if match := ISO_DURATION.fullmatch(cell):
        cell = match[1] + match[2].replace("m", "mo") + (match[3] or "")
    length = _length(cell)
    return None if length is None else Time("duration", (length / DAY,) * 3, weak)


@lru_cache(maxsize=1 << 16)
def _length(terms: str) -> int | None:
    """Return the length of a duration such as "2 days" or "1h 30m"."""
    if not TERMS.fullmatch(terms):
        return None
    total = 0
    for amount, word in TERM.findall(terms):
        unit = UNITS.get(word) or UNITS.get(word.removesuffix("s"))
        if unit is None or re.fullmatch(r"[1-9]\d{0,2},\d{3}", amount):  # 1,500 may be either of two numbers
            return None
        total += int(Decimal(amount.replace(",", ".")) * unit)
    return -total if terms.startswith("-") else total
