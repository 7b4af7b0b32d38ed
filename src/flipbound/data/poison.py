"""The training file with some labels flipped, and all else as it was."""

import gzip
import os
import uuid
from pathlib import Path

import numpy as np

from flipbound.data.dataset import Dataset
from flipbound.data.errors import InputError
from flipbound.data.formats import File, format_of
from flipbound.data.options import TableOptions


def write_poisoned(dataset: Dataset, train: Path, flips: np.ndarray, out: Path) -> None:
    """Write ``train`` to the new file ``out``, with other labels in the training rows ``flips`` (0..m-1).

    A flipped cell gets a copy of a label cell of the other class, so it keeps the file's type and spelling.
    """
    train, out, source = Path(train), Path(out), dataset.source
    if source is None:
        raise InputError("This data came from memory, so there is no file to copy. Apply the flips to y instead.")
    if os.path.lexists(out):
        what = "is the training file" if out.resolve() == train.resolve() else "already exists"
        raise InputError(f"{out} {what}. Give --out a new name.")
    file = File.open(train)
    if file.sha256 != source["train"]["sha256"]:
        raise InputError(f"{train} differs from the {source['train']['name']} that was analysed. Give the original.")
    if format_of(out) != file.format:
        raise InputError(
            f"The copy has the format of {train.name}. Give --out the ending {''.join(train.suffixes[-2:]) or '.csv'}."
        )
    rows = np.asarray(flips, np.intp)
    if ((rows < 0) | (rows >= len(dataset.y))).any():
        raise InputError(f"Flips must be positions of training rows, from 0 to {len(dataset.y) - 1}.")

    options = TableOptions(**source["options"])
    table = file.table(options, source["expected"])
    donors = {int(dataset.positions[i]): source["donors"][int(dataset.y[i] < 0)] for i in rows.tolist()}
    content = file.module.relabel(file.raw, table, table.require(source["options"]["label"], "--label"), donors)
    if out.suffix.lower() == ".gz" or (file.raw.startswith(b"\x1f\x8b") and out.suffix == train.suffix):
        content = gzip.compress(content, compresslevel=6, mtime=0)  # level 9 takes far longer for little
    _write_new(out, content)


def _write_new(out: Path, content: bytes) -> None:
    partial = out.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.rename(out)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Give --out another place.") from None
