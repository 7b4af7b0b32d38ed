"""Training and target files to a Dataset: which columns play which role, and which rows take part."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from flipbound.data.dataset import Dataset, Encoding
from flipbound.data.encoding.encoder import encoded
from flipbound.data.encoding.reader import ColumnReader, settle_marks, shared_currency
from flipbound.data.encoding.spellings import Spellings
from flipbound.data.formats.file import File
from flipbound.data.formats.header import NoHeader
from flipbound.data.labels import OTHER, choose_classes
from flipbound.data.options import TableOptions
from flipbound.data.roles import ROLES, TARGET_GROUPS, TARGET_LABELS
from flipbound.data.table import FEATURES, LABEL, ROW_NAMES, Table, align, by_position
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.utils.matrices import Matrix

HELD_OUT = ("dev", "val", "valid", "validation")  # parts of a --split column that are neither used nor typos


def from_files(train: Path, targets: Path | None, options: TableOptions) -> Dataset[Matrix]:
    """Read and encode files with two classes."""
    return encoded(read_files(train, targets, options)).signed()


def read_files(
    train: Path,
    targets: Path | None,
    options: TableOptions,
    for_model: bool = False,
    by: str | None = None,
    for_testing: bool = False,
) -> Dataset[Table]:
    """Read and check a training file and, from it or from a second file, the targets.

    A model may have more than two classes, and its targets need no label: its own decisions stand in.
    ``by`` names a column of the targets to read as their groups, whatever else it is used for.
    ``for_testing`` makes the targets test rows, with their own classes as ``desired``.
    """
    options = options.checked()
    train_file = File.open(Path(train))
    target_file = None if targets is None else File.open(Path(targets))
    if train_file.format in ("npz", "svmlight"):
        options = replace(options, label=LABEL)
    expected = [name for _, name in _named_columns(options)]
    whole = train_file.table(options, expected)
    if options.label is None:
        raise InputError(f"Name the label column with --label. {whole.name} has {listing(whole.columns)}.")
    label = whole.require(options.label, "--label")
    features, declared, notes = _feature_columns(whole, options)
    whole_targets, positions, target_positions = _parts(whole, train_file, target_file, options, notes)

    labels = whole.take(positions, [label]).texts(label)
    classes = choose_classes(labels, options, many=for_model)
    y = classes.codes(labels, required=True)
    if for_testing:
        desired = classes.of_test_rows(whole_targets, target_positions, label)
    else:
        desired = classes.desired(whole_targets, target_positions, label, optional=for_model)
    notes += classes.notes(y, desired)
    donors = positions[classes.donors(labels)].tolist()
    positions, y = positions[y != OTHER], y[y != OTHER]
    target_positions, desired = target_positions[desired != OTHER], desired[desired != OTHER]
    if options.limit is not None and options.limit < len(desired):
        notes.append(f"--limit keeps the first {options.limit:,} of {len(desired):,} targets.")
    target_positions, desired = target_positions[: options.limit], desired[: options.limit]

    rows, target_rows = whole.take(positions), whole_targets.take(target_positions)
    row_ids, target_ids = ids_in(rows, positions, options.id), ids_in(target_rows, target_positions, options.id)
    roles = {flag: name for flag, name in _named_columns(options) if flag in ROLES}
    others = {name.casefold() for name in {*whole.columns, *roles.values(), ROW_NAMES} - set(features)}
    aligned, extra = align(target_rows, features, others)
    if extra and whole_targets.reading["format"] == "npz":
        raise InputError(f"{target_rows.name} has more columns than {rows.name}. Give both the same columns.")
    if extra:
        notes.append(f"Ignored columns that only {target_rows.name} has: {listing(extra)}.")
    of_targets = {}
    true_classes, label_notes = classes.known(target_rows, label) if for_model else (None, [])
    if true_classes is not None:
        of_targets[TARGET_LABELS], notes = true_classes, notes + label_notes
    if by is not None:
        by = target_rows.require(by, "--by")
        of_targets[TARGET_GROUPS], by_notes = Spellings.of_column(target_rows, by).merged(target_rows.texts(by).rows())
        notes += by_notes
    of_rows = {flag: _role(flag, rows, target_rows, name, notes) for flag, name in roles.items()}
    for name in options.exact:
        (target_rows if target_rows.find(name) else rows).require(name, "--exact")
    return Dataset(
        X=replace(align(rows, features)[0], declared=declared),
        y=y,
        classes=classes.names,
        row_ids=row_ids,
        targets=aligned,
        desired=desired,
        target_ids=target_ids,
        feature_names=(),
        notes=tuple(dict.fromkeys([*whole.notes, *whole_targets.notes, *notes])),
        encoding={},
        source={
            "train": train_file.identity(),
            "targets": target_file and target_file.identity(),
            "options": {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(options).items()},
            "expected": expected,
            "donors": donors,
            **({"columns": list(whole.columns), "label": label} if whole.reading.get("headerless") else {}),
        },
        positions=positions,
        roles=of_rows | of_targets,
    )


def ids_in(table: Table, positions: np.ndarray, name: str | None) -> tuple[str | int, ...]:
    if name is None:
        return tuple(positions.tolist())
    column = table.require(name, "--id")
    first: dict[str, int] = {}
    for row, cell in enumerate(table.texts(column).rows()):
        if not cell:
            raise InputError(f"{table.at(row, column)}: the id is missing. Fill it in, or {table.leave_out(column)}.")
        if first.setdefault(cell, row) != row:
            raise InputError(
                f"{table.at(row, column)}: the id {quoted(cell)} is also in {table.unit} "
                f"{table.places[first[cell]]}. Give each row its own id, or {table.leave_out(column)}."
            )
    return tuple(first)


def _named_columns(options: TableOptions) -> list[tuple[str, str]]:
    """Return each column that an option names, behind that option."""
    single = [(flag, getattr(options, flag)) for flag in ("label", "id", "split", *ROLES)]
    several = [(flag, name) for flag in ("ignore", "categorical", "text") for name in getattr(options, flag)]
    return [(flag, name) for flag, name in single + several if name is not None]


def _feature_columns(table: Table, options: TableOptions) -> tuple[list[str], Encoding, list[str]]:
    """Return the feature columns' names, the kinds that options declare for some, and notes on the other columns."""
    flags: dict[str, str] = {}
    for flag, name in _named_columns(options):
        if flag in ROLES and ROLES[flag].per_target and table.find(name) is None:
            continue
        column = table.require(name, f"--{flag}")
        if flags.setdefault(column, flag) != flag:
            raise InputError(f"Column {quoted(column)} is given to both --{flags[column]} and --{flag}. Choose one.")
    if ROW_NAMES in table.columns:
        flags.setdefault(ROW_NAMES, "ignore")
    for name in table.columns:
        if name.lower() in ("id", "unnamed: 0") and name not in flags and len(table.cells(name).values) == len(table):
            cure = f"Pass --id {quoted(name)}, or {table.leave_out(name)}; to use it as a feature, rename it."
            raise table.error(name, f"it looks like ids, which are no feature. {cure}")
    kinds: Encoding = {"categorical": {"kind": "categorical"}, "text": {"kind": "text"}}
    if options.embedding:
        kinds["text"] = {"kind": "embedding", "width": 0, "embedding": asdict(options.embedding)}
    declared = {name: kinds[flag] for name, flag in flags.items() if flag in kinds}
    ignored = [name for name, flag in flags.items() if flag == "ignore"]
    features = [name for name in table.columns if name in declared or name not in flags]
    return features, declared, [f"Ignored columns: {listing(ignored)}."] if ignored else []


def _role(flag: str, rows: Table, targets: Table, name: str, notes: list[str]) -> np.ndarray:
    role = ROLES[flag]
    reader = ColumnReader(targets if role.per_target else rows)
    column = reader.table.require(name, f"--{flag}")
    if role.dtype is float:
        settle_marks([reader], [column])
        shared_currency([reader], column)
    cells = reader.numbers(column).tolist() if role.dtype is float else reader.cells(column).rows()
    values = role.column(cells, partial(reader.table.at, column=column))
    if role.holds_names:
        values, merged = Spellings.of_column(reader.table, column).merged(values.tolist())
        notes += merged
    return values


def _parts(
    whole: Table, train: File, targets: File | None, options: TableOptions, notes: list[str]
) -> tuple[Table, np.ndarray, np.ndarray]:
    """Return the table that holds the targets, and the positions of the training rows and of the targets."""
    everything = np.arange(len(whole))
    if options.split is None:
        if targets is None and not train.has_test_part():
            return whole, everything, everything[:0]
        table = _target_table(targets or train, whole, options)
        return table, everything, np.arange(len(table))
    if targets is not None and targets.sha256 != train.sha256:
        raise InputError(f"--split takes both parts from {train.name}. Leave out {targets.name}, or --split.")
    cells = whole.texts(whole.require(options.split, "--split"))
    for code, part in enumerate(cells.values):
        if part.lower() not in ("train", "test", *HELD_OUT):
            raise cells.refusal(code, "is neither 'train' nor 'test', as --split needs. Correct the cell.")
    parts = np.array([part.lower() for part in cells.values])[cells.codes]
    ours, theirs = everything[parts == "train"], everything[parts == "test"]
    if not len(ours):
        raise whole.error(cells.name, "no row is marked 'train'. Mark the training rows.")
    unused = len(whole) - len(ours) - len(theirs)
    left_out = f"; left out {counted(unused, 'validation row')}" if unused else ""
    marked = f"{counted(len(ours), 'training row')} and {counted(len(theirs), 'target')}"
    notes.append(f"Column {quoted(cells.name)} marks {marked}{left_out}.")
    return whole, ours, theirs


def _target_table(file: File, whole: Table, options: TableOptions) -> Table:
    if (file.format == "svmlight") != (FEATURES in whole.columns):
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
