"""Evidence of format 1, rewritten as format 2 on the way in. Its proofs are about the exact minimiser alone."""

from typing import Any

from flipbound.evidence.reading import in_format, numbers


def upgraded_form(form: dict[str, Any]) -> dict[str, Any]:
    names = {"intercept": "intercept_penalty", "cut": "threshold"}
    return {names.get(key, key): value for key, value in form.items()}


def upgraded_findings(data: Any, loss: str | None) -> dict[str, Any]:
    with in_format():
        lemma = {"kind": "boxes", "coverage": 0, "hyperplane": data["plane"], "boxes": data["boxes"]}
        return {
            "complete": data["complete"],
            "findings": [_finding(finding, loss) for finding in data["findings"]],
            "lemmas": [lemma] if data["boxes"] else [],
        }


def _finding(data: Any, loss: str | None) -> dict[str, Any]:
    direction, floor, flips = data["direction"], data["floor"], data["flips"]
    if direction is not None and loss == "logistic":  # format 1 stored these with the opposite sign
        direction = (-numbers(direction)).tolist()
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
