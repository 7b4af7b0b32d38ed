"""Fit the panel on the clean labels, and write down what is being audited."""

from dataclasses import replace

import numpy as np

from flipbound._audit.case import Case
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.panel.unknown.effort import PanelEffort
from flipbound._audit.panel.unknown.learners import LOSSES, MORE_EPOCHS, SGDPanel
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.victims import UNKNOWN
from flipbound.data.arrays import as_tables
from flipbound.data.encoding.encoder import encoded
from flipbound.errors import InputError, counted, listing, quoted

NO_PROOF = "nothing is proved of a learner that is not known; an audit of the model itself can prove more"


def prepare_unknown(
    examples: Examples, options: AuditOptions, effort: PanelEffort, seed: int
) -> tuple[Case, FittedModel]:
    _require_answerable(examples, options)
    examples = _as_numbers(examples)
    panel = SGDPanel(effort.repeats(examples.X), seed % 2**32)
    case, clean = prepare(panel, examples, options, seed)
    record = replace(
        case.record,
        victim=UNKNOWN,
        name="unknown, but linear",
        details=[_in_words(panel)],
        warnings=[],  # that SGD does not converge is part of what it stands in for
        reason=NO_PROOF,
        training_accuracy=None,
    )
    least = np.array([clean.model.leads(case.targets[[i]], label).least for i, label in enumerate(case.desired)])
    prediction = np.where(least > 0, case.desired, 1 - case.desired)
    score = least * (2 * case.desired - 1)
    return replace(case, model=record.to_json(), prediction=prediction, refit_prediction=prediction, score=score), clean


def _require_answerable(examples: Examples, options: AuditOptions) -> None:
    if options.threshold is not None or options.pos_label is not None or options.fit_params or options.freeze:
        raise InputError(
            "An unknown learner has no cut-off or settings to give. Leave out threshold, pos_label, fit_params and "
            "freeze (--threshold, --pos-label, --groups and --freeze), or audit the model itself."
        )
    if len(examples.classes) > 2:
        raise InputError(
            f"An audit of an unknown learner needs two classes, and there are {len(examples.classes):,} "
            f"({listing(examples.classes)}). Keep the rows of two classes, set {quoted(examples.classes[0])} against "
            "the rest, or give a list of models."
        )


def _as_numbers(examples: Examples) -> Examples:
    """With the labels 0 and 1, and the rows encoded unless they are already."""
    if not examples.encoding:
        examples = replace(examples, **vars(encoded(examples.holding(*as_tables(examples.X, examples.targets)))))
    return replace(examples, labels=np.arange(2), series=None)


def _in_words(panel: SGDPanel) -> str:
    return (
        f"A panel of {len(LOSSES) * panel.n_seeds} fits stands in for it: SGDClassifier on standardised features, with "
        f"{counted(panel.n_seeds, 'seed')} for each of the losses {', '.join(LOSSES)}. Each fit is then watched "
        f"for {MORE_EPOCHS} more epochs, to see how far its scores wander."
    )
