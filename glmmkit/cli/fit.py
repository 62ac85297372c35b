"""`glmmkit fit`."""

from typing import Annotated

import typer

from glmmkit.cli.common import AsJson, finish
from glmmkit.cli.options import Data, Fitting, Formula, Modelling, Reading


def fit(
    data: Data,
    formula: Formula,
    *,
    method: Annotated[str, typer.Option(help="fisher, em, mcem or gibbs.")] = "fisher",
    modelling: Modelling,
    fitting: Fitting,
    reading: Reading,
    random_effects: Annotated[
        bool, typer.Option("--random-effects", help="Also give each group's predicted effects.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fit a mixed model."""
    from glmmkit.api.fit import fit as fit_model
    from glmmkit.report.summary import effects_table
    from glmmkit.report.text import to_json

    options = modelling.keywords() | fitting.keywords()
    result = fit_model(formula, reading.read(data), method=method, **options)
    if as_json:
        more = {"random_effects": result.random_effects} if random_effects else {}
        text = to_json(result.to_dict() | more)
    else:
        tables = [effects_table(result.random_effects)] if random_effects else []
        text = "\n\n".join([result.summary(notes=False), *tables])
    finish(text, result.notes, sound=result.status != "not_converged")
