"""The options that name a model and a threat, which ``audit`` and ``metric`` share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from flipbound.cli.options import ModelFile, Names, Trust, names
from flipbound.cli.running import require_targets
from flipbound.cli.terminal import tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError

if TYPE_CHECKING:  # --help does not wait for NumPy
    from flipbound._audit.audited import AuditedModel
    from flipbound._audit.estimator.examples import ModelInput
    from flipbound._audit.prepare import AuditOptions


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[str | None, Option(metavar="NAME", help="logistic, ridge, svm, sgd, certified or unknown.")] = None
    param: Annotated[Names, Option(metavar="NAME=VALUE", help="A parameter of --model, such as C=1.")] = None
    scale: Annotated[bool, Option(help="Whether --model gets standardised numeric columns.")] = True
    model_file: ModelFile = None
    trust: Trust = None
    freeze: Annotated[
        bool, Option("--freeze", help="Train only the last model again, and keep its features and tuning fixed.")
    ] = False
    threat: Annotated[str, Option(metavar="flip|remove", help="Whether labels are flipped or rows removed.")] = "flip"
    sources: Annotated[
        str | None, Option(metavar="COL", help="Column of each row's source. Count sources, not rows.")
    ] = None
    only_source: Annotated[Names, Option(metavar="ID", help="Only this source's rows can be changed.")] = None
    only_from: Annotated[str | None, Option(metavar="LABEL", help="Only rows that have this label can be changed.")] = (
        None
    )
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Predict --pos-label from this probability up (or score, if it has none)."),
    ] = None
    pos_label: Annotated[str | None, Option(metavar="LABEL", help="Default: the later class in sorted order.")] = None
    weight: Annotated[str | None, Option(metavar="COL", help="Column of sample weights.")] = None
    groups: Annotated[str | None, Option(metavar="COL", help="Column of groups, for a search's splits.")] = None
    flippable: Annotated[str | None, Option(metavar="COL", help="Column that says which rows can be edited.")] = None
    up_to: Annotated[int | None, Option(metavar="K", min=1, help="Pursue neither bound beyond K changes.")] = None

    def __post_init__(self) -> None:
        if (self.model is None) == (self.model_file is None) or (self.param and self.model is None):
            raise InputError(
                "Pass either --model logistic|ridge|svm|sgd|certified|unknown, with any --param, or --model-file FILE."
            )

    def read(
        self, train: Path, targets: Path | None, table: TableOptions, by: str | None, needs_targets: bool = True
    ) -> tuple[Any, "ModelInput", "AuditOptions"]:
        """Load or build the model, and read the files as it takes them."""
        from flipbound._audit.prepare import AuditOptions
        from flipbound.cli.presets import Preset, load_model, rows_for
        from flipbound.data.files import read_files

        file = self.model_file
        model = load_model(file, names(self.trust)) if file else Preset.parsed(self.model or "", self.param or ())
        table = replace(table, weight=self.weight, groups=self.groups, flippable=self.flippable, sources=self.sources)
        parts = read_files(train, targets, table, for_model=True, by=by)
        if needs_targets:
            require_targets(parts.target_ids, targets or train)
        model, examples = (model, rows_for(model, parts)) if file else model.for_table(parts, self.scale)
        examples = examples.only(self.only_from, self.only_source or ())
        positive = None if self.pos_label is None else examples.label(self.pos_label, "--pos-label")
        fit_params = {"groups": parts.roles["groups"].tolist()} if self.groups else {}
        options = AuditOptions(self.threshold, positive, fit_params, self.threat, freeze=self.freeze, up_to=self.up_to)
        return model, examples, options


def describe(audited: "AuditedModel") -> None:
    for note in (*audited.notes, *audited.record.warnings):
        tell(note)
