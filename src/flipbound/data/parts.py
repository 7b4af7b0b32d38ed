"""Training and target files to two aligned tables, with their labels and ids."""

import codecs
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flipbound.data.encoding.features import Features, encode
from flipbound.data.encoding.matrices import encode_sparse
from flipbound.data.encoding.timetext import ORDERS
from flipbound.data.formats.file import File
from flipbound.data.formats.grid import ROW_NAMES
from flipbound.data.formats.header import NoHeader
from flipbound.data.formats.svmlight import is_svmlight, lined_up
from flipbound.data.labels import MISSING, OTHER, Classes, choose_classes
from flipbound.data.options import TableOptions
from flipbound.data.table import LABEL, Table, align, by_position
from flipbound.errors import InputError, counted, listing, quoted

HELD_OUT = ("dev", "val", "valid", "validation")  # parts of a --split column that are neither used nor typos


@dataclass(frozen=True, eq=False)
class Parts:
    """``y`` and ``desired`` are positions in ``classes``; ``desired`` is negative where nothing was asked."""

    whole: Table  # the training rows with all their columns
    rows: Table
    targets: Table
    categorical: list[str]
    prose: list[str]
    options: TableOptions
    classes: tuple[str, ...]
    y: np.ndarray
    desired: np.ndarray
    row_ids: tuple[Any, ...]
    target_ids: tuple[Any, ...]
    notes: tuple[str, ...]
    source: dict[str, Any]
    positions: np.ndarray

    def encoded(self) -> Features:
        if is_svmlight(self.rows):
            X, targets, indices = lined_up(self.rows, self.targets)
            return encode_sparse(X, targets, indices.start)
        return encode(
            self.rows, self.targets, self.categorical, self.prose, self.options.decimal, self.options.embedding
        )


def read_parts(train: Path, targets: Path | None, options: TableOptions, for_model: bool = False) -> Parts:
    """Read and check a training file and, from it or from a second file, the targets.

    A model may have more than two classes, and its targets need no label: its own decisions stand in.
    """
    options = checked_options(options)
    train_file = File.open(Path(train))
    target_file = None if targets is None else File.open(Path(targets))
    if train_file.format in ("npz", "svmlight"):
        options = replace(options, label=LABEL)
    whole = train_file.table(options, _named_columns(options))
    if options.label is None:
        raise InputError(f"Name the label column with --label. {whole.name} has {listing(whole.columns)}.")
    label = whole.require(options.label, "--label")
    columns, categorical, prose, notes = _roles(whole, options)
    whole_targets, positions, target_positions = _parts(whole, train_file, target_file, options, notes)

    candidates = whole.take(positions)
    classes = choose_classes(candidates, label, options, many=for_model)
    codes = classes.codes(candidates, label, options, required=True)
    positions, y = positions[codes != OTHER], codes[codes != OTHER]
    n_targets = len(target_positions)
    target_positions, desired = _desired(whole_targets, target_positions, label, classes, options, for_model)
    notes += _class_notes(classes, y, len(codes) - len(y), n_targets - len(desired))
    if options.limit is not None and options.limit < len(desired):
        notes.append(f"--limit keeps the first {options.limit:,} of {len(desired):,} targets.")
    target_positions, desired = target_positions[: options.limit], desired[: options.limit]

    rows, target_rows = whole.take(positions), whole_targets.take(target_positions)
    row_ids, target_ids = ids_in(rows, positions, options), ids_in(target_rows, target_positions, options)
    others = {name.casefold() for name in (*whole.columns, ROW_NAMES) if name not in columns}
    target_rows, extra = align(target_rows, columns, others)
    if extra and whole_targets.reading["format"] == "npz":
        raise InputError(f"{target_rows.name} has more columns than {rows.name}. Give both the same columns.")
    if extra:
        notes.append(f"Ignored columns that only {target_rows.name} has: {listing(extra)}.")
    return Parts(
        whole=rows,
        rows=align(rows, columns)[0],
        targets=target_rows,
        categorical=categorical,
        prose=prose,
        options=options,
        classes=classes.names,
        y=y,
        desired=desired,
        row_ids=row_ids,
        target_ids=target_ids,
        notes=tuple(dict.fromkeys([*whole.notes, *whole_targets.notes, *notes])),
        source={
            "train": _identity(train_file),
            "targets": target_file and _identity(target_file),
            "options": {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(options).items()},
            "expected": _named_columns(options),
            "donors": _donors(rows, label, classes, positions),
            **({"columns": list(whole.columns), "label": label} if whole.reading.get("headerless") else {}),
        },
        positions=positions,
    )


def checked_options(options: TableOptions) -> TableOptions:
    if options.classes and options.positive is not None:
        raise InputError("Pass either --classes A,B or --positive A, not both.")
    if options.embedding and not options.text:
        raise InputError("--encoder and --vectors need a column of text. Name it with --text.")
    if options.limit is not None and options.limit < 1:
        raise InputError(f"--limit is {options.limit}. Give 1 or more.")
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal is {quoted(options.decimal)}. Give '.' or ','.")
    if options.date_order not in (None, *ORDERS):
        raise InputError(f"--date-order is {quoted(options.date_order)}. Give dmy, mdy or ymd.")
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--separator is {quoted(separator)}. Give one character, or 'tab'.")
    try:
        encoding = options.encoding and codecs.lookup(options.encoding).name.removesuffix("-sig")
    except LookupError:
        raise InputError(f"--encoding {quoted(options.encoding)} is unknown. Give a name such as cp1250.") from None
    return replace(options, separator=separator, encoding=encoding)


def _named_columns(options: TableOptions) -> list[str]:
    single = (options.label, options.id, options.split, options.weight, options.flippable, options.groups)
    names = (*single, *options.ignore, *options.categorical, *options.text)
    return [name for name in names if name is not None]


def _roles(table: Table, options: TableOptions) -> tuple[list[str], list[str], list[str], list[str]]:
    """The feature columns, those declared categorical and text among them, and notes on the others."""
    flags: dict[str, str] = {}
    for field in ("label", "id", "split", "weight", "flippable", "groups", "ignore", "categorical", "text"):
        given = getattr(options, field)
        for name in [given] if isinstance(given, str) else given or ():
            column = table.require(name, f"--{field}")
            if flags.setdefault(column, field) != field:
                raise InputError(
                    f"Column {quoted(column)} is given to both --{flags[column]} and --{field}. Choose one."
                )
    if ROW_NAMES in table.columns:
        flags.setdefault(ROW_NAMES, "ignore")
    ignored, categorical, prose = ([c for c in flags if flags[c] == f] for f in ("ignore", "categorical", "text"))
    columns = [name for name in table.columns if flags.get(name) in (None, "categorical", "text")]
    notes = [f"Ignored columns: {listing(ignored)}."] if ignored else []
    for name in columns:
        if name.lower() in ("id", "unnamed: 0") and name not in flags and _all_differ(table, name):
            raise InputError(
                f"{table.name}, column {quoted(name)}: it looks like ids, which are no feature. "
                f"Pass --id {quoted(name)}, or {table.leave_out(name)}; to use it as a feature, rename it."
            )
    return columns, categorical, prose, notes


def _all_differ(table: Table, column: str) -> bool:
    return len(table.cells(column).values) == len(table)


def _parts(
    whole: Table, train: File, targets: File | None, options: TableOptions, notes: list[str]
) -> tuple[Table, np.ndarray, np.ndarray]:
    """The table that holds the targets, and the positions of the training rows and of the targets."""
    everything = np.arange(len(whole))
    if options.split is None:
        if targets is None and not train.has_test_part():
            return whole, everything, everything[:0]
        table = _target_table(targets or train, whole, options)
        return table, everything, np.arange(len(table))
    if targets is not None and targets.sha256 != train.sha256:
        raise InputError(f"--split takes both parts from {train.name}. Leave out {targets.name}, or --split.")
    column = whole.require(options.split, "--split")
    cells = whole.cells(column).as_text()
    for code, part in enumerate(cells.values):
        if part.lower() not in ("train", "test", *HELD_OUT):
            raise InputError(
                f"{whole.at(cells.first_row(code), column)}: {quoted(part)} is neither 'train' nor 'test', "
                "as --split needs. Correct the cell."
            )
    parts = np.array([part.lower() for part in cells.values])[cells.codes]
    ours, theirs = everything[parts == "train"], everything[parts == "test"]
    if not len(ours):
        raise InputError(f"{whole.name}, column {quoted(column)}: no row is marked 'train'. Mark the training rows.")
    unused = len(whole) - len(ours) - len(theirs)
    left_out = f"; left out {counted(unused, 'validation row')}" if unused else ""
    notes.append(
        f"Column {quoted(column)} marks {counted(len(ours), 'training row')} "
        f"and {counted(len(theirs), 'target')}{left_out}."
    )
    return whole, ours, theirs


def _target_table(file: File, whole: Table, options: TableOptions) -> Table:
    if (file.format == "svmlight") != is_svmlight(whole):
        raise InputError(f"Only one of {whole.name} and {file.name} is svmlight. Save both in the same format.")
    try:
        table = file.table(options, whole.columns, "test")
    except NoHeader as error:
        if "fields" not in whole.reading:
            raise
        raise InputError(  # --no-header would turn the training file's header into a row
            f"{error.where}, so the file seems to have no header. Give it the header of {whole.name}, "
            "or pass --header if that row does hold the columns' names."
        ) from None
    if table.reading.get("headerless"):
        return by_position(table, list(whole.columns), whole.require(options.label or "", "--label"))
    return table


def _desired(
    table: Table, positions: np.ndarray, label: str, classes: Classes, options: TableOptions, optional: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the targets that --classes keeps, and the class desired for each."""
    wanted = None if options.desired is None else classes.desired(options.desired)
    column = table.find(LABEL if table.reading["format"] == "npz" else label)
    opposite = wanted is None and not optional
    if column is None and opposite:
        raise InputError(
            f"{table.name} has no label column {quoted(label)} to take the opposite of. "
            f"Pass --desired with one of {listing(classes.names)}."
        )
    codes = np.full(len(positions), MISSING)
    if column is not None and (opposite or options.classes):
        codes = classes.codes(table.take(positions), column, options, required=opposite)
    kept = codes != OTHER
    if len(kept) and not kept.any():
        raise InputError(f"{table.name} has no target of the classes {listing(classes.names)}. Check --classes.")
    return positions[kept], 1 - codes[kept] if opposite else np.full(kept.sum(), MISSING if wanted is None else wanted)


def _class_notes(classes: Classes, y: np.ndarray, rows_left_out: int, targets_left_out: int) -> list[str]:
    sizes = [f"{quoted(name)} ({counted(int((y == code).sum()), 'row')})" for code, name in enumerate(classes.names)]
    notes = [f"Training classes: {', '.join(sizes[:-1])} and {sizes[-1]}."]
    if classes.rest:
        others = [label for label in classes.found if classes.code(label) == classes.code(classes.rest)]
        notes.append(f"{quoted(classes.rest)} stands for {listing(others)}; a flip into it writes {quoted(others[0])}.")
    if rows_left_out or targets_left_out:
        notes.append(
            f"--classes leaves out {counted(rows_left_out, 'training row')} and {counted(targets_left_out, 'target')}."
        )
    return notes


def ids_in(table: Table, positions: np.ndarray, options: TableOptions) -> tuple[Any, ...]:
    if options.id is None:
        return tuple(positions.tolist())
    column = table.require(options.id, "--id")
    first: dict[str, int] = {}
    for row, name in enumerate(table.cells(column).as_text().rows()):
        if not name:
            raise InputError(f"{table.at(row, column)}: the id is missing. Fill it in, or {table.leave_out(column)}.")
        if first.setdefault(name, row) != row:
            raise InputError(
                f"{table.at(row, column)}: the id {quoted(name)} is also in {table.unit} "
                f"{table.places[first[name]]}. Give each row its own id, or {table.leave_out(column)}."
            )
    return tuple(first)


def _identity(file: File) -> dict[str, str]:
    return {"name": file.name, "format": file.format, "sha256": file.sha256}


def _donors(rows: Table, label: str, classes: Classes, positions: np.ndarray) -> list[int]:
    """For each class, the position of a row whose label cell a flip into that class copies."""
    labels = rows.cells(label).as_text().rows()
    commonest = (next(name for name in classes.found if classes.code(name) == c) for c in range(len(classes.names)))
    return [int(positions[labels.index(name)]) for name in commonest]
