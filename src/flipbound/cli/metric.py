"""``flipbound metric``."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from flipbound.cli.audited import ModelOptions, describe
from flipbound.cli.options import Limit, Names, Out, Targets, Train, names, run_settings, table_options, with_groups
from flipbound.cli.running import conclude, enforce, seen_from
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import progress_bar


@with_groups(table=table_options, settings=run_settings, model=ModelOptions)
def metric(
    train: Train,
    out: Out,
    table: TableOptions,
    settings: Settings,
    model: ModelOptions,
    targets: Targets = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="accuracy, balanced_accuracy, changed, positive_rate, rate_gap or auc.")
    ] = "accuracy",
    budget: Annotated[
        Names, Option(metavar="K,...", help="Numbers of changes, or shares such as 2%. Default: 0.1%,0.5%,1%.")
    ] = None,
    direction: Annotated[
        str | None, Option(metavar="down|up", help="The way the attacker pushes. Default: the harmful way.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Column of the targets' groups, for rate_gap.")] = None,
    require: Annotated[
        float | None,
        Option(metavar="VALUE", help="Exit with 1 unless the figure is proven not to pass VALUE at any budget."),
    ] = None,
    limit: Limit = None,
) -> None:
    """Bound what one set of flips can do to accuracy or another figure of your model.

    One attacker has one budget for all targets. Writes the worst figure that was found, a proven limit and what
    random changes do, with the rows and evidence, to the folder RUN.
    """
    deadline = Deadline.after(settings.time_limit)
    from flipbound._metric.prepare import MetricOptions
    from flipbound._metric.run import run_metric
    from flipbound.runs.claim import require_run_folder
    from flipbound.runs.folder import RunFolder
    from flipbound.runs.reading import Presentation
    from flipbound.runs.results import a_share

    asked = MetricOptions(metric, names(budget) or None, direction)
    if require is not None:
        a_share(require, "--require")
        if metric == "auc":
            raise InputError("The AUC gets no proof, so it meets no requirement. Require a balanced_accuracy instead.")
    require_run_folder(out)
    estimator, examples, options = model.read(train, targets, replace(table, limit=limit), by)
    with progress_bar() as progress:
        results = run_metric(
            estimator, examples, options, asked, settings, deadline, out, seen_from(out, train), describe, progress
        )
    results.reading = Presentation(require_figure=require)
    results.reading.write(RunFolder(out))
    conclude(results, train, out)
    if require is not None:
        enforce(results.requirement(require))
