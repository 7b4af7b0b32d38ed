"""run.json: what it records, its hash, and how two of them differ."""

import hashlib
import json
import platform
from collections.abc import Iterator
from dataclasses import fields
from importlib.metadata import version
from typing import Annotated, Any, TypedDict

import msgspec

from flipbound.data.options import Embedding, TableOptions
from flipbound.errors import quoted
from flipbound.runs.archive import Archive
from flipbound.runs.run import Run

Manifest = dict[str, Any]

PACKAGES = ("flipbound", "numpy", "scipy", "numba", "highspy", "python-flint", "scikit-learn")
HASH = "run_sha256"
FILES = {"train": "training file", "targets": "targets file"}


class InputFile(TypedDict):
    name: str
    sha256: str


class Inputs(TypedDict):
    train: InputFile
    targets: InputFile | None
    options: TableOptions  # of which any may be left out
    expected: list[str]
    donors: list[int]


class StoredSettings(TypedDict):
    effort: str
    seed: int
    method: dict[str, Any] | None


class RequiredParts(TypedDict):
    """The parts that run.json must have. Each object in it may have more."""

    format: Annotated[int, msgspec.Meta(ge=1)]
    question: str
    data_sha256: str
    settings: StoredSettings
    versions: dict[str, Any]
    train_path: str | None
    inputs: Inputs | None
    notes: list[str]
    encoding: dict[str, Any]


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
    """Add the hash of all its other parts, which format 1 does not have."""
    parts = {key: value for key, value in manifest.items() if key != HASH}
    if parts["format"] == 1:
        return parts
    inputs = parts["inputs"] and parts["inputs"] | {"options": _given(parts["inputs"]["options"], TableOptions)}
    return parts | {HASH: hashlib.sha256(json.dumps(parts | {"inputs": inputs}, sort_keys=True).encode()).hexdigest()}


def manifest_bytes(manifest: Manifest) -> bytes:
    return json.dumps(manifest, indent=1).encode()


def check(manifest: Any) -> None:
    """Raises ValueError unless every part is there, has its type, and is as it was written."""
    try:
        msgspec.convert(manifest, RequiredParts)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
    if manifest.get(HASH) != hashed(manifest).get(HASH):
        raise ValueError(f"it was changed after it was written, as its contents do not have the hash in {HASH}")


def _defaults(kind: type) -> dict[str, Any]:
    return {
        field.name: list(field.default) if isinstance(field.default, tuple) else field.default for field in fields(kind)
    }


def _given(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """Keep the options that differ from their defaults, so that a version with more options reads the same."""
    defaults = _defaults(kind)
    given = {key: value for key, value in options.items() if value != defaults.get(key)}
    return given | ({"embedding": _given(given["embedding"], Embedding)} if "embedding" in given else {})


def differences(stored: Manifest, new: Manifest, kind: type[Run]) -> Iterator[str]:
    """Name what differs in the question, settings, files and reading options. A renamed file is the same file."""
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
