"""What an audit found, and its JSON form. See "The files" in docs/reference/audit-evidence.md."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from flipbound.evidence.audit.binary import BINARY_CERTIFICATES, BINARY_LEMMAS
from flipbound.evidence.audit.certificate import Bound, Certificate, Lemma, read_tagged
from flipbound.evidence.audit.classes.lead import LeadCertificate
from flipbound.evidence.audit.classes.rest import RestCertificate, RestLemma
from flipbound.evidence.audit.classes.softmax_certificate import SoftmaxCertificate, SoftmaxLemma
from flipbound.evidence.audit.vote import VoteCertificate
from flipbound.evidence.reading import in_format, number, numbers, optional, whole, wholes

CERTIFICATES: tuple[type[Certificate], ...] = (
    *BINARY_CERTIFICATES,
    LeadCertificate,
    RestCertificate,
    SoftmaxCertificate,
    VoteCertificate,
)
LEMMAS: tuple[type[Lemma], ...] = (*BINARY_LEMMAS, RestLemma, SoftmaxLemma)
# How a fit may fail the stopping rule: it ran out of iterations, or it ended by itself with too large a gradient.
UNCONVERGED, STOPPED_SHORT = "unconverged", "stopped short"


@dataclass(frozen=True)
class Reached:
    """Where any class will do: the one that an attack gave the target, and how it stood in the clean fit."""

    label: int
    score: float
    probability: float | None


@dataclass(frozen=True, eq=False)
class Attack:
    """New classes for some rows, or REMOVED; and what a fresh fit of the user's model then gave the target."""

    rows: np.ndarray
    labels: np.ndarray
    score: float
    probability: float | None
    proved: bool = False  # that it also tips the exact minimiser
    hyperplane: np.ndarray | None = None  # a fit that shows it, unless the rows' influences do
    reached: Reached | None = None
    fresh_seeds: int = 0  # of a random model, on which it was tried once it had been chosen
    fresh_seeds_worked: int = 0


@dataclass(frozen=True)
class RefitLog:
    """What went wrong in the fits of the user's model. The checker cannot repeat them."""

    failures: int = 0  # fits that raised
    error: str = ""  # the type of the first one's exception; its message might hold a cell's value
    miss: str = ""  # UNCONVERGED or STOPPED_SHORT, if a fit was outside the coverage of the certificates


@dataclass(frozen=True, eq=False)
class Finding:
    target: int
    direction: np.ndarray | None = None  # roughly H⁻¹ times the target's normal
    certificates: tuple[Bound, ...] = ()  # `Certificate`s; once they are checked, their claims are enough
    attack: Attack | None = None
    reason: str = ""  # why there is no certificate
    refits: RefitLog = RefitLog()


@dataclass(frozen=True, eq=False)
class Findings:
    """A file of evidence. The shared one has lemmas; a batch has findings."""

    complete: bool
    findings: tuple[Finding, ...] = ()
    lemmas: tuple[Lemma, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return _plain(self)

    @classmethod
    def from_json(cls, data: Any) -> Findings:
        with in_format():
            lemmas = tuple(read_tagged(LEMMAS, lemma) for lemma in data["lemmas"])
            return cls(data["complete"] is True, tuple(map(_finding, data["findings"])), lemmas)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        tag = {"kind": value.kind} if isinstance(value, Certificate | Lemma) else {}
        return tag | {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _attack(data: Any) -> Attack:
    return Attack(
        rows=wholes(data["rows"]),
        labels=wholes(data["labels"]),
        score=number(data["score"]),
        probability=optional(number, data["probability"]),
        proved=data["proved"] is True,
        hyperplane=optional(numbers, data["hyperplane"]),
        reached=optional(_reached, data.get("reached")),
        fresh_seeds=whole(data.get("fresh_seeds", 0)),
        fresh_seeds_worked=whole(data.get("fresh_seeds_worked", 0)),
    )


def _reached(data: Any) -> Reached:
    return Reached(whole(data["label"]), number(data["score"]), optional(number, data["probability"]))


def _finding(data: Any) -> Finding:
    log = data["refits"]
    if log["miss"] not in ("", UNCONVERGED, STOPPED_SHORT):
        raise ValueError(f"unknown miss {log['miss']!r}")
    return Finding(
        target=whole(data["target"]),
        direction=optional(numbers, data["direction"]),
        certificates=tuple(read_tagged(CERTIFICATES, certificate) for certificate in data["certificates"]),
        attack=optional(_attack, data["attack"]),
        reason=str(data["reason"]),
        refits=RefitLog(whole(log["failures"]), str(log["error"]), log["miss"]),
    )
