"""`glmmkit compare`."""

from typing import Annotated

import typer

from glmmkit.cli.common import AsJson
from glmmkit.cli.options import Data, Fitting, Formula, Modelling, Reading
from glmmkit.cli.saving import Saving


def compare(
    data: Data,
    formula: Formula,
    *,
    methods: Annotated[
        str | None, typer.Option(help="Such as fisher,mcem,gibbs; else all that apply.")
    ] = None,
    modelling: Modelling,
    fitting: Fitting,
    reading: Reading,
    as_json: AsJson = False,
    saving: Saving,
) -> None:
    """Fit one model by every method, and say whether they agree."""
    from glmmkit.compare.methods.comparison import compare as compare_methods
    from glmmkit.report.text import to_json

    saving.check()
    options = modelling.keywords() | fitting.keywords()
    result = compare_methods(formula, reading.read(data), methods=methods, **options)
    text = to_json(result.to_dict()) if as_json else result.summary()
    saving.finish(result, text, result.notes, sound=result.agree)
