"""A file's label column to classes, following --classes, --positive and --desired."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations

import numpy as np

from flipbound.data.cells import NOT_AVAILABLE, meaning, sort_key, text
from flipbound.data.options import TableOptions
from flipbound.data.table import LABEL, Cells, Table
from flipbound.errors import InputError, counted, listing, quoted

OTHER, MISSING = -2, -1  # beside the positions of the classes: a row of none of them, and a row without a label


@dataclass(frozen=True)
class Classes:
    """The classes in sorted order. ``rest`` is the one that stands for all labels but the other."""

    names: tuple[str, ...]
    rest: str | None
    found: tuple[str, ...]  # the labels of the training rows, most frequent first
    options: TableOptions

    def code(self, label: str) -> int:
        for code, name in enumerate(self.names):
            if meaning(label) == meaning(name):
                return code
        if not label or label.lower() in NOT_AVAILABLE:
            return MISSING
        return OTHER if self.rest is None else self.code(self.rest)

    def codes(self, labels: Cells, required: bool) -> np.ndarray:
        """Return each row's class, OTHER if --classes leaves it out, or MISSING if its label is not required."""
        codes = [self.code(label) for label in labels.values]
        for value, (label, code) in enumerate(zip(labels.values, codes, strict=True)):
            twins = [name for name in self.names if _look_alike(label, name)]
            if code == MISSING and required:
                raise _missing(labels, value)
            if twins and not any(meaning(label) == meaning(name) for name in self.names):
                raise labels.refusal(value, f"is almost the class {quoted(twins[0])}. Spell each label one way.")
            if code == OTHER and not self.options.classes and required:
                raise labels.refusal(value, f"is not one of the training classes {listing(self.names)}. Correct it.")
        return np.array(codes, np.int64)[labels.codes]

    def desired(self, table: Table, positions: np.ndarray, label: str, optional: bool) -> np.ndarray:
        """Return each target's desired class, OTHER if --classes leaves it out, or MISSING if none is asked for."""
        asked, names = self.options.desired, listing(self.names)
        wanted = MISSING if asked is None else self.code(text(asked))
        if asked is not None and (wanted < 0 or meaning(text(asked)) not in map(meaning, self.names + self.found)):
            raise InputError(f"--desired {quoted(asked)} is not a class. Use one of {names}.")
        column = table.find(LABEL if table.reading["format"] == "npz" else label)
        opposite = asked is None and not optional
        if column is None and opposite:
            cure = f"Pass --desired with one of {names}."
            raise InputError(f"{table.name} has no label column {quoted(label)} to take the opposite of. {cure}")
        own = np.full(len(positions), MISSING)
        if column is not None and (opposite or self.options.classes):
            own = self.codes(table.take(positions, [column]).texts(column), required=opposite)
        if len(own) and (own == OTHER).all():
            raise InputError(f"{table.name} has no target of the classes {names}. Check --classes.")
        return np.where(own == OTHER, OTHER, 1 - own if opposite else wanted)

    def known(self, table: Table, label: str) -> tuple[np.ndarray | None, list[str]]:
        """Return each row's class or MISSING, if any has one; and a note. Being optional, no label is refused."""
        column = table.find(LABEL if table.reading["format"] == "npz" else label)
        if column is None:
            return None, []
        labels = table.texts(column)
        # Where one class stands for the rest, a word such as "pending" is none of that rest.
        trained = set(map(meaning, self.found))
        by_value = [self.code(value) if meaning(value) in trained else MISSING for value in labels.values]
        codes = np.array(by_value, np.int64)[labels.codes].clip(MISSING)
        unknown = int((codes == MISSING).sum())
        note = f"The accuracy leaves out {counted(unknown, 'target')} whose label is missing or no training label."
        return (None, []) if unknown == len(codes) else (codes, [note] if unknown else [])

    def of_test_rows(self, table: Table, positions: np.ndarray, label: str) -> np.ndarray:
        """Return each test row's own class, or OTHER if --classes leaves it out."""
        column = table.find(LABEL if table.reading["format"] == "npz" else label)
        if column is None:
            raise InputError(f"{table.name} has no label column {quoted(label)}. Give test rows with their labels.")
        return self.codes(table.take(positions, [column]).texts(column), required=True)

    def donors(self, labels: Cells) -> list[int]:
        """Return, for each class, the row whose label cell a flip into that class copies."""
        return [labels.first_row(labels.values.index(self._members(name)[0])) for name in self.names]

    def notes(self, y: np.ndarray, desired: np.ndarray) -> list[str]:
        sizes = [f"{quoted(name)} ({counted(int((y == code).sum()), 'row')})" for code, name in enumerate(self.names)]
        notes = [f"Training classes: {', '.join(sizes[:-1])} and {sizes[-1]}."]
        if self.rest:
            rest = self._members(self.rest)
            notes.append(f"{quoted(self.rest)} stands for {listing(rest)}; a flip into it writes {quoted(rest[0])}.")
        rows, targets = int((y == OTHER).sum()), int((desired == OTHER).sum())
        if rows or targets:
            notes.append(f"--classes leaves out {counted(rows, 'training row')} and {counted(targets, 'target')}.")
        return notes

    def _members(self, name: str) -> list[str]:
        return [label for label in self.found if self.code(label) == self.code(name)]


def choose_classes(labels: Cells, options: TableOptions, many: bool) -> Classes:
    """Choose two classes or, with ``many``, any number that does not look like a misspelling."""
    table = labels.table
    asked = [text(label) for label in options.classes or ([] if options.positive is None else [options.positive])]
    spelled: dict[Decimal | str, str] = {}  # each label's first spelling, by what it means
    counts: Counter[str] = Counter()
    for code, (label, count) in enumerate(zip(labels.values, labels.counts().tolist(), strict=True)):
        if not label or (label.lower() in NOT_AVAILABLE and label not in asked):
            raise _missing(labels, code)
        counts[spelled.setdefault(meaning(label), label)] += count
    found = sorted(counts, key=lambda label: (-counts[label], sort_key(label)))

    where = f"{table.name}, column {quoted(labels.name)}"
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
        rarest = labels.first_row(labels.values.index(found[-1]))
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
    return Classes(tuple(sorted(names, key=sort_key if numeric else None)), rest, tuple(found), options)


def _missing(labels: Cells, code: int) -> InputError:
    where, label = f"{labels.at(code)}: the label is missing", labels.values[code]
    if label:
        return InputError(f"{where} ({quoted(label)}). Fill it in, or name it in --classes if it is a class.")
    return InputError(f"{where}. Fill it in, or remove the row.")


def _look_alike(label: str, name: str) -> bool:
    """Say whether a label is a slip, as 'Yes' and 'yes.' are for 'yes'. Single letters may differ in case alone."""
    return len(label) > 1 and label.casefold().rstrip(".") == name.casefold().rstrip(".")
