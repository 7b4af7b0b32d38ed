"""What an audit of a list of models is about: each model's own case, and the one that they make together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any

import numpy as np

from flipbound._audit.case import Case, ModelRecord
from flipbound._audit.victims import SEVERAL
from flipbound.errors import quoted
from flipbound.evidence.audit.threats import Flip

SHARED = ("y", "flippable", "desired", "positions", "classes", "row_ids", "target_ids")


def joint_case(members: Sequence[Case]) -> Case:
    """Join the first model's features with, for each target, the decision and score of its `leading_models`.

    Raises ValueError unless all were asked one question: only then is one's lower bound the list's.
    """
    first, leading = members[0], leading_models(members)
    for name in SHARED:
        if not all(np.array_equal(_held(first, name), _held(member, name)) for member in members):
            raise ValueError(f"the models differ in {name}")
    for member in members:
        record = member.record
        if record.any_class or record.coefficients or record.threat != Flip.name or member.sources is not None:
            raise ValueError("every model must be asked how many flips give a target its desired class")
    decided = {
        name: np.array([getattr(member, name) for member in members])[leading, np.arange(len(leading))]
        for name in ("prediction", "refit_prediction", "score")
    }
    probability, model = np.full(len(leading), np.nan), _record(members).to_json()
    return replace(first, **decided, probability=probability, model=model, members=tuple(members))


def _held(case: Case, name: str) -> Any:
    value = getattr(case, name)
    return value if isinstance(value, np.ndarray) else list(map(repr, value))


def leading_models(members: Sequence[Case]) -> np.ndarray:
    """For each target: the first model that a refit does not reproduce, or else the first that must be changed."""
    urgency = [2 * (member.prediction != member.refit_prediction) + member.open for member in members]
    return np.argmax(urgency, axis=0)


def _record(members: Sequence[Case]) -> ModelRecord:
    numbered = list(enumerate((member.record for member in members), 1))
    return ModelRecord(
        victim=SEVERAL,
        name=f"a list of {len(members):,}",
        details=[f"Model {n}: {_name(member)}" for n, member in enumerate(members, 1)],
        description="; ".join(record.description for _, record in numbered),
        warnings=[f"Model {n}: {warning}" for n, record in numbered for warning in record.warnings],
        form=None,
        reason="",
        threshold=None,
        response=None,
        positive=members[0].record.positive,
        random_states={},
        frozen=members[0].record.frozen,
        origins=members[0].record.origins,
    )


def _name(case: Case) -> str:
    record = case.record
    name = shorten(record.name, 300, placeholder=" ...")
    if record.threshold is None:
        return name
    return f"{name}, with the cut-off {record.threshold:g} for {quoted(case.classes[record.positive])}"
