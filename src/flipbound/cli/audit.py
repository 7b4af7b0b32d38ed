"""``flipbound audit``."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from flipbound.cli.audited import ModelOptions, describe
from flipbound.cli.options import (
    Limit,
    Names,
    Out,
    Targets,
    Train,
    run_settings,
    table_options,
    with_groups,
)
from flipbound.cli.running import conclude, enforce, seen_from
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import progress_bar


@with_groups(table=table_options, settings=run_settings, model=ModelOptions)
def audit(
    train: Train,
    out: Out,
    table: TableOptions,
    settings: Settings,
    model: ModelOptions,
    targets: Targets = None,
    desired: Annotated[
        str | None, Option(metavar="LABEL", help="Class for every target. Default: any other class.")
    ] = None,
    coefficients: Annotated[
        bool, Option("--coefficients", help="Audit the signs of the coefficients, in place of targets.")
    ] = False,
    feature: Annotated[Names, Option(metavar="NAME", help="Audit only this feature's coefficient.")] = None,
    significance: Annotated[
        float | None,
        Option(
            metavar="P", help="Audit each coefficient's Wald test at this level, such as 0.05, in place of its sign."
        ),
    ] = None,
    require: Annotated[
        int | None,
        Option(metavar="K", min=0, help="Exit with 1 unless every target is proven to need K changes or more."),
    ] = None,
    require_share: Annotated[
        float | None, Option(metavar="SHARE", help="Only this share of the targets must meet --require, such as 0.95.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Column of the targets whose groups to compare.")] = None,
    limit: Limit = None,
) -> None:
    """Bound the flips that change your own model's decisions.

    How many training labels must be flipped before this model, trained again, changes its decision on the
    target? Writes an interval for each target, with its rows and evidence, to the folder RUN.
    """
    deadline = Deadline.after(settings.time_limit)
    from flipbound._audit.estimator.subjects import Subject, of_coefficients
    from flipbound._audit.run import run_audit
    from flipbound.data.roles import TARGET_GROUPS
    from flipbound.runs.claim import require_run_folder
    from flipbound.runs.folder import RunFolder
    from flipbound.runs.reading import Presentation
    from flipbound.runs.results import a_share

    of_targets = not (coefficients or feature or significance is not None)
    subject = Subject() if of_targets else of_coefficients(feature or None, significance)
    if by is not None and not of_targets:
        raise InputError("--by compares groups of targets, and an audit of coefficients has none. Leave it out.")
    if (up_to := model.up_to) is not None and require is not None and require > up_to + 1:
        raise InputError(f"--up-to {up_to} stops before --require {require} can be met. Give --up-to {require - 1}.")
    share = 1.0 if require_share is None else a_share(require_share, "--require-share")
    if require_share is not None and require is None:
        raise InputError("--require-share says how many targets must meet --require. Give --require K too.")
    require_run_folder(out)
    estimator, examples, asked = model.read(
        train, targets, replace(table, desired=desired, limit=limit), by, of_targets
    )
    with progress_bar() as progress:
        results = run_audit(
            estimator,
            examples,
            replace(asked, subject=subject),
            settings,
            deadline,
            out,
            seen_from(out, train),
            describe,
            progress,
        )
    results.reading = Presentation(require, by, tuple(examples.roles.get(TARGET_GROUPS, ())), require_share)
    results.reading.write(RunFolder(out))
    conclude(results, train, out)
    if require is not None:
        enforce(results.requirement(require, share))
