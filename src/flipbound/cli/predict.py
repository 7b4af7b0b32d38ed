"""``flipbound predict``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flipbound.cli.options import Jobs, Names, file_options, names, with_groups
from flipbound.cli.terminal import show_table, tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError, listing
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_new, write_new
from flipbound.utils.spreadsheet import csv_bytes, csv_text


@with_groups(reading=file_options)
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote.")],
    file: Annotated[Path, Argument(metavar="FILE", help="Rows with the model's columns; others are ignored.")],
    reading: TableOptions,
    out: Annotated[Path | None, Option(metavar="FILE", help="New CSV file. Default: standard output.")] = None,
    id: Annotated[str | None, Option(metavar="COL", help="Column of ids. Default: as in fit, or positions.")] = None,
    ignore: Annotated[Names, Option(metavar="COLS", help="Columns to leave out, with commas between.")] = None,
    jobs: Jobs = None,
) -> None:
    """Apply a saved model to a table."""
    import numpy as np

    from flipbound.data.files import ids_in
    from flipbound.data.formats.file import File
    from flipbound.data.table import by_position
    from flipbound.saved.api import load_model

    threads = Settings(n_jobs=jobs).threads
    if out is not None:
        require_new(out)
    loaded, options, opened = load_model(model), reading.checked(), File.open(file)
    if opened.format == "svmlight" and loaded.settings.get("train", {}).get("format") != "svmlight":
        raise InputError(f"{file.name} is svmlight, but the model's training file was not. Give it in that format.")
    table = opened.table(options, list(loaded.encoding), "test" if opened.has_test_part() else "train")
    ignored = [table.require(name, "--ignore") for name in names(ignore)]
    table = replace(table, columns={name: cells for name, cells in table.columns.items() if name not in ignored})
    if not table.reading.get("headerless") and (needed := [name for name in ignored if name in loaded.encoding]):
        raise InputError(f"The model needs {listing(needed)}. Leave that out of --ignore, or fit a model without it.")
    if table.reading.get("headerless") and "columns" in loaded.settings:
        table = by_position(table, loaded.settings["columns"], loaded.settings["label"])
    for name in options.exact:
        table.require(name, "--exact")
    column = id or table.find(loaded.settings.get("id") or "")
    ids = ids_in(table, np.arange(len(table)), column)
    predictions = loaded._predictions(table, threads)
    for note in (*table.notes, *predictions.notes):
        tell(note)
    columns = {
        "id": ids,
        "prediction": [loaded.classes[c] for c in predictions.classes],
        "score": predictions.scores.tolist(),
    }
    if predictions.certified is not None:
        columns["certified"] = predictions.certified.tolist()
        tell(predictions.by_class(loaded.classes))
    rows = list(zip(*columns.values(), strict=True))
    if out is None:
        show_table(columns, rows)
    else:
        write_new(out, csv_bytes(csv_text(columns, rows)))
        tell(f"Wrote {out}.")
