"""`glmmkit anova` and `glmmkit counts`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from glmmkit.cli.common import AsJson
from glmmkit.cli.options import Data, Fitting, Formula, Modelling, Reading
from glmmkit.cli.saving import Saving
from glmmkit.errors import InputError


@dataclass
class _Ranking:
    table: Any
    data: Any
    seed: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, "notes": self.table.attrs["notes"], "models": self.table}

    def save(self, folder: Path, overwrite: bool, call: str) -> Path:
        from glmmkit.report.page import Section, provenance, save_results

        return save_results(
            folder,
            overwrite,
            title="Comparison of models",
            sections=[Section("Models", [self.table])],
            record=provenance(call, self.data, self.seed),
            summary=repr(self.table),
            result=self.to_dict(),
            tables={"models": self.table},
        )

    def finish(self, saving: Saving, as_json: bool) -> None:
        from glmmkit.report.text import to_json

        text = to_json(self.to_dict()) if as_json else repr(self.table)
        saving.finish(self, text, [], sound="not_converged" not in set(self.table.status))


def anova(
    data: Data,
    formulas: Annotated[list[str], typer.Argument(help="Two or more.", show_default=False)],
    *,
    method: Annotated[str, typer.Option(help="fisher, or gibbs for DIC, WAIC and LOO.")] = "fisher",
    modelling: Modelling,
    fitting: Fitting,
    reading: Reading,
    saving: Saving,
    as_json: AsJson = False,
) -> None:
    """Compare models, fitted to the rows that all of them can use."""
    from functools import reduce

    from numpy import intersect1d

    from glmmkit.api import comparison
    from glmmkit.api.fit import fit
    from glmmkit.model.model import Model

    if len(formulas) < 2:
        raise InputError("give two or more formulas; for one model's terms, use fit --anova 3")
    saving.check()
    frame, options = reading.read(data), modelling.keywords()
    rows = reduce(intersect1d, [Model(formula, frame, **options).rows for formula in formulas])
    options |= replace(fitting, ml=True).keywords()
    fits = [fit(formula, frame.iloc[rows], method=method, **options) for formula in formulas]
    table = comparison.anova(*fits)
    if dropped := len(frame) - len(rows):
        table.attrs["notes"].append(f"All leave out the {dropped:,} rows that some cannot use.")
    _Ranking(table, frame, fitting.seed).finish(saving, as_json)


def counts(
    data: Data,
    formula: Formula,
    *,
    zi: Annotated[
        str, typer.Option(help="The inflated models' formula.", metavar="FORMULA")
    ] = "~ 1",
    offset: Annotated[str | None, typer.Option(help="Such as 'log(years)'.")] = None,
    frequencies: Annotated[str | None, typer.Option(help="How many each row stands for.")] = None,
    quadrature: Annotated[str, typer.Option(help="As for fit.", metavar="auto|N")] = "auto",
    reading: Reading,
    saving: Saving,
    as_json: AsJson = False,
) -> None:
    """Rank Poisson, NB, ZIP and ZINB models, with and without the random effects."""
    from glmmkit.api.comparison import rank_counts

    saving.check()
    frame = reading.read(data)
    table = rank_counts(
        formula, frame, zi=zi, quadrature=quadrature, offset=offset, frequencies=frequencies
    )
    _Ranking(table, frame).finish(saving, as_json)
