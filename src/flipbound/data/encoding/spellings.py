"""Which spellings of a category, a source or a group are one value."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from flipbound.data.cells import text
from flipbound.data.encoding.numerals import NUMBER
from flipbound.data.table import Table
from flipbound.errors import InputError, counted, quoted

# What word processors put in the place of quotation marks and hyphens, and characters that are not seen.
TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---", "\xad\u200b\u200e\u200f\u2060\ufeff"
)
SPACE = re.compile(r"(?<!\d) | (?!\d)")  # between digits it counts: 1 23 is not 12 3
WORD = re.compile(r"[^\W\d_]{4,}|(?<![^\W_])[^\W\d_]{3}(?![^\W_])|(?i:^no$|^n/a$)")
DOUBTFUL_NUMBER = re.compile(r"[1-9]\d{0,2}\.\d{3}|\d+\.10")  # 1.000 may be a thousand, and 3.10 may follow 3.9
LONG_WORD = 5  # letters; a shorter one with a capital inside, such as AaBb, is a code


@dataclass(frozen=True)
class Spellings:
    """The rule for one column, and the words for its messages."""

    place: str  # the column, with its file
    subject: str  # the column, as a note starts
    cure: str  # for values that do differ
    exact: bool = False  # the user has said that every spelling is a value of its own
    codes_differ: bool = False  # or has said so of those that would be asked about

    @classmethod
    def of_column(cls, table: Table, name: str) -> Self:
        place, subject = f"{table.name}, column {quoted(name)}", f"Column {quoted(name)}"
        if not table.reading:
            return replace(cls.of_argument(place, table.columns[name]), subject=subject)
        exact = name.casefold() in (text(column).casefold() for column in table.reading.get("exact", ()))
        return cls(place, subject, f"pass --exact {quoted(name)}", exact)

    @classmethod
    def of_argument(cls, name: str, given: Any) -> Self:
        declared = isinstance(getattr(given, "dtype", None), pd.CategoricalDtype)
        return cls(name, name, "give them in pandas' category dtype", codes_differ=declared)

    def chosen(self, counts: Mapping[str, int], known: Sequence[str] = ()) -> dict[str, str]:
        """Map each spelling to the one that stands for its value: a ``known`` one, or else the commonest."""
        if self.exact:
            return {spelling: spelling for spelling in counts}
        alike: dict[Decimal | str, list[str]] = defaultdict(list)
        for spelling in dict.fromkeys([*known, *sorted(counts, key=lambda s: (-counts[s], s.isupper(), len(s), s))]):
            alike[likeness(spelling)].append(spelling)
        settled, chosen = set(known), {spelling: spelling for spelling in counts}
        for shared, spellings in alike.items():
            if len(spellings) == 1:
                continue
            forms: dict[str, str] = {}  # the first spelling of each
            for spelling in spellings:
                forms.setdefault(_form(spelling), spelling)
            pairs = combinations(forms.values(), 2)
            if isinstance(shared, Decimal):  # one that training had may have been saved again by another program
                doubts = [p for p in pairs if settled.isdisjoint(p) and any(map(DOUBTFUL_NUMBER.fullmatch, p))]
            else:
                doubts = [pair for pair in pairs if _case_may_matter(*pair)]
            for first, second in () if self.codes_differ else doubts:
                if not {first, second} <= settled:
                    raise InputError(
                        f"{self.place}: {quoted(first)} and {quoted(second)} may be one value or two. If they are "
                        f"one, spell it one way. If they are two, {self.cure}."
                    )
            for spelling in set(spellings) - settled:
                chosen[spelling] = forms[_form(spelling)] if doubts else spellings[0]
        return chosen

    def notes(self, chosen: Mapping[str, str]) -> list[str]:
        """Write notes that count the merged spellings. They do not name them, since a report shows no cell."""
        count = sum(spelling != value for spelling, value in chosen.items())
        how = "in spacing, letter case, Unicode form or the way a number is written"
        return [f"{self.subject}: merged {counted(count, 'spelling')} that differed only {how}."] if count else []

    def merged(self, cells: Sequence[Any]) -> tuple[np.ndarray, list[str]]:
        """Return the cells, of any type, with one spelling for each value; and notes."""
        texts = {cell: text(cell) for cell in dict.fromkeys(cells)}
        chosen = self.chosen(Counter(map(texts.__getitem__, cells)))
        first = {spelling: cell for cell, spelling in reversed(texts.items())}
        return np.fromiter((first[chosen[texts[cell]]] for cell in cells), object, len(cells)), self.notes(chosen)


def position_among(name: str, values: Sequence[Any]) -> int | None:
    """Find the value that a user names: the one that is spelled so, or else the only one that is spelled alike."""
    for reduced in (str, _form, likeness):
        found = [i for i, value in enumerate(values) if reduced(text(value)) == reduced(text(name))]
        if len(found) == 1:
            return found[0]
    return None


def _tidy(spelling: str) -> str:
    # NFKC turns full-width letters and no-break spaces into plain ones, but would turn 10² into 102.
    if not spelling.isascii():
        if all(unicodedata.category(character) != "No" for character in spelling):
            spelling = unicodedata.normalize("NFKC", spelling)
        spelling = spelling.translate(TYPOGRAPHY)
    return " ".join(spelling.split())


def _form(spelling: str) -> str:
    """Return what stays of a spelling without its spacing and its choice of Unicode characters."""
    return SPACE.sub("", _tidy(spelling))


def likeness(spelling: str) -> Decimal | str:
    """Return what all the spellings of a value share."""
    form = _form(spelling).casefold().replace("i\u0307", "i")  # the capital of a Turkish i keeps its dot
    for mark, other in (".,", ",."):
        if NUMBER[mark].fullmatch(form) and not re.search(r"e[+-]?\d{4}", form):  # 12e4567 is a hexadecimal code
            return Decimal(re.sub(f"[{other} ']", "", form).replace(",", "."))
    return form


def _case_may_matter(first: str, second: str) -> bool:
    """Say whether two spellings that differ in case could be two values, as the codes mW and MW are."""
    pair = _tidy(first), _tidy(second)
    words = [word for spelling in pair for word in WORD.findall(spelling) if len(set(word.casefold())) > 1]
    mixed = sum(map(_has_mixed_case, pair))
    if not words or mixed == 2 or (mixed and max(map(len, words)) < LONG_WORD):
        return True
    # "Grade a" and "Grade A" differ in a code alone.
    return re.findall(r"[^\W\d_]{2,}", pair[0]) == re.findall(r"[^\W\d_]{2,}", pair[1])


def _has_mixed_case(spelling: str) -> bool:
    return any(part not in (part.lower(), part.upper(), part.capitalize()) for part in re.split(r"[\W_]", spelling))
