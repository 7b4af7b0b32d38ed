"""Stata's .dta files. They are only read, since pandas would write one back without its notes and formats."""

import io
import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from flipbound.data.options import TableOptions
from flipbound.data.table import Table, frame_columns
from flipbound.errors import InputError, counted
from flipbound.utils.memory import require_memory

FILE_BYTES = 12  # memory for each byte of the file, which is held as records, as columns and as doubles


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    require_memory(FILE_BYTES * len(raw), f"Reading {name}", "Use fewer rows or columns.")
    with pd.read_stata(io.BytesIO(raw), iterator=True) as reader, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about leap seconds, and text in Latin-1
        labels = reader.value_labels()
        label_sets = reader._lbllist  # each variable's, by name
        frame = reader.read(convert_categoricals=False)
    if frame.empty:
        raise InputError(f"{name} has no rows. Save the table again with its rows.")
    for column, label_set in zip(list(frame), label_sets, strict=True):
        # pandas would also make categories of a quantity that has a label for one value, such as 90 for "90 or older".
        if label_set in labels and frame[column].dropna().isin(labels[label_set]).all():
            named = frame[column].map(labels[label_set])
            frame[column] = pd.Categorical(named, named[frame[column].sort_values().index].dropna().unique(), True)
    note = f"{name}: Stata; {counted(len(frame), 'row')}."
    return Table(name, frame_columns(name, frame), np.arange(1, len(frame) + 1), "row", (note,), {"typed": True})
