"""`glmmkit fit`."""

from typing import Annotated

import typer

from glmmkit.cli.asking import Asking
from glmmkit.cli.common import AsJson
from glmmkit.cli.options import Data, Fitting, Formula, Modelling, Reading
from glmmkit.cli.saving import Saving
from glmmkit.errors import InputError


def fit(
    data: Data,
    formula: Formula,
    *,
    method: Annotated[str, typer.Option(help="fisher, em, mcem or gibbs.")] = "fisher",
    modelling: Modelling,
    fitting: Fitting,
    asking: Asking,
    reading: Reading,
    saving: Saving,
    as_json: AsJson = False,
) -> None:
    """Fit a mixed model."""
    from glmmkit.api.fit import fit as fit_model
    from glmmkit.report.tables import as_text, table_records
    from glmmkit.report.text import to_json

    asking.validate()
    saving.check()
    options = modelling.keywords() | fitting.keywords() | {"df": asking.df, "robust": asking.robust}
    result = fit_model(formula, reading.read(data), method=method, **options)
    summary = to_json(result.to_dict()) if as_json else result.summary(notes=False)
    try:
        tables = asking.tables(result, fitting.seed)
    except InputError:
        saving.finish(result, summary, result.notes)  # a misspelt request does not cost the fit
        raise
    text = "\n\n".join([summary, *map(as_text, tables.values())])
    if as_json:
        text = to_json(result.to_dict() | table_records(tables))
    saving.finish(result, text, result.notes, sound=result.status != "not_converged", tables=tables)
