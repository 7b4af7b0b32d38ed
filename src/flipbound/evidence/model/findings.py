"""What an audit found, with the numbers that it claims, and its JSON form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from ..reading import in_format, numbers, whole, wholes
from .region import Boxes

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Flips:
    """New classes for some rows, and what a fresh fit of the user's model then gave the target."""

    rows: np.ndarray
    labels: np.ndarray
    score: float
    probability: float | None
    proved: bool = False  # that they also tip the exact minimiser
    plane: np.ndarray | None = None  # which shows it for logistic regression


@dataclass(frozen=True, eq=False)
class Floor:
    """The claim that fewer than ``bound`` flips cannot tip the exact minimiser."""

    bound: int
    budget: int | None = None  # names the boxes that it rests on
    multiplier: float = 0.0
    sets: tuple[np.ndarray, ...] = ()  # that the boxes do not rule out
    planes: tuple[np.ndarray, ...] = ()  # a fit for each


@dataclass(frozen=True, eq=False)
class Finding:
    target: int
    direction: np.ndarray | None = None
    floor: Floor | None = None
    flips: Flips | None = None
    reason: str = ""  # why there is no floor


@dataclass(frozen=True, eq=False)
class Findings:
    """A file of evidence. The shared one has the plane and boxes; a batch has findings."""

    complete: bool
    findings: tuple[Finding, ...] = ()
    plane: np.ndarray | None = None
    boxes: tuple[Boxes, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return _plain(self)

    @classmethod
    def from_json(cls, data: Any) -> Findings:
        with in_format():
            findings, boxes = tuple(map(_finding, data["findings"])), tuple(map(_boxes, data["boxes"]))
            return cls(data["complete"] is True, findings, _maybe(numbers, data["plane"]), boxes)


def _plain(value: Any) -> Any:
    if isinstance(value, Findings | Finding | Floor | Flips | Boxes):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _maybe(read: Callable[[Any], T], value: Any) -> T | None:
    return None if value is None else read(value)


def _number(value: Any) -> float:
    return float(numbers([value])[0])


def _table(rows: Any) -> np.ndarray:
    return np.array(list(map(numbers, rows)))


def _boxes(data: Any) -> Boxes:
    multipliers = _maybe(_table, data["multipliers"])
    return Boxes(whole(data["budget"]), _table(data["sides"]), whole(data["longest"]), multipliers)


def _floor(data: Any) -> Floor:
    sets, planes = tuple(map(wholes, data["sets"])), tuple(map(numbers, data["planes"]))
    return Floor(whole(data["bound"]), _maybe(whole, data["budget"]), _number(data["multiplier"]), sets, planes)


def _flips(data: Any) -> Flips:
    after = _number(data["score"]), _maybe(_number, data["probability"])
    plane = _maybe(numbers, data["plane"])
    return Flips(wholes(data["rows"]), wholes(data["labels"]), *after, data["proved"] is True, plane)


def _finding(data: Any) -> Finding:
    claims = _maybe(_floor, data["floor"]), _maybe(_flips, data["flips"])
    return Finding(whole(data["target"]), _maybe(numbers, data["direction"]), *claims, str(data["reason"]))
