"""What one unit of work found: witnesses and proofs with the numbers they claim, and their JSON form."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.proof import Blocks, Branch, ConflictProof, Packing, Step, check_proof
from flipbound.evidence.bounds.witness import count_errors, sides
from flipbound.evidence.reading import in_format, numbers, whole, wholes


@dataclass(frozen=True, eq=False)
class Witness:
    """A hyperplane and its wrong rows: an upper bound for every target on the side desired for it."""

    hyperplane: np.ndarray
    errors: int


@dataclass(frozen=True, eq=False)
class LowerBound:
    """A proof for the target at this position or, without one, for all targets."""

    target: int | None
    bound: int
    proof: ConflictProof


@dataclass(frozen=True)
class OwnResult:
    """For a method that pools nothing: which of the bundle's witnesses is this target's, if it has one."""

    target: int
    witness: int | None
    solver_lower: int  # a solver's own lower bound, which nothing checks


@dataclass(frozen=True, eq=False)
class Bundle:
    witnesses: tuple[Witness, ...] = ()
    proofs: tuple[LowerBound, ...] = ()
    targets: tuple[int, ...] = ()  # that the unit worked on
    complete: bool = False  # whether it ran to the end of its budget
    hints: tuple[float, ...] = ()  # for later units' searches; no bound depends on them
    own: tuple[OwnResult, ...] = ()

    def check(self, problem: Problem, targets: Targets) -> None:
        """Raise unless every claimed number is what its evidence gives."""
        for index, witness in enumerate(self.witnesses):
            if len(witness.hyperplane) != problem.X.shape[1] + 1:
                raise VerificationError(f"witness {index}: it needs one number a column and an intercept")
        counts = count_errors(problem, [witness.hyperplane for witness in self.witnesses])
        for index, (witness, errors) in enumerate(zip(self.witnesses, counts, strict=True)):
            if errors < 0:
                raise VerificationError(f"witness {index}: it is not finite, or a training row lies on it")
            if errors != witness.errors:
                raise VerificationError(f"witness {index}: it gets {errors} rows wrong, not {witness.errors}")
        for result in self.own:
            if not 0 <= result.target < len(targets) or result.witness not in (None, *range(len(self.witnesses))):
                raise VerificationError(f"own result for target {result.target}: no such target or witness")
            if result.witness is not None:
                target, hyperplane = targets[result.target], self.witnesses[result.witness].hyperplane
                if sides(problem, target.x[None], hyperplane[None])[0, 0] != target.sign:
                    raise VerificationError(f"witness {result.witness}: it misses target {result.target}")
        for index, claim in enumerate(self.proofs):
            if claim.target is not None and not 0 <= claim.target < len(targets):
                raise VerificationError(f"proof {index}: there is no target {claim.target}")
            try:
                bound = check_proof(problem, None if claim.target is None else targets[claim.target], claim.proof)
            except VerificationError as error:
                raise VerificationError(f"proof {index}, {error}") from None
            if bound != claim.bound:
                raise VerificationError(f"proof {index}: its steps give {bound}, not {claim.bound}")

    def to_json(self) -> dict[str, Any]:
        return {
            "targets": self.targets,
            "complete": self.complete,
            "hints": self.hints,
            "own": list(map(asdict, self.own)),
            "witnesses": [{"errors": w.errors, "plane": w.hyperplane.tolist()} for w in self.witnesses],
            "proofs": [
                {
                    "target": claim.target,
                    "bound": claim.bound,
                    "conflicts": [members.tolist() for members in claim.proof.conflicts],
                    "step": _step_to_json(claim.proof.step),
                }
                for claim in self.proofs
            ],
        }

    @classmethod
    def from_json(cls, data: Any) -> Bundle:
        with in_format():
            return cls(
                tuple(Witness(numbers(w["plane"]), whole(w["errors"])) for w in data["witnesses"]),
                tuple(
                    LowerBound(
                        None if p["target"] is None else whole(p["target"]),
                        whole(p["bound"]),
                        ConflictProof(tuple(map(wholes, p["conflicts"])), _step_from_json(p["step"])),
                    )
                    for p in data["proofs"]
                ),
                tuple(wholes(data["targets"]).tolist()),
                data["complete"] is True,
                tuple(numbers(data.get("hints", [])).tolist()),
                tuple(
                    OwnResult(
                        whole(r["target"]),
                        None if r["witness"] is None else whole(r["witness"]),
                        whole(r["solver_lower"]),
                    )
                    for r in data.get("own", [])
                ),
            )


def _step_to_json(step: Step) -> dict[str, Any]:
    if isinstance(step, Packing):
        return {"packing": step.conflicts.tolist(), "weights": step.weights.tolist(), "scale": step.scale}
    if isinstance(step, Branch):
        return {"branch": step.row, "right": _step_to_json(step.right), "wrong": _step_to_json(step.wrong)}
    return {"blocks": list(map(_step_to_json, step.parts))}


def _step_from_json(data: Any) -> Step:
    if "packing" in data:
        return Packing(wholes(data["packing"]), wholes(data["weights"]), whole(data["scale"]))
    if "branch" in data:
        return Branch(whole(data["branch"]), _step_from_json(data["right"]), _step_from_json(data["wrong"]))
    return Blocks(tuple(map(_step_from_json, data["blocks"])))
