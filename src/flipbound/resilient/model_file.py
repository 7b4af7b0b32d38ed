"""What every kind of saved model shares: its JSON file, the checks on its fields, and its answers for a table."""

import base64
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flipbound.data.dataset import Dataset, Encoding
from flipbound.errors import listing
from flipbound.utils.output import write_new

FORMAT, KIND = 3, "flipbound model"


class TablePredictions(NamedTuple):
    classes: np.ndarray  # positions in the model's classes
    scores: np.ndarray
    certified: np.ndarray | None
    notes: tuple[str, ...]  # on gaps, and on categories that training did not have


def provenance(data: Dataset) -> dict[str, Any]:
    """The version, and how the training file was laid out."""
    found: dict[str, Any] = {"flipbound": version("flipbound")}
    if data.source:
        found |= {key: data.source[key] for key in ("train", "columns", "label") if key in data.source}
        found["id"] = data.source["options"]["id"]
    return found


def write_model(path: Path, least_format: int, fields: Mapping[str, Any]) -> None:
    format = max(least_format, _format_for(fields["encoding"]))
    write_new(path, json.dumps({"kind": KIND, "format": format, **fields}, indent=1).encode())


def _format_for(encoding: Encoding) -> int:
    """The earliest format whose readers all give these columns the features that this version does."""
    columns = encoding.values()
    if any("currency" in column or (column["kind"] == "categorical" and not column.get("exact")) for column in columns):
        return 3
    return 2 if any(column["kind"] in ("date", "duration") or "times" in column for column in columns) else 1


def arrays_as_text(arrays: Mapping[str, Any]) -> str:
    """An npz file in Base64."""
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return base64.b64encode(file.getvalue()).decode()


def arrays_from_text(text: str) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(base64.b64decode(text, validate=True)), allow_pickle=False) as stored:
            return {name: np.asarray(values) for name, values in stored.items()}
    except (ValueError, OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise ValueError("its arrays are damaged") from None


def require_sound(**fields: Any) -> None:
    if damaged := [field for field, is_sound in fields.items() if not is_sound]:
        raise ValueError(f"it has a wrong value for {listing(damaged)}")


def holds(values: Any, length: int | None, *types: type) -> bool:
    return isinstance(values, list | tuple) and length in (None, len(values)) and all(type(v) in types for v in values)


def are_classes(classes: Any) -> bool:
    return holds(classes, None, str, int, float, bool) and len(set(classes)) == len(classes) > 1


def are_settings(settings: Any) -> bool:
    return (
        isinstance(settings, dict)
        and isinstance(settings.get("id"), str | None)
        and isinstance(settings.get("train", {}), dict)
        and ("columns" not in settings or holds([settings["label"], *settings["columns"]], None, str))
    )
