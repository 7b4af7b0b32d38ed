"""A file's label column to two classes, following --classes, --positive and --desired."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from flipbound.data.cells import Cells, meaning, sort_key, text
from flipbound.data.errors import InputError, counted, listing, quoted
from flipbound.data.numerals import NOT_AVAILABLE
from flipbound.data.options import TableOptions
from flipbound.data.table import Table

OTHER, MISSING = 0, 2  # beside the signs -1 and +1: a row of neither class, and a row without a label


@dataclass(frozen=True)
class Classes:
    """The two classes in sorted order. ``rest`` is the one that stands for all labels but the other."""

    names: tuple[str, str]
    rest: str | None
    found: tuple[str, ...]  # the labels of the training rows, most frequent first

    def sign(self, label: str) -> int:
        for name, sign in zip(self.names, (-1, 1), strict=True):
            if meaning(label) == meaning(name):
                return sign
        if not label or label.lower() in NOT_AVAILABLE:
            return MISSING
        return OTHER if self.rest is None else self.sign(self.rest)

    def signs(self, table: Table, column: str, options: TableOptions, required: bool) -> np.ndarray:
        """Each row's sign, OTHER if --classes leaves it out, or MISSING if its label is not required."""
        cells = table.cells(column).as_text()
        signs = [self.sign(label) for label in cells.values]
        for code, (label, sign) in enumerate(zip(cells.values, signs, strict=True)):
            twins = [name for name in self.names if _look_alike(label, name)]
            if sign == MISSING and required:
                fault = _missing(label)
            elif twins and not any(meaning(label) == meaning(name) for name in self.names):
                fault = f"{quoted(label)} is almost the class {quoted(twins[0])}. Spell each label one way."
            elif sign == OTHER and not options.classes and required:
                fault = f"{quoted(label)} is not one of the training classes {listing(self.names)}. Correct it."
            else:
                continue
            raise InputError(f"{table.at(cells.first_row(code), column)}: {fault}")
        return np.array(signs, np.int8)[cells.codes]

    def desired(self, label: str) -> int:
        sign = self.sign(text(label))
        if sign not in (-1, 1) or meaning(text(label)) not in map(meaning, self.names + self.found):
            raise InputError(f"--desired {quoted(label)} is not a class. Use one of {listing(self.names)}.")
        return sign


def choose_classes(table: Table, column: str, options: TableOptions) -> Classes:
    cells = table.cells(column).as_text()
    asked = [text(label) for label in options.classes or ([] if options.positive is None else [options.positive])]
    spelled = _spellings(cells, table, column, asked)
    counts = dict.fromkeys(spelled.values(), 0)
    for label, count in zip(cells.values, cells.counts().tolist(), strict=True):
        counts[spelled[meaning(label)]] += count
    found = sorted(counts, key=lambda label: (-counts[label], sort_key(label)))

    where = f"{table.name}, column {quoted(column)}"
    for label in asked:
        if meaning(label) not in spelled:
            flag = "--classes" if options.classes else "--positive"
            raise InputError(
                f"{where}: no training row has the label {quoted(label)}. Give {flag} one of {listing(found)}."
            )
    chosen = list(dict.fromkeys(spelled[meaning(label)] for label in asked))
    if len(found) == 1:
        raise InputError(f"{where}: there is only one class, {quoted(found[0])}. Add training rows of a second.")
    if options.classes and (len(chosen) != 2 or len(asked) != 2):
        raise InputError(f"--classes takes two different labels, as in --classes {found[0]},{found[1]}.")
    if len(found) > 2 and not chosen:
        rarest = cells.first_row(cells.values.index(found[-1]))
        raise InputError(
            f"{where}: there are {len(found):,} classes ({listing(found)}), and two are needed. The rarest, "
            f"{quoted(found[-1])}, is in {counted(counts[found[-1]], 'row')}, first in {table.unit} "
            f"{table.places[rarest]}. Correct any misspelling, pick two with --classes A,B, or set one "
            "against the rest with --positive A."
        )
    rest = f"not {chosen[0]}" if len(found) > 2 and len(chosen) == 1 else None
    pair = [*chosen, rest] if rest else chosen if options.classes else found
    numeric = all(isinstance(meaning(label), Decimal) for label in pair)
    first, second = sorted(pair, key=sort_key if numeric else None)
    return Classes((first, second), rest, tuple(found))


def _spellings(cells: Cells, table: Table, column: str, asked: list[str]) -> dict[Decimal | str, str]:
    """Each label's first spelling, by what it means. Refuses a missing label."""
    spelled: dict[Decimal | str, str] = {}
    for code, label in enumerate(cells.values):
        if not label or (label.lower() in NOT_AVAILABLE and label not in asked):
            raise InputError(f"{table.at(cells.first_row(code), column)}: {_missing(label)}")
        spelled.setdefault(meaning(label), label)
    return spelled


def _missing(label: str) -> str:
    if label:
        return f"the label is missing ({quoted(label)}). Fill it in, or name it in --classes if it is a class."
    return "the label is missing. Fill it in, or remove the row."


def _look_alike(label: str, name: str) -> bool:
    """'Yes' and 'yes.' are slips for 'yes'; single letters may well differ in case alone."""
    return len(label) > 1 and label.casefold().rstrip(".") == name.casefold().rstrip(".")
