"""Fit each model of a list on the clean labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from flipbound._audit.case import Case
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.panel.joint.case import joint_case
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound.errors import InputError


def prepare_joint(
    estimators: Sequence[Any], examples: Examples, options: AuditOptions, seed: int
) -> tuple[Case, list[FittedModel]]:
    if not estimators:
        raise InputError("The list of models is empty. Give one or more classifiers.")

    def prepared(number: int, examples: Examples) -> tuple[Case, FittedModel]:
        try:
            return prepare(estimators[number - 1], examples, options, seed)
        except InputError as error:
            raise InputError(f"Model {number} of the list: {error}") from error.__cause__

    if (examples.desired < 0).any():  # all must aim for one class, so the first model names it
        examples = replace(examples, desired=prepared(1, examples)[0].desired)
    cases, fits = zip(*(prepared(number, examples) for number in range(1, len(estimators) + 1)), strict=True)
    own_notes = [f"Model {n}: {note}" for n, case in enumerate(cases, 1) for note in case.notes[len(examples.notes) :]]
    return joint_case([replace(case, notes=(*examples.notes, *own_notes)) for case in cases]), list(fits)
