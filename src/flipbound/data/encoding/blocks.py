"""One column's features, for the training rows followed by the targets."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from flipbound.data.cells import Cells, meaning, sort_key
from flipbound.data.encoding.floats import lower_median, widen
from flipbound.data.encoding.times import level_kind, levels_of, written_kind
from flipbound.data.table import Table
from flipbound.errors import InputError, counted, listing, quoted

MISSING_LEVEL = "?"
FEW_LEVELS = 10  # up to here a small table may well have a level for every other row
FEW_ROWS = 3  # and up to here a level for every row
UNREAD = re.compile(  # 5 kg, 2.5cm, USD 5, 5 marca 2024, Mar-24
    r"-?\d[\d.,]*( |(?<=[.,]\d)|(?<=[.,]\d\d))[^\d\s]{1,8}|[A-Z]{3} -?\d[\d.,]*|\d\d?\.? \D{3,16} \d{4}"
    r"|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[- ]\d\d?"
)


@dataclass(frozen=True, eq=False)
class Block:
    """``values`` is a vector for one dense feature, or else a matrix."""

    names: list[str]
    values: np.ndarray | sparse.csr_array
    encoding: dict[str, Any]
    notes: tuple[str, ...] = ()
    filled: tuple[int, int] = (0, 0)  # missing cells in the training rows and in the targets


def numeric_block(name: str, values: np.ndarray, target_values: np.ndarray, train: Table, kind: str) -> Block:
    both = np.concatenate(widen(values, target_values))
    m, gaps = len(values), np.isnan(both)
    refuse_empty(name, gaps[:m], gaps[m:], train)
    fill = lower_median(both[:m])
    notes = []
    if np.isnan(fill):
        fill = 0.0
        notes.append(f"Column {quoted(name)} has no values and counts as 0.")
    both[gaps] = fill
    filled = (0, 0) if notes else (int(gaps[:m].sum()), int(gaps[m:].sum()))
    return Block([name], both, {"kind": kind, "fill": fill}, tuple(notes), filled)


def refuse_empty(name: str, gaps: np.ndarray, target_gaps: np.ndarray, train: Table) -> None:
    if gaps.all() and not target_gaps.all():
        raise InputError(
            f"{train.name}, column {quoted(name)}: the targets have values but no training row has one. "
            f"Fill it in, or {train.leave_out(name)}."
        )


def category_block(name: str, train: Table, targets: Table, cells: Cells, declared: bool) -> Block:
    times = level_kind(train, cells) if declared else None
    ours = levels_of(train, name, times) if times else cells.as_text()
    theirs = levels_of(targets, name, times)
    if not declared:
        _refuse_non_category(name, ours, train)
    wanted = known_levels(theirs.values, ours.values)
    seen, unseen = sorted(ours.values, key=sort_key), sorted(set(wanted) - set(ours.values), key=sort_key)
    if unseen and not declared and written_kind(theirs) == "date" and not set(wanted) & set(seen) - {""}:
        raise InputError(
            f"{train.name}, column {quoted(name)}: the targets hold dates, but values such as {quoted(seen[-1])} "
            "are not read as dates. Write them like 2024-03-15."
        )
    if train.reading.get("assumed") != targets.reading.get("assumed"):
        _refuse_garbled(name, seen, unseen, train, targets)
    index = {level: j for j, level in enumerate(seen + unseen)}
    codes = np.concatenate(
        [
            np.array([index[level] for level in levels], np.intp)[side.codes]
            for levels, side in ((ours.values, ours), (wanted, theirs))
        ]
    )
    values = sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), len(index)))
    levels = [level or MISSING_LEVEL for level in index]
    encoding: dict[str, Any] = {"kind": "categorical", "levels": levels[: len(seen)], "unseen": levels[len(seen) :]}
    encoding |= {"times": times} if times else {}
    note = f"Column {quoted(name)}: only targets have {counted(len(unseen), 'level')}; each gets its own feature."
    gaps = codes == index.get("", -1)
    filled = int(gaps[: len(train)].sum()), int(gaps[len(train) :].sum())
    return Block([f"{name}={level}" for level in levels], values, encoding, (note,) if unseen else (), filled)


def known_levels(levels: list[str], known: list[str]) -> list[str]:
    """Spelled as the known ones: another program may have written 1.0 for 1, or TRUE for True."""
    meanings = Counter(map(meaning, known))
    respelled = {meaning(level): level for level in known if meanings[meaning(level)] == 1}
    return [respelled.get(meaning(level), level) for level in levels]


def _refuse_non_category(name: str, cells: Cells, train: Table) -> None:
    where = f"{train.name}, column {quoted(name)}"
    levels, m = len(cells.values), len(train)
    if levels == m > FEW_ROWS or (levels > FEW_LEVELS and 2 * levels >= m):
        if 2 * sum(UNREAD.fullmatch(level) is not None for level in cells.values) > levels:
            raise InputError(
                f"{where}: values such as {quoted(max(cells.values, key=len))} are not read as numbers or dates. "
                f"Write amounts without their unit and dates like 2024-03-15, or {train.leave_out(name)}."
            )
        if train.reading:
            cure = f"Name it with --id if it holds ids or --text if it holds prose, or {train.leave_out(name)}"
        else:
            cure = "Make it the index, or drop it"
        raise InputError(
            f"{where}: {levels:,} different texts in {m:,} rows look like ids or free text, and a "
            f"feature for each would make any table separable. {cure}. "
            f"If they are categories, {train.make_categorical(name)}."
        )
    if train.reading and {level.lower() for level in cells.values} == {"train", "test"}:
        raise InputError(
            f"{where}: it marks training and test rows. Pass --split {quoted(name)}, or {train.leave_out(name)}."
        )


def _refuse_garbled(name: str, seen: list[str], unseen: list[str], train: Table, targets: Table) -> None:
    """With one file's code page assumed, a category that looks new may be a known one, misread."""
    foreign = [level for level in unseen if not level.isascii()]
    if foreign and not all(level.isascii() for level in seen):
        raise InputError(
            f"{targets.name}, column {quoted(name)}: {listing(foreign)} is not in {train.name}, and "
            "only one of the files is Unicode. Name the other's code page with --encoding, such as cp1252."
        )
