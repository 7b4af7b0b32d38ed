"""run.json: what it records, its hash, and how two of them differ."""

import hashlib
import json
import platform
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from flipbound.data.options import Embedding, TableOptions
from flipbound.errors import quoted
from flipbound.runs.archive import Archive
from flipbound.runs.run import Run

Manifest = dict[str, Any]

PACKAGES = ("flipbound", "numpy", "scipy", "numba", "highspy", "python-flint", "scikit-learn")
HASH = "run_sha256"
FILES = {"train": "training file", "targets": "targets file"}
# A dict stands for an object with at least these keys, and a pair for its first member or null.
FILE = {"name": str, "sha256": str}
INPUTS = {"train": FILE, "targets": (FILE, None), "options": TableOptions, "expected": list[str], "donors": list[int]}
SHAPE = {
    "format": int,
    "question": str,
    "data_sha256": str,
    "settings": {"effort": str, "seed": int, "method": (dict, None)},
    "versions": dict,
    "train_path": (str, None),
    "inputs": (INPUTS, None),
    "notes": list[str],
    "encoding": dict,
}


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


def manifest_of(run: Run, archive: Archive) -> Manifest:
    manifest = {
        "format": run.format,
        "question": run.question,
        "data_sha256": archive.digest(run.format),
        "settings": {"effort": run.effort, "seed": run.seed, "method": run.method},
        "versions": run.versions or versions(),
        "train_path": run.train_path,
        "inputs": run.dataset.source,
        "notes": run.dataset.notes,
        "encoding": run.dataset.encoding,
    }
    return hashed(json.loads(json.dumps(manifest)))


def hashed(manifest: Manifest) -> Manifest:
    """With the hash of all its other parts, which format 1 does not have."""
    parts = {key: value for key, value in manifest.items() if key != HASH}
    if parts["format"] == 1:
        return parts
    inputs = parts["inputs"] and parts["inputs"] | {"options": _given(parts["inputs"]["options"], TableOptions)}
    return parts | {HASH: hashlib.sha256(json.dumps(parts | {"inputs": inputs}, sort_keys=True).encode()).hexdigest()}


def manifest_bytes(manifest: Manifest) -> bytes:
    return json.dumps(manifest, indent=1).encode()


def check(manifest: Any) -> None:
    """Raises ValueError unless every part is there, has its type, and is as it was written."""
    _require(manifest, SHAPE, "")
    if manifest["format"] < 1:
        raise ValueError("its format is unknown")
    if manifest.get(HASH) != hashed(manifest).get(HASH):
        raise ValueError(f"it was changed after it was written, as its contents do not have the hash in {HASH}")


def _require(value: Any, shape: Any, place: str) -> None:
    if isinstance(shape, tuple):
        if value is not None:
            _require(value, shape[0], place)
    elif isinstance(shape, UnionType):
        if value is not None or NoneType not in get_args(shape):
            _require(value, get_args(shape)[0], place)
    elif isinstance(shape, dict):
        _require(value, dict, place)
        for key, part in shape.items():
            inner = f"{place}.{key}".lstrip(".")
            if key not in value:
                raise ValueError(f"{inner} is missing")
            _require(value[key], part, inner)
    elif is_dataclass(shape):  # options, of which any may be left out
        _require(value, dict, place)
        _require(value, {key: hint for key, hint in get_type_hints(shape).items() if key in value}, place)
    elif get_origin(shape) in (list, tuple):
        _require(value, list, place)
        for item in value:
            _require(item, get_args(shape)[0], place)
    elif isinstance(shape, type) and type(value) is not shape:
        raise ValueError(f"{place or 'the whole'} has the wrong type")


def _defaults(kind: type) -> dict[str, Any]:
    return {
        field.name: list(field.default) if isinstance(field.default, tuple) else field.default for field in fields(kind)
    }


def _given(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """The options that differ from their defaults, so that a version with more options reads the same."""
    defaults = _defaults(kind)
    given = {key: value for key, value in options.items() if value != defaults.get(key)}
    return given | ({"embedding": _given(given["embedding"], Embedding)} if "embedding" in given else {})


def differences(stored: Manifest, new: Manifest, kind: type[Run]) -> Iterator[str]:
    """In the question, the settings, the files and the reading options. A renamed file is the same file."""
    there, here = _identity(stored, kind), _identity(new, kind)
    for name in there:
        if name in here and there[name] != here[name]:
            yield f"{name} is {_spelled(there[name])} there and {_spelled(here[name])} here"
    if stored["inputs"] and new["inputs"]:
        for part, name in FILES.items():
            files = stored["inputs"][part], new["inputs"][part]
            if len({file and file["sha256"] for file in files}) > 1:
                old, now = (f"{quoted(f['name'])} (SHA-256 {f['sha256'][:12]})" if f else "not given" for f in files)
                yield f"the {name} is {old} there and {now} here"


def _identity(manifest: Manifest, kind: type[Run]) -> dict[str, Any]:
    settings, inputs = manifest["settings"], manifest["inputs"]
    options = _defaults(TableOptions) | inputs["options"] if inputs else {}
    embedding = _defaults(Embedding) | (options.pop("embedding") or {}) if inputs else {}
    return {
        "the question": manifest["question"],
        "the effort": settings["effort"],
        "the seed": settings["seed"],
        **kind.method_in_words(settings["method"]),
        "the input": "files" if inputs else "Python",
        **{f"--{key.replace('_', '-')}": value for key, value in (options | embedding).items()},
    }


def _spelled(value: Any) -> str:
    return "not given" if value in (None, []) else quoted(value)
