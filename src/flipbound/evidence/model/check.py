"""Check an audit's findings against the rows. A failure names the target and the step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..failure import VerificationError
from ..problem import Matrix
from .centre import Centre
from .findings import Finding, Findings, Flips, Floor
from .metric import Metric
from .minimiser import verdicts
from .objective import Form, Goal, Objective
from .region import Region
from .ridge import Effects
from .survivors import survivors


@dataclass(frozen=True, eq=False)
class Question:
    """The rows as the classifier sees them. Classes are numbered from 0. Without a form, nothing can be proved."""

    form: Form | None
    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    flippable: np.ndarray
    targets: Matrix
    desired: np.ndarray

    @cached_property
    def objective(self) -> Objective:
        if self.form is None:
            raise VerificationError("it claims a proof, but the model is not one that proofs cover")
        return Objective.of(self.form, self.X, self.y == 1, self.weights, self.flippable)

    @cached_property
    def ridge_metric(self) -> Metric | None:
        return Metric.best(self.objective, self.weights)

    def goal(self, target: int) -> Goal:
        assert self.form is not None
        return Goal.of(self.form, self.targets[target : target + 1], 2 * int(self.desired[target]) - 1)

    def regions(self, shared: Findings) -> dict[int, Region]:
        """By budget, the boxes that the shared file proves."""
        regions = {}
        with np.errstate(all="ignore"):  # an overflow gives a NaN or an infinity, which passes no comparison
            centre = Centre.of(self.objective, self._plane(shared.plane)) if shared.boxes else None
            for boxes in shared.boxes:
                try:
                    tables = [table for table in (boxes.sides, boxes.multipliers) if table is not None]
                    if centre is None or any(table.shape != (2, len(self.y)) for table in tables):
                        raise VerificationError("they need two numbers for each row")
                    regions[boxes.budget] = Region.checked(centre, boxes)
                except VerificationError as error:
                    raise VerificationError(f"boxes for {boxes.budget} flips: {error}") from None
        return regions

    def check(self, finding: Finding, regions: Mapping[int, Region]) -> None:
        if not 0 <= finding.target < len(self.desired):
            raise VerificationError(f"there is no target {finding.target}")
        step = "flips"
        try:
            with np.errstate(all="ignore"):
                floor, flips = finding.floor, finding.flips
                if flips is not None:
                    self._check_rows(flips.rows)
                    if flips.labels.shape != flips.rows.shape or not np.isin(flips.labels, self.y).all():
                        raise VerificationError("each row needs a new label that is a class")
                    if not len(flips.rows) or (flips.labels == self.y[flips.rows]).any():
                        raise VerificationError("it has no rows, or a row keeps its label")
                if floor is None and not (flips and flips.proved):
                    return
                effects = self._effects(finding)
                if flips and flips.proved:
                    self._check_flips(finding.target, flips, effects)
                step = "floor"
                if floor is not None:
                    self._check_floor(finding, floor, effects, regions)
        except VerificationError as error:
            raise VerificationError(f"target {finding.target}, {step}: {error}") from None

    def _effects(self, finding: Finding) -> Effects | None:
        direction = self._plane(finding.direction)
        if self.form is not None and self.form.loss != "ridge":
            return None
        if self.ridge_metric is None:
            raise VerificationError("the objective is not provably convex")
        return Effects.of(self.objective, self.ridge_metric, self.goal(finding.target), direction)

    def _check_flips(self, target: int, flips: Flips, effects: Effects | None) -> None:
        if effects is not None:
            tips = effects.tips(flips.rows)
        else:
            tips = verdicts(self.objective, self.goal(target), [flips.rows], self._plane(flips.plane)[None])[0] == 1
        if not tips:
            raise VerificationError("they are not shown to tip the exact minimiser")

    def _check_floor(
        self, finding: Finding, floor: Floor, effects: Effects | None, regions: Mapping[int, Region]
    ) -> None:
        k, goal = floor.bound - 1, self.goal(finding.target)
        if not 1 <= k <= self.flippable.sum() or (finding.flips and len(finding.flips.rows) <= k):
            raise VerificationError(f"{floor.bound} is under 2, or over the flips that were or could be made")
        if effects is not None:
            if (fewest := effects.fewest(self.flippable)) < floor.bound:
                raise VerificationError(f"the rows' effects give {fewest}, not {floor.bound}")
            return
        region = None if floor.budget is None else regions.get(floor.budget)
        if (floor.budget is not None and (region is None or region.budget < k)) or floor.multiplier < 0:
            raise VerificationError(f"no boxes cover {k} flips, or the multiplier is negative")
        sets = survivors(
            self.objective, goal, region, self._plane(finding.direction), floor.multiplier, k, len(floor.sets)
        )
        listed = {rows.tobytes() for rows in floor.sets}
        if sets is None or any(rows.tobytes() not in listed for rows in sets) or len(floor.planes) != len(floor.sets):
            raise VerificationError(f"a set of {k} flips or fewer is neither ruled out nor listed with a plane")
        for rows in floor.sets:
            self._check_rows(rows)
        found = verdicts(self.objective, goal, list(floor.sets), np.array(list(map(self._plane, floor.planes))))
        if (found != -1).any():
            raise VerificationError(f"set {np.argmax(found != -1)} is not shown to leave the decision as it is")

    def _check_rows(self, rows: np.ndarray) -> None:
        exist = ((rows >= 0) & (rows < len(self.y))).all()
        if not exist or not self.flippable[rows].all() or len(np.unique(rows)) < len(rows):
            raise VerificationError("a row does not exist, may not be edited or is named twice")

    def _plane(self, plane: np.ndarray | None) -> np.ndarray:
        if plane is None or plane.shape != self.objective.penalty.shape or not np.isfinite(plane).all():
            raise VerificationError("a plane or direction needs one finite number for each column and intercept")
        return plane
