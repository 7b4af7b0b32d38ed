"""A model's JSON file: its formats, and the checks that make it safe to open."""

import base64
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import numpy as np

from flipbound.certified.ballot import Ballot, Features
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.certified.graph import GraphFeatures, voters
from flipbound.certified.kernel import KNOTS, KernelFeatures, RankScale
from flipbound.certified.linear_parts import LinearParts
from flipbound.certified.projection import Projection
from flipbound.certified.ridge import RidgeFeatures
from flipbound.data.dataset import Encoding
from flipbound.data.encoding.encoder import Encoder
from flipbound.errors import InputError, VerificationError, listing
from flipbound.evidence.audit.tally import VoteRule, require_exact
from flipbound.utils.output import write_new

FORMAT, KIND = 3, "flipbound model"
METHODS = {"certified": "auto", "kernel": "kernel", "ridge": "ridge", "neighbours": "neighbours"}  # of each learner
PARTITIONS = "partitions"
VOTING_LEARNERS = (*METHODS, PARTITIONS)
PLACEMENT = "placement_"  # starts the names of the arrays that place a row for the kernel

Voter = CertifiedClassifier | LinearParts
Count = Annotated[int, msgspec.Meta(ge=0)]


class Header(msgspec.Struct):
    """What a file of any format has, a later one too."""

    kind: Literal["flipbound model"]
    format: Annotated[int, msgspec.Meta(ge=1)]


class UsedSettings(TypedDict, total=False):
    """The settings that an opened model reads. Its file has others, which are only a record."""

    id: str | None
    train: dict[str, Any]
    columns: list[str]
    label: str | None
    robustness: float
    n_partitions: int


class ModelFile(Header, forbid_unknown_fields=True):
    classes: tuple[str | int | float | bool, ...]
    class_count: tuple[Annotated[int, msgspec.Meta(ge=1)], ...]
    encoding: Encoding
    settings: UsedSettings


class HyperplaneFile(ModelFile):
    learner: Literal["majority", "zero-one"]
    errors: tuple[Count, Count]
    optimum: tuple[int, int | None]
    feature_names: tuple[str, ...]
    coef: tuple[float, ...]
    intercept: float


class VoteFile(ModelFile):
    learner: str
    arrays: str
    rule: VoteRule | None = None  # left out where it is `_plain_rule`


def write_model(path: Path, fields: Mapping[str, Any], voter: Voter | None) -> None:
    """Write the earliest format that no earlier version would misread."""
    format = _format_for(fields["encoding"])
    if voter is not None:
        arrays, fields = _arrays_of(voter), dict(fields)
        if isinstance(voter, CertifiedClassifier) and (rule := voter.ballot_.rule) != _plain_rule(voter, arrays):
            fields["rule"] = msgspec.to_builtins(rule)
        is_new = "columns" in arrays or "rule" in fields or fields["learner"] == "ridge"
        format, fields["arrays"] = max(format, 3 if is_new else 2), arrays_as_text(arrays)
    write_new(path, json.dumps({"kind": KIND, "format": format, **fields}, indent=1).encode())


def read_model(path: Path) -> dict[str, Any]:
    """Return the fields of a `Model`."""
    try:
        data = json.loads(path.read_bytes())
        if (format := msgspec.convert(data, Header).format) <= FORMAT:
            return _fields(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the file that fit wrote.") from None
    except (
        msgspec.ValidationError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        VerificationError,
    ) as error:
        raise InputError(f"{path} is not a flipbound model ({error}). Give the file that fit wrote.") from None
    raise InputError(f"{path} has format {format}, from a later flipbound. Upgrade to read it.")


def _fields(data: dict[str, Any]) -> dict[str, Any]:
    stored: VoteFile | HyperplaneFile
    if data.get("learner") in VOTING_LEARNERS:
        stored = msgspec.convert(data, VoteFile)
    else:
        stored = msgspec.convert(data, HyperplaneFile)
    for column in stored.encoding.values():
        if stored.format < 3 and column["kind"] == "categorical":  # it predicts as it did: no spellings are merged
            column["exact"] = True
    width, n_classes = Encoder(stored.encoding).checked_width(), len(stored.classes)
    _require_sound(
        classes=len(set(stored.classes)) == n_classes > 1,
        class_count=len(stored.class_count) == n_classes,
        settings="columns" not in stored.settings or stored.settings.get("label") is not None,
    )
    fields = msgspec.structs.asdict(stored) | {"settings": data["settings"]}
    if isinstance(stored, VoteFile):
        fields["_voter"] = _voter(stored, width)
    else:
        _require_sound(
            classes=n_classes == 2,
            feature_names=len(stored.feature_names) == width,
            coef=len(stored.coef) == width > 0 and np.isfinite(stored.coef).all(),
            intercept=np.isfinite(stored.intercept),
        )
    return {name: value for name, value in fields.items() if name not in ("kind", "format", "arrays", "rule")}


def _format_for(encoding: Encoding) -> int:
    """Return the earliest format whose readers all give these columns the features that this version does."""
    columns = encoding.values()
    if any("currency" in column or (column["kind"] == "categorical" and not column.get("exact")) for column in columns):
        return 3
    return 2 if any(column["kind"] in ("date", "duration") or "times" in column for column in columns) else 1


def arrays_as_text(arrays: Mapping[str, Any]) -> str:
    """Pack the arrays as an npz file in Base64."""
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return base64.b64encode(file.getvalue()).decode()


def arrays_from_text(text: str) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(base64.b64decode(text, validate=True)), allow_pickle=False) as stored:
            return {name: np.asarray(values) for name, values in stored.items()}
    except (ValueError, OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise ValueError("its arrays are damaged") from None


def _arrays_of(voter: Voter) -> dict[str, np.ndarray]:
    if isinstance(voter, LinearParts):
        return vars(voter)
    arrays = {"votes": voter.ballot_.votes}
    for name, part in vars(voter.ballot_.features).items():
        prefix = PLACEMENT if name == "placement" else ""
        arrays |= {name: part} if isinstance(part, np.ndarray) else {prefix + key: a for key, a in vars(part).items()}
    return {name: values for name, values in arrays.items() if values is not None}


def _plain_rule(classifier: CertifiedClassifier, arrays: Mapping[str, np.ndarray]) -> VoteRule:
    """Return the rule of a file that states none, in which the number of neighbours ignores that of the classes."""
    is_by_neighbours = classifier.method_ == "neighbours"
    return VoteRule(nearest=voters(len(arrays["votes"]), classifier.robustness, 2) if is_by_neighbours else None)


def _voter(stored: VoteFile, width: int) -> Voter:
    arrays, n_classes = arrays_from_text(stored.arrays), len(stored.classes)
    if stored.learner != PARTITIONS:
        return _restored(stored, arrays, width)
    parts = LinearParts(**arrays)
    _require_sound(
        n_partitions="n_partitions" in stored.settings,
        arrays=_are_finite([parts.coefficients]) and parts.coefficients.shape[1:] == (width, n_classes),
        intercepts=parts.intercepts.shape == (len(parts.coefficients), n_classes)
        and parts.intercepts.size
        and _are_finite([parts.intercepts.max(axis=1)]),
    )
    return parts


def _restored(stored: VoteFile, arrays: dict[str, np.ndarray], width: int) -> CertifiedClassifier:
    model = CertifiedClassifier(METHODS[stored.learner], robustness=stored.settings["robustness"])
    model._check_parameters()
    model.method_ = model.method.replace("auto", "kernel" if "landmarks" in arrays else "ridge")
    rule, votes, n_classes = stored.rule or _plain_rule(model, arrays), arrays.pop("votes"), len(stored.classes)
    of_rows = [arrays[name] for name in ("rows", "points") if name in arrays]
    _require_sound(
        votes=votes.dtype.kind == "i" and votes.ndim == 1 and set(votes.tolist()) == set(range(n_classes)),
        arrays=_are_finite(values for name, values in arrays.items() if not name.endswith("columns")),
        rows=all(rows.ndim == 2 and len(rows) == len(votes) for rows in of_rows),
        rule=rule == VoteRule(rule.nearest, cap=rule.cap, fewest_classes=rule.fewest_classes)
        and (rule.cap is not None, rule.nearest is not None) == (model.method_ == "kernel", "points" in arrays),
    )
    for rows in of_rows:
        require_exact(rows, rows.shape)
    model.ballot_ = Ballot(_features(model.method_, arrays, width), rule, votes, n_classes)
    model.classes_, model.n_features_in_, model._encoding = np.arange(n_classes), width, None
    return model


def _features(method: str, arrays: dict[str, np.ndarray], width: int) -> Features:
    rows = arrays["rows"]
    if method == "neighbours":
        return GraphFeatures(_projection(arrays, "", width, arrays["points"].shape[1]), arrays["points"], rows)
    if method == "ridge":
        return RidgeFeatures(_projection(arrays, "", width, rows.shape[1] - 1), rows)
    n_landmarks, n_coordinates = arrays["landmarks"].shape
    _require_sound(width=arrays["width"].ndim == 0 and arrays["width"] > 0)
    placement: RankScale | Projection
    if (knots := arrays.get(PLACEMENT + "knots")) is None:
        placement = _projection(arrays, PLACEMENT, width, n_coordinates)
    else:
        placement = RankScale(knots, arrays[PLACEMENT + "levels"])
        _require_sound(knots=placement.levels.shape == knots.shape == (width, KNOTS) and n_coordinates == width)
    projection = _projection(arrays, "", n_landmarks, rows.shape[1] - 1)
    return KernelFeatures(placement, arrays["landmarks"], arrays["width"], projection, rows)


def _projection(arrays: dict[str, np.ndarray], prefix: str, width: int, n_coordinates: int) -> Projection:
    matrix, offset, columns = arrays[prefix + "matrix"], arrays[prefix + "offset"], arrays.get(prefix + "columns")
    kept = np.arange(width) if columns is None else columns
    _require_sound(
        projection=(len(kept), *offset.shape) == matrix.shape == (len(kept), n_coordinates),
        columns=kept.dtype.kind == "i" and len(kept) and np.array_equal(kept, np.unique(kept.clip(0, width - 1))),
    )
    return Projection(matrix, offset, columns)


def _are_finite(arrays: Iterable[np.ndarray]) -> bool:
    return all(values.dtype == np.float64 and np.isfinite(values).all() for values in arrays)


def _require_sound(**fields: Any) -> None:
    if damaged := [field for field, is_sound in fields.items() if not is_sound]:
        raise ValueError(f"it has a wrong value for {listing(damaged)}")
