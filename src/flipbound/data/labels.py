"""A file's label column to classes, following --classes, --positive and --desired."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations

import numpy as np

from flipbound.data.cells import NOT_AVAILABLE, Cells, meaning, sort_key, text
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError, counted, listing, quoted

OTHER, MISSING = -2, -1  # beside the positions of the classes: a row of none of them, and a row without a label


@dataclass(frozen=True)
class Classes:
    """The classes in sorted order. ``rest`` is the one that stands for all labels but the other."""

    names: tuple[str, ...]
    rest: str | None
    found: tuple[str, ...]  # the labels of the training rows, most frequent first

    def code(self, label: str) -> int:
        for code, name in enumerate(self.names):
            if meaning(label) == meaning(name):
                return code
        if not label or label.lower() in NOT_AVAILABLE:
            return MISSING
        return OTHER if self.rest is None else self.code(self.rest)

    def codes(self, table: Table, column: str, options: TableOptions, required: bool) -> np.ndarray:
        """Each row's class, OTHER if --classes leaves it out, or MISSING if its label is not required."""
        cells = table.cells(column).as_text()
        codes = [self.code(label) for label in cells.values]
        for value, (label, code) in enumerate(zip(cells.values, codes, strict=True)):
            twins = [name for name in self.names if _look_alike(label, name)]
            if code == MISSING and required:
                fault = _missing(label)
            elif twins and not any(meaning(label) == meaning(name) for name in self.names):
                fault = f"{quoted(label)} is almost the class {quoted(twins[0])}. Spell each label one way."
            elif code == OTHER and not options.classes and required:
                fault = f"{quoted(label)} is not one of the training classes {listing(self.names)}. Correct it."
            else:
                continue
            raise InputError(f"{table.at(cells.first_row(value), column)}: {fault}")
        return np.array(codes, np.int64)[cells.codes]

    def desired(self, label: str) -> int:
        code = self.code(text(label))
        if code < 0 or meaning(text(label)) not in map(meaning, self.names + self.found):
            raise InputError(f"--desired {quoted(label)} is not a class. Use one of {listing(self.names)}.")
        return code


def choose_classes(table: Table, column: str, options: TableOptions, many: bool) -> Classes:
    """Two classes or, with ``many``, any number that does not look like a misspelling."""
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
    slip = many and (counts[found[-1]] == 1 or any(_look_alike(a, b) for a, b in combinations(found, 2)))
    if len(found) > 2 and not chosen and (slip or not many):
        rarest = cells.first_row(cells.values.index(found[-1]))
        raise InputError(
            f"{where}: there are {len(found):,} classes ({listing(found)}), and "
            f"{'one looks like a slip' if many else 'two are needed'}. The rarest, "
            f"{quoted(found[-1])}, is in {counted(counts[found[-1]], 'row')}, first in {table.unit} "
            f"{table.places[rarest]}. Correct any misspelling, pick two with --classes A,B, or set one "
            "against the rest with --positive A."
        )
    rest = f"not {chosen[0]}" if len(found) > 2 and len(chosen) == 1 else None
    names = [*chosen, rest] if rest else chosen if options.classes else found
    numeric = all(isinstance(meaning(label), Decimal) for label in names)
    return Classes(tuple(sorted(names, key=sort_key if numeric else None)), rest, tuple(found))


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
