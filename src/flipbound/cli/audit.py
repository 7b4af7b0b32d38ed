"""``flipbound audit``."""

from dataclasses import replace
from typing import Annotated

import typer
from typer import Option

from flipbound.cli.options import (
    Limit,
    ModelFile,
    Names,
    Out,
    Targets,
    Train,
    Trust,
    names,
    run_settings,
    table_options,
    with_groups,
)
from flipbound.cli.running import CHECK_FAILED, conclude, require_targets, seen_from
from flipbound.cli.terminal import progress_bar, show, tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


@with_groups(table=table_options, settings=run_settings)
def audit(
    train: Train,
    out: Out,
    table: TableOptions,
    settings: Settings,
    targets: Targets = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="logistic, ridge, svm, sgd, certified or unknown.")
    ] = None,
    param: Annotated[Names, Option(metavar="NAME=VALUE", help="A parameter of --model, such as C=1.")] = None,
    scale: Annotated[bool, Option(help="Whether --model gets standardised numeric columns.")] = True,
    model_file: ModelFile = None,
    trust: Trust = None,
    freeze: Annotated[
        bool, Option("--freeze", help="Train only the last model again, and keep its features and tuning fixed.")
    ] = False,
    desired: Annotated[
        str | None, Option(metavar="LABEL", help="Class for every target. Default: any other class.")
    ] = None,
    threat: Annotated[str, Option(metavar="flip|remove", help="Whether labels are flipped or rows removed.")] = "flip",
    sources: Annotated[
        str | None, Option(metavar="COL", help="Column of each row's source. Count sources, not rows.")
    ] = None,
    only_source: Annotated[Names, Option(metavar="ID", help="Only this source's rows can be changed.")] = None,
    only_from: Annotated[
        str | None, Option(metavar="LABEL", help="Only rows that have this label can be changed.")
    ] = None,
    coefficients: Annotated[
        bool, Option("--coefficients", help="Audit the signs of the coefficients, in place of targets.")
    ] = False,
    feature: Annotated[Names, Option(metavar="NAME", help="Audit only this feature's coefficient.")] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Predict --pos-label from this probability up (or score, if it has none)."),
    ] = None,
    pos_label: Annotated[str | None, Option(metavar="LABEL", help="Default: the later class in sorted order.")] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="Column of sample weights.")] = None,
    groups: Annotated[str | None, Option(metavar="COL", help="Column of groups, for a search's splits.")] = None,
    flippable: Annotated[str | None, Option(metavar="COL", help="Column that says which rows can be edited.")] = None,
    require: Annotated[
        int | None,
        Option(metavar="K", min=0, help="Exit with 1 unless every target is proven to need K changes or more."),
    ] = None,
    up_to: Annotated[int | None, Option(metavar="K", min=1, help="Pursue neither bound beyond K changes.")] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Column of the targets whose groups to compare.")] = None,
    limit: Limit = None,
) -> None:
    """Bound the flips that change your own model's decisions.

    How many training labels must be flipped before this model, trained again, changes its decision on the
    target? Writes an interval for each target, with its rows and evidence, to the folder RUN.
    """
    deadline = Deadline.after(settings.time_limit)
    if (model is None) == (model_file is None) or (param and model is None):
        raise InputError(
            "Pass either --model logistic|ridge|svm|sgd|certified|unknown, with any --param, or --model-file FILE."
        )
    from flipbound._audit.audited import AuditedModel
    from flipbound._audit.estimator.subjects import Signs, Subject
    from flipbound._audit.prepare import AuditOptions
    from flipbound._audit.run import run_audit
    from flipbound.cli.presets import Preset, load_model, rows_for
    from flipbound.data.files import read_files
    from flipbound.data.roles import TARGET_GROUPS
    from flipbound.runs.claim import require_run_folder
    from flipbound.runs.folder import RunFolder
    from flipbound.runs.reading import Presentation

    def describe(audited: AuditedModel) -> None:
        for note in (*audited.notes, *audited.record.warnings):
            tell(note)

    if by is not None and (coefficients or feature):
        raise InputError("--by compares groups of targets, and an audit of coefficients has none. Leave it out.")
    if up_to is not None and require is not None and require > up_to + 1:
        raise InputError(f"--up-to {up_to} stops before --require {require} can be met. Give --up-to {require - 1}.")
    require_run_folder(out)
    estimator = load_model(model_file, names(trust)) if model_file else Preset.parsed(model or "", param or ())
    table = replace(table, weight=weight, groups=groups, flippable=flippable, sources=sources)
    parts = read_files(train, targets, replace(table, desired=desired, limit=limit), for_model=True, by=by)
    subject = Signs(feature or None) if coefficients or feature else Subject()
    if not isinstance(subject, Signs):
        require_targets(parts.target_ids, targets or train)
    estimator, examples = (estimator, rows_for(estimator, parts)) if model_file else estimator.for_table(parts, scale)
    examples = examples.only(only_from, only_source or ())
    positive = None if pos_label is None else examples.label(pos_label, "--pos-label")
    fit_params = {"groups": parts.roles["groups"].tolist()} if groups else {}
    asked = AuditOptions(threshold, positive, fit_params, threat, subject, freeze, up_to)
    with progress_bar() as progress:
        results = run_audit(
            estimator, examples, asked, settings, deadline, out, seen_from(out, train), describe, progress
        )
    results.reading = Presentation(require, by, tuple(parts.roles.get(TARGET_GROUPS, ())))
    results.reading.write(RunFolder(out))
    conclude(results, train, out)
    if require is not None:
        requirement = results.requirement(require)
        (show if requirement.met else tell)(str(requirement))
        if not requirement.met:
            raise typer.Exit(CHECK_FAILED)
