"""``flipbound bounds``."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from flipbound._bounds.algorithm1.options import RobustRange, chosen_method
from flipbound.cli.options import Limit, Out, Targets, Train, run_settings, table_options, with_groups
from flipbound.cli.running import conclude, require_targets, seen_from
from flipbound.cli.terminal import tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import progress_bar


def method_options(
    method: Annotated[
        str, Option(metavar="flipbound|robustrange", help="Ours, or the paper's Algorithm 1.")
    ] = "flipbound",
    blocks: Annotated[int | None, Option(metavar="K", help="Algorithm 1: blocks. Default: of 70 rows each.")] = None,
    big_m: Annotated[float, Option(metavar="M", help="Algorithm 1: the MILP's M.")] = RobustRange.big_m,
    epsilon: Annotated[float, Option(metavar="E", help="Algorithm 1: the MILP's margin.")] = RobustRange.epsilon,
    nodes: Annotated[int, Option(metavar="N", help="Algorithm 1: nodes for one block.")] = RobustRange.nodes,
    copies: Annotated[int | None, Option(metavar="N", help="Algorithm 1: of the target. Default: rows + 1.")] = None,
    loss: Annotated[
        str, Option(metavar="hinge|log_loss|modified_huber", help="Algorithm 1: SGD's.")
    ] = RobustRange.loss,
    fits: Annotated[int, Option(metavar="N", help="Algorithm 1: SGD fits.")] = RobustRange.fits,
) -> RobustRange | None:
    paper = RobustRange(blocks, big_m, epsilon, nodes, copies, loss, fits)
    if method == "flipbound" and paper != RobustRange():
        raise InputError("An option of Algorithm 1 is given. Pass --method robustrange, or leave it out.")
    return chosen_method(paper if method == "robustrange" else method)


@with_groups(table=table_options, settings=run_settings, method=method_options)
def bounds(
    train: Train,
    out: Out,
    table: TableOptions,
    settings: Settings,
    targets: Targets = None,
    desired: Annotated[
        str | None, Option(metavar="LABEL", help="Class for every target. Default: the opposite of its own label.")
    ] = None,
    limit: Limit = None,
    method: RobustRange | None = None,
) -> None:
    """Bound the flips for each target row, over all planes.

    How many training labels must be flipped before some plane fits every label and gives the target its
    desired class? Writes an interval for each target, with its evidence, to the folder RUN.
    """
    deadline = Deadline.after(settings.time_limit)
    from flipbound.data.files import from_files
    from flipbound.runs.claim import require_run_folder

    require_run_folder(out)
    dataset = from_files(train, targets, replace(table, desired=desired, limit=limit))
    require_targets(dataset.target_ids, targets or train)
    from flipbound._bounds.schedule import run_bounds

    for note in dataset.notes:
        tell(note)
    with progress_bar() as progress:
        results = run_bounds(dataset, method, settings, deadline, out, seen_from(out, train), progress)
    conclude(results, train, out)
