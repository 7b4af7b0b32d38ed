"""The bounds on what a refitted scaler does, against scalers that are refitted in high precision."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from precise import at_most, precise
from truth import Truth, keep_only, problem_of, sets, standardised

from flipbound.evidence.audit import rescaling
from flipbound.evidence.audit.questions import Halfspace

allowance = partial(pytest.mark.allowance, "audit/rescaling.py")
# Removing the first two rows of ten is the most that is covered. They move the mean, raise the variance, or lower it.
COLUMNS = [[1, 1, 1, 1, 1, -1, -1, -1, -1, -1], [0, 0, 1, 1, 1, 1, -1, -1, -1, -1], [3, 3, 1, 1, 1, -1, -1, -1, 0, 0]]
COLUMNS += [[30, 0, 1, 1, 1, 1, -1, -1, -1, -1]]


def scalers(problem):
    """The shift and the scale after each covered removal."""
    for rows in sets(problem, problem.rescaling.most_changes):
        kept = precise(np.delete(problem.X[:, 0], rows))
        shift = kept.sum() / len(kept)
        yield shift, ((kept - shift) @ (kept - shift) / len(kept)).sqrt()


@allowance("np.abs(1 - squares) + ", "")
@allowance(" + GREATEST_SHIFT**2 * squares", "")
@allowance("LEAST_KEPT * len(squares)", "len(squares)")
@allowance(" + objective.l1_penalty", "")
@allowance("(m - threat.most_rows[1:] >= LEAST_KEPT * m)", "True")
@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("l1_penalty", [0.0, 10.0])
def test_pulls_bound_the_change_in_the_slope_of_the_penalty(column, l1_penalty):
    problem, hyperplane = standardised(column, l1_penalty=l1_penalty, editable=range(4)), np.array([2.0, 1.0])
    pulls = problem.rescaling.pulls(np.ones(2), hyperplane)
    for rows in sets(problem, problem.rescaling.most_changes):
        before, after = (Truth(problem, rows, follow).gradient(precise(hyperplane)) for follow in (False, True))
        assert at_most(abs(after - before)[0], pulls[rows].sum() + 1e-100)


@allowance("(drifts < 1 - LEAST_SCALE**2)", "True")
@allowance("(abs(objective.X) + shifts)", "abs(objective.X)")
@allowance("shifts) * self._where(1 / LEAST_SCALE, 1)", "shifts)")
@pytest.mark.parametrize("column", [*COLUMNS, [3, 0, 1, 1, 1, 1, -1, -1, -2, -3]])
def test_no_cell_that_the_solver_gets_is_larger_than_the_enlarged_one(column):
    problem = standardised(column)
    enlarged = problem.rescaling.enlarged(problem.objective).X[:, 0]
    for shift, scale in scalers(problem):
        assert at_most(abs(precise(problem.X[:, 0]) - shift) / scale, enlarged)


@allowance("len(squares)) + SLACK", "len(squares))")
def test_no_covered_removal_takes_the_scale_under_its_limit():
    """Without the first two rows the variance is just over a sixteenth of the clean one, which is just under 1."""
    x = np.array([np.sqrt(95 - 1e-5)] * 2 + [1, -1] * 4)
    x = (x - x.mean()) / x.std() * (1 - 4e-7)
    problem = problem_of(x, np.arange(10) % 2, threat="remove", intercept_penalty=0.0, standardised=[0])
    assert at_most(rescaling.LEAST_SCALE, [scale for _, scale in scalers(problem)])


@allowance("scales * tolerance.box", "tolerance.box")
@allowance("scales * tolerance.axes", "tolerance.axes")
@allowance("tolerance.box[-1] + ", "")
@allowance("LEAST_KEPT**-0.5 + SLACK", "LEAST_KEPT**-0.5")
@allowance(" + tolerance.axes[-1] * tolerance.radii.max()", "")
@pytest.mark.parametrize("column", COLUMNS[:3])
@pytest.mark.parametrize("field", ["box", "axes"])
@pytest.mark.parametrize("rho", np.eye(2))
def test_a_gradient_in_the_units_of_the_solver_is_covered_in_clean_units(monkeypatch, column, field, rho):
    keep_only(monkeypatch, rescaling, "SLACK")
    problem = standardised(column)
    tolerance = problem.tolerance(0)
    covered = problem.rescaling.in_clean_units(replace(tolerance, radii=tolerance.radii + 1, **{field: rho}))
    for shift, scale in scalers(problem):  # a clean cell is scale times the solver's, plus shift
        assert at_most(abs(scale * rho[0] + shift * rho[1]), covered.along(np.eye(2)[:1], 2))


@allowance("tolerance.drift * self._where(1 / LEAST_SCALE, 1)", "tolerance.drift * 1")
@allowance("drift @ shifts", "0")
@allowance("np.linalg.norm(shifts)) / LEAST_SCALE", "np.linalg.norm(shifts))")
@allowance("(1 + np.linalg.norm(shifts))", "1")
@pytest.mark.parametrize(("column", "copies"), [(COLUMNS[2], 1), (COLUMNS[0], 400)])
@pytest.mark.parametrize("drift", [0.0, 1.0])
def test_the_error_of_a_prediction_in_the_units_of_the_solver_is_covered_in_clean_units(column, copies, drift):
    problem = standardised(column, copies)
    tolerance = replace(problem.tolerance(0), drift=np.append(np.full(copies, drift), 0), score_rounding=1 - drift)
    covered = problem.rescaling.in_clean_units(tolerance)
    for shift, scale in scalers(problem):
        for cell in (0.0, 10.0):
            clean, seen = (Halfspace(np.append([float(x)] * copies, 1), 0.0) for x in (cell, (cell - shift) / scale))
            assert tolerance.prediction_error(seen) <= covered.prediction_error(clean)


@allowance("/ left - SLACK", "/ left")
@allowance("gone / left + SLACK", "gone / left")
@pytest.mark.parametrize("m", range(10, 40, 2))
def test_the_drifts_hold_the_variance_where_they_are_tight(m):
    """The first two rows are at the mean, or far from it on one side."""
    for first in (0, 3):
        problem = standardised([first, first, *[1, -1] * (m // 2)], editable=[0, 1])
        ratio = Truth(problem, [0, 1]).penalty[0] - 1
        assert at_most([problem.rescaling.drifts(2)[0, 0], ratio], [ratio, problem.rescaling.drifts(2)[1, 0]])
