"""One evidence file: witnesses and proofs with the numbers that they claim, and its check.

See docs/reference/evidence.md, "The files".
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.bounds.problem import Problem, Target, Targets
from flipbound.evidence.bounds.proof import ConflictProof, check_proof
from flipbound.evidence.bounds.shares import ShareProof, check_shares
from flipbound.evidence.bounds.witness import REJECTED, count_errors, gives_desired_class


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
    proof: ConflictProof | ShareProof

    @property
    def conflicts(self) -> tuple[np.ndarray, ...]:
        return self.proof.conflicts if isinstance(self.proof, ConflictProof) else ()

    def proved(self, problem: Problem, target: Target | None) -> int:
        """Check the proof, and return the bound that it gives."""
        if isinstance(self.proof, ShareProof):
            return check_shares(problem, self.proof)
        return check_proof(problem, target, self.proof)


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
        self._check_witnesses(problem)
        self._check_own_results(problem, targets)
        self._check_proofs(problem, targets)

    def _check_witnesses(self, problem: Problem) -> None:
        for index, witness in enumerate(self.witnesses):
            if len(witness.hyperplane) != problem.X.shape[1] + 1:
                raise VerificationError(f"witness {index}: it needs one number a column and an intercept")
        counts = count_errors(problem, [witness.hyperplane for witness in self.witnesses])
        for index, (witness, errors) in enumerate(zip(self.witnesses, counts, strict=True)):
            if errors == REJECTED:
                raise VerificationError(f"witness {index}: it is not finite, or a training row lies on it")
            if errors != witness.errors:
                raise VerificationError(f"witness {index}: it gets {errors} rows wrong, not {witness.errors}")

    def _check_own_results(self, problem: Problem, targets: Targets) -> None:
        for result in self.own:
            if not 0 <= result.target < len(targets) or result.witness not in (None, *range(len(self.witnesses))):
                raise VerificationError(f"own result for target {result.target}: no such target or witness")
            if result.witness is None:
                continue
            if not gives_desired_class(problem, self.witnesses[result.witness].hyperplane, targets[result.target]):
                raise VerificationError(f"witness {result.witness}: it misses target {result.target}")

    def _check_proofs(self, problem: Problem, targets: Targets) -> None:
        for index, claim in enumerate(self.proofs):
            if claim.target is not None and not 0 <= claim.target < len(targets):
                raise VerificationError(f"proof {index}: there is no target {claim.target}")
            try:
                bound = claim.proved(problem, None if claim.target is None else targets[claim.target])
            except VerificationError as error:
                raise VerificationError(f"proof {index}, {error}") from None
            if bound != claim.bound:
                raise VerificationError(f"proof {index}: its steps give {bound}, not {claim.bound}")
