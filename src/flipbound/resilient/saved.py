"""The one way to a model that can be saved, for Python and for the command: fit it, or open its file."""

import json
from pathlib import Path

from flipbound.data.dataset import Dataset
from flipbound.errors import InputError, VerificationError, quoted
from flipbound.resilient.certified_model import METHODS, PARTITIONS, CertifiedModel
from flipbound.resilient.model import LEARNERS, Model
from flipbound.resilient.model_file import FORMAT, KIND, require_sound
from flipbound.runs.settings import Settings
from flipbound.utils.matrices import Matrix

VOTING_LEARNERS = (*METHODS, PARTITIONS)
ALL_LEARNERS = (*LEARNERS, *VOTING_LEARNERS)


def fit_model(
    data: Dataset[Matrix], learner: str, settings: Settings, robustness: float | None, n_partitions: int | None
) -> Model | CertifiedModel:
    if learner not in ALL_LEARNERS:
        raise InputError(f"The learner is {quoted(learner)}. Choose one of {', '.join(ALL_LEARNERS)}.")
    for name, value, takers in (
        ("A robustness", robustness, METHODS),
        ("A number of partitions", n_partitions, [PARTITIONS]),
        ("A time limit", settings.time_limit, LEARNERS),
    ):
        if value is not None and learner not in takers:
            raise InputError(f"{name} is for the learner {' or '.join(takers)}. Choose that, or leave it out.")
    if learner in LEARNERS:
        return Model.fit(data.signed(), learner, settings.effort, settings.seed, settings.time_limit)
    return CertifiedModel._fit(data, learner, 1.0 if robustness is None else robustness, n_partitions)


def open_model(path: Path) -> Model | CertifiedModel:
    try:
        data = json.loads(path.read_bytes())
        if data.pop("kind") != KIND or type(found := data.pop("format")) is not int or found < 1:
            raise ValueError("unknown kind or format")
        if found <= FORMAT:
            require_sound(learner=data["learner"] in ALL_LEARNERS)
            for column in data["encoding"].values():
                if found < 3 and column["kind"] == "categorical":  # it predicts as it did: no spellings are merged
                    column["exact"] = True
            data |= {key: tuple(value) for key, value in data.items() if isinstance(value, list)}
            return Model._from_json(data) if data["learner"] in LEARNERS else CertifiedModel._from_json(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the file that fit wrote.") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        VerificationError,
    ) as error:
        raise InputError(f"{path} is not a flipbound model ({error}). Give the file that fit wrote.") from None
    raise InputError(f"{path} has format {found}, from a later flipbound. Upgrade to read it.")
