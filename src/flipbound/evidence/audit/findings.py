"""What an audit found, and its JSON form. See "The files" in docs/reference/audit-evidence.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flipbound.evidence.audit.boxes.centred import CentredCertificate, CentredLemma
from flipbound.evidence.audit.boxes.certificate import BoxCertificate, BoxLemma
from flipbound.evidence.audit.boxes.products import ProductCertificate, ProductLemma
from flipbound.evidence.audit.certificate import Certificate, Claim, Lemma
from flipbound.evidence.audit.energy.certificate import EnergyCertificate, EnergyLemma
from flipbound.evidence.audit.influence import InfluenceCertificate, LeadCertificate
from flipbound.evidence.audit.rest import RestCertificate, RestLemma
from flipbound.evidence.audit.softmax import SoftmaxCertificate, SoftmaxLemma
from flipbound.evidence.audit.vote import VoteCertificate
from flipbound.evidence.audit.wald import EverySetCertificate, WaldCertificate
from flipbound.evidence.records import Numbers, Wholes, in_format, plain, read

CERTIFICATES: tuple[type[Certificate], ...] = (
    InfluenceCertificate,
    BoxCertificate,
    CentredCertificate,
    ProductCertificate,
    EnergyCertificate,
    LeadCertificate,
    RestCertificate,
    SoftmaxCertificate,
    VoteCertificate,
    WaldCertificate,
    EverySetCertificate,
)
LEMMAS: tuple[type[Lemma], ...] = (BoxLemma, CentredLemma, ProductLemma, EnergyLemma, RestLemma, SoftmaxLemma)
# How a fit may fail the stopping rule: it ran out of iterations, or it ended by itself with too large a gradient.
UNCONVERGED, STOPPED_SHORT = "unconverged", "stopped short"


@dataclass(frozen=True)
class Reached:
    """The class that an attack gave the target where any would do, and how it stood in the clean fit."""

    label: int
    score: float
    probability: float | None


@dataclass(frozen=True, eq=False)
class Attack:
    """New classes for some rows, or REMOVED; and what a fresh fit of the user's model then gave the target."""

    rows: Wholes
    labels: Wholes
    score: float
    probability: float | None
    proved: bool = False  # that it also tips the exact minimiser
    hyperplane: Numbers | None = None  # a fit that shows it, unless the rows' influences do
    reached: Reached | None = None
    fresh_seeds: int = 0  # of a random model, on which it was tried once it had been chosen
    fresh_seeds_worked: int = 0


@dataclass(frozen=True)
class RefitLog:
    """What went wrong in the fits of the user's model. The checker cannot repeat them."""

    failures: int = 0  # fits that raised
    error: str = ""  # the type of the first one's exception; its message might hold a cell's value
    miss: str = ""  # UNCONVERGED or STOPPED_SHORT, if a fit missed its stopping rule

    def __post_init__(self) -> None:
        if self.miss not in ("", UNCONVERGED, STOPPED_SHORT):
            raise ValueError(f"unknown miss {self.miss!r}")


@dataclass(frozen=True, eq=False)
class Finding:
    target: int
    direction: Numbers | None = None  # roughly H⁻¹ times the target's normal
    certificates: tuple[Claim, ...] = ()  # `Certificate`s; once they are checked, their claims are enough
    attack: Attack | None = None
    reason: str = ""  # why there is no certificate, or why the interval is wide
    refits: RefitLog = RefitLog()


@dataclass(frozen=True, eq=False)
class Findings:
    """A file of evidence. The shared one has lemmas; a batch has findings."""

    complete: bool
    findings: tuple[Finding, ...] = ()
    lemmas: tuple[Lemma, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return dict(plain(self))

    @classmethod
    def from_json(cls, data: Any) -> Findings:
        return read(data, cls, (*CERTIFICATES, *LEMMAS))


def upgraded(data: Any, format: int, loss: str | None) -> Any:
    """Rewrite a file of evidence in an earlier format as the present one has it."""
    with in_format():
        return _renamed(_from_format_1(data, loss) if format == 1 else data) if format < 3 else data


def _renamed(value: Any) -> Any:
    if isinstance(value, dict):
        return {"tol_multiple" if key == "coverage" else key: _renamed(part) for key, part in value.items()}
    is_numbers = not isinstance(value, list) or not value or isinstance(value[0], int | float)
    return value if is_numbers else list(map(_renamed, value))


def _from_format_1(data: Any, loss: str | None) -> dict[str, Any]:
    """Rewrite a file of format 1, whose proofs are about the exact minimiser alone."""
    lemma = {"kind": "boxes", "coverage": 0, "hyperplane": data["plane"], "boxes": data["boxes"]}
    findings = [_format_1_finding(finding, loss) for finding in data["findings"]]
    return {"complete": data["complete"], "findings": findings, "lemmas": [lemma] if data["boxes"] else []}


def _format_1_finding(data: Any, loss: str | None) -> dict[str, Any]:
    direction, floor, flips = data["direction"], data["floor"], data["flips"]
    if direction is not None and loss == "logistic":  # format 1 stored these with the opposite sign
        direction = [-entry for entry in direction]
    certificates = []
    if floor is not None:
        kind = "influence" if loss == "ridge" else "boxes"
        certificates = [floor | {"kind": kind, "coverage": 0, "hyperplanes": floor["planes"]}]
    return {
        "target": data["target"],
        "direction": direction,
        "certificates": certificates,
        "attack": flips and flips | {"hyperplane": flips["plane"]},
        "reason": data["reason"],
        "refits": {"failures": 0, "error": "", "miss": ""},
    }
