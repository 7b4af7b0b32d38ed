"""The training file with some labels flipped, and all else as it was."""

import gzip
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flipbound.data.errors import InputError
from flipbound.data.formats import File, format_of
from flipbound.data.options import TableOptions


def write_poisoned(source: dict[str, Any], train: Path, labels: Mapping[int, int], out: Path) -> None:
    """Write ``train`` to the new file ``out``. ``labels`` maps positions among its data rows to new classes.

    A changed cell gets a copy of a label cell of its new class, so it keeps the file's type and spelling.
    """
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

    options = TableOptions(**source["options"])
    table = file.table(options, source["expected"])
    donors = {row: source["donors"][code] for row, code in labels.items()}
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
