"""Numbers written as text, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real

import numpy as np

from flipbound.data.cells import GAPS, text
from flipbound.data.encoding.floats import EXACT_INTEGERS, INFINITE, TOO_LONG
from flipbound.data.encoding.timetext import read_time
from flipbound.data.table import Cells, Table

TRUTHS = {"false": 0.0, "true": 1.0}
PLAIN = re.compile(r"[+-]?[0-9]+(\.[0-9]{1,2}|\.[0-9]{4,})?")  # the common case, never ambiguous
# The thousands separator is the other mark, a space or an apostrophe, and stands before three digits.
NUMBER = {
    mark: re.compile(
        rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{other} '][0-9]{{3}})+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(e[+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
# Letters count only if they are listed, since BIO 101 and 6 ft are no amounts of money.
CURRENCY = (
    r"[A-Z]{0,3}[$£¥฿\u20a0-\u20c0\uff04\uffe1\uffe5]|[元円]|kr\.?|zł|Kč|Rs\.?"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|KRW|SGD|HKD"
)
AMOUNT = re.compile(
    rf"([-+\u2212(]?)\s*(?:({CURRENCY})\s*([-+\u2212(]?[\d.,'\u2019\s]*\)?)|([\d.,'\u2019\s]+)({CURRENCY})(\)?))"
)
# Meant as a number, though not one: $5-, (3.5), 3.5-, 1.2.3.
DRESSED = re.compile(r"[-+(]*[$€£¥₹]? ?-?[.,]?[0-9][0-9.,' ]*[$€£¥₹%)-]*")
CODE = re.compile(r"[^\W\d]\w*|\d+[^\W\d]|\d+ ?\+|[<>] ?\d+|\d+[-/]\d+|\d+(\.\d+){2,}")  # B, 4a, 5+, 1-5, 1.2.3
MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True, eq=False)
class Numerals:
    """A column's distinct values, read with either decimal mark. NaN stands for a gap or a failure."""

    cells: Cells
    read: dict[str, np.ndarray]
    gap: np.ndarray
    currencies: dict[str, int]  # each one that is named, and the first value that has it

    @classmethod
    def of(cls, cells: Cells) -> "Numerals":
        point, comma = np.array([_read(value) for value in cells.values], float).reshape(-1, 2).T
        currencies: dict[str, int] = {}
        for code in np.flatnonzero(np.isnan(point) & np.isnan(comma)).tolist():
            if amount := _amount(cells.values[code]):
                point[code], comma[code] = _read(amount[0])
                currencies.setdefault(amount[1], code)
        failed = np.flatnonzero(np.isnan(point) & np.isnan(comma))
        words = [text(cells.values[i]).lower() for i in failed.tolist()]
        gap = np.zeros(len(point), bool)
        gap[failed] = [word in GAPS for word in words]
        if len(failed) == len(point) and all(word in TRUTHS or word in GAPS for word in words):
            point = comma = np.array([TRUTHS.get(word, np.nan) for word in words])
        return cls(cells, {".": point, ",": comma}, gap, currencies)

    def is_numeric(self) -> bool:
        """Say whether numbers make up half of the column, so that any other cell is a mistake, not a category."""
        if self.gap.all():
            return len({text(value) for value in self.cells.values} - {""}) < 2
        number = ~(np.isnan(self.read["."]) & np.isnan(self.read[","]))
        for i in np.flatnonzero(~number).tolist():
            number[i] = DRESSED.fullmatch(text(self.cells.values[i])) is not None
        counts, other = self.cells.counts(), ~number & ~self.gap
        return bool(counts[number].sum() >= counts[other].sum() or number.sum() > other.sum())

    def values(self, mark: str, training: bool) -> np.ndarray:
        """Return each row's number, NaN for a gap."""
        read = self.read[mark]
        for code in np.flatnonzero(~(np.abs(read) < EXACT_INTEGERS) & ~self.gap).tolist():
            cell = text(self.cells.values[code])
            if np.isnan(read[code]):
                fault = self._fault(code, mark, training)
            elif np.isinf(read[code]):
                fault = INFINITE
            elif cell.lstrip("+-").isdecimal() and int(cell) != read[code].item():
                fault = TOO_LONG
            else:
                continue
            raise self.cells.refusal(code, fault)
        return read[self.cells.codes]

    def currency(self, known: str | None) -> str | None:
        """Return the column's one currency, which must be any that is ``known`` from other rows."""
        for currency, code in self.currencies.items():
            if currency != (known := known or currency):
                fault = f"is in {currency}, but other amounts of this column are in {known}."
                raise self.cells.refusal(code, f"{fault} Convert them to one currency, and write that one way.")
        for code, value in enumerate(self.cells.values) if known else ():
            if isinstance(value, str) and "%" in value:
                raise self.cells.refusal(code, f"is a percentage among amounts in {known}. Write it as an amount.")
        return known

    def percentages(self, mark: str) -> list[float]:
        values = self.cells.values
        return [self.read[mark][code] for code, value in enumerate(values) if isinstance(value, str) and "%" in value]

    def _fault(self, code: int, mark: str, training: bool) -> str:
        if not all(np.isnan(either[code]) for either in self.read.values()):
            return f"is not a number with a decimal {MARK_NAMES[mark]}. Write every number with the same mark."
        cure = "is not a number. Write it as a plain number, without a unit, or leave it empty if it is missing."
        # Categories are a cure for codes only: they would throw away the order and size of quantities.
        others = np.flatnonzero(np.isnan(self.read[mark]) & ~self.gap).tolist()
        words = [text(self.cells.values[other]) for other in others]
        whole = not (self.read[mark] % 1 > 0).any() or words[0].count(".") > 1
        if training and whole and all(CODE.fullmatch(word) and not read_time(word) for word in words):
            as_codes = self.cells.table.make_categorical(self.cells.name)
            return f"{cure} If the column holds codes and not quantities, {as_codes}."
        return cure


def is_number(cell: str) -> bool:
    return not all(map(math.isnan, _read(cell)))


def evident_mark(columns: Sequence[Numerals]) -> str | None:
    """Return the decimal mark that more of the values need, if any value needs one."""
    point = sum(int((np.isnan(c.read[","]) & ~np.isnan(c.read["."])).sum()) for c in columns)
    comma = sum(int((np.isnan(c.read["."]) & ~np.isnan(c.read[","])).sum()) for c in columns)
    return "," if comma > point else "." if point else None


def default_mark(table: Table, columns: Sequence[Numerals]) -> str:
    """Choose the point for a table in which no value tells, unless a value such as 1,234 would depend on it."""
    # Programs that write decimal commas separate fields with something else.
    point_is_usual = table.reading.get("separator", ",") == ","
    for column in columns:
        differs = (column.read["."] != column.read[","]) & ~np.isnan(column.read["."])
        for code in np.flatnonzero(differs).tolist():
            cell = text(column.cells.values[code])
            if "," in cell or not point_is_usual:
                cure = "Pass --decimal . or --decimal ," if table.reading else "Convert the column to numbers"
                point, comma = column.read["."][code], column.read[","][code]
                fault = f"is {point:g} with a decimal point and {comma:g} with a decimal comma. {cure} to say which."
                raise column.cells.refusal(code, fault)
    return "."


def _amount(value: object) -> tuple[str, str] | None:
    """Split an amount of money into number and currency. Accountants write ($5) for -5, and $- for nothing."""
    if not isinstance(value, str) or not (parts := AMOUNT.fullmatch(text(value))):
        return None
    sign, before, digits, leading_digits, after, bracket = parts.groups("")
    number = sign + (digits or leading_digits).strip() + bracket
    number = "0" if number == "-" else re.sub(r"^\((.*)\)$", r"-\1", number)
    return (number, before or after) if is_number(number) else None


def _read(value: object) -> tuple[float, float]:
    if not isinstance(value, str):
        if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, Integral):
            return float(value), float(value)
        value = str(int(value)) if isinstance(value, Integral) else text(value)
    if PLAIN.fullmatch(value):
        return float(value), math.nan if "." in value else float(value)
    # NFKC turns full-width digits and no-break spaces into plain ones, but would turn 10² into 102.
    cell = text(value).lower().replace("\u2212", "-").replace("\u2019", "'")
    if not cell.isascii() and all(unicodedata.category(c) != "No" for c in cell):
        cell = unicodedata.normalize("NFKC", cell)
    if cell.lstrip("+-") in ("inf", "infinity", "∞"):
        return math.inf, math.inf
    return _parse(cell, "."), _parse(cell, ",")


def _parse(cell: str, mark: str) -> float:
    digits = cell.removesuffix("%").rstrip() if cell.endswith("%") else cell.removeprefix("%").lstrip()
    if not NUMBER[mark].fullmatch(digits):
        return math.nan
    other = "," if mark == "." else "."
    number = digits.replace(other, "").replace(" ", "").replace("'", "").replace(",", ".")
    if digits == cell:
        return float(number)
    mantissa, _, exponent = number.partition("e")
    return float(f"{mantissa}e{int(exponent or 0) - 2}")  # dividing by 100 would round a second time
