"""The training file with some labels flipped, and all else as it was."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flipbound.data.errors import InputError
from flipbound.data.formats import File, format_of
from flipbound.data.options import TableOptions
from flipbound.data.output import require_new, write_new


def require_copy(train: Path, out: Path) -> None:
    if out.resolve() == train.resolve():
        raise InputError(f"{out} is the training file. Give --out a new name.")
    require_new(out)
    if format_of(out) != format_of(train):
        raise InputError(
            f"The copy has the format of {train.name}. Give --out the ending {''.join(train.suffixes[-2:]) or '.csv'}."
        )


def write_poisoned(source: dict[str, Any], train: Path, labels: Mapping[int, int], out: Path) -> None:
    """Write ``train`` to the new file ``out``. ``labels`` maps positions among its data rows to new classes.

    A changed cell gets a copy of a label cell of its new class, so it keeps the file's type and spelling.
    """
    require_copy(train, out)
    file = File.open(train)
    if file.sha256 != source["train"]["sha256"]:
        raise InputError(f"{train} differs from the {source['train']['name']} that was analysed. Give the original.")

    options = TableOptions(**source["options"] | {"embedding": None})
    table = file.table(options, source["expected"])
    donors = {row: source["donors"][code] for row, code in labels.items()}
    content = file.module.relabel(file.raw, table, table.require(source["options"]["label"], "--label"), donors)
    if out.suffix.lower() == ".gz" or (file.raw.startswith(b"\x1f\x8b") and out.suffix == train.suffix):
        content = gzip.compress(content, compresslevel=6, mtime=0)  # level 9 takes far longer for little
    write_new(out, content)
