"""A fit's folder of results, and its report."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from glmmkit.data.output import prepare_folder
from glmmkit.data.text import FilePath
from glmmkit.errors import InputError
from glmmkit.report.page import Section, provenance, save_results
from glmmkit.report.summary import fit_blocks
from glmmkit.report.tables import as_text, table_records

if TYPE_CHECKING:
    from glmmkit.results.fit import Fit

_MOST_PLOTTED = 12  # chains' panels


def overview(fit: "Fit") -> list[Any]:
    return fit_blocks(fit.model, fit.estimates, fit.table, fit.headline, fit.notes, fit.inference)


def _attempt(make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A block of the report or, where the model has none, the reason."""
    try:
        return make(*arguments, **options)
    except InputError as error:
        return f"Not shown: {error}."


def _call(fit: "Fit") -> str:
    model, defaults = fit.model, fit.settings._field_defaults
    options = {"method": fit.method, **getattr(model, "options", {"family": model.family.name})}
    options |= {k: v for k, v in fit.settings._asdict().items() if v != defaults[k]}
    options |= {k: v for k, v in {"df": fit.df, "robust": fit.robust}.items() if v}
    keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return f"glmmkit.fit({model.formula!r}, data, {keywords})"


def save_fit(
    fit: "Fit",
    folder: FilePath,
    overwrite: bool,
    tables: Mapping[str, pd.DataFrame],
    call: str | None,
) -> Path:
    from glmmkit.report.fit_plots import plot_means

    place, design, seed = (
        prepare_folder(folder, overwrite),
        fit.model.design,
        fit.settings.seed or 0,
    )
    if odd := [name for name in tables if not str(name).replace("-", "_").isidentifier()]:
        raise InputError(f"{odd[0]!r} cannot name a table's file; use letters, digits and _")
    more, sections = dict(tables), [Section("Model", overview(fit))]
    if design.fixed.names:
        sections[0].blocks.append(fit.plot("coefficients"))  # type: ignore[attr-defined]
    for name, table in more.items():
        figures = [plot_means(table)] if "focal" in table.attrs else []
        if name not in ("checks", "random_effects"):
            sections.append(Section(name.replace("_", " ").capitalize(), [table, *figures]))
    if design.groupings:
        sections.append(Section("Random effects", [_attempt(fit.plot, "random-effects")]))
    if design.survival is None:
        checks = [more["checks"] if "checks" in more else _attempt(fit.check, seed=seed)]
        kinds = ["residuals"] * isinstance(checks[0], pd.DataFrame) + ["predictive"]
        kinds += ["rootogram"] * bool(design.family.discrete and design.y.max() > 1)
        sections.append(
            Section("Checks", checks + [_attempt(fit.plot, k, seed=seed) for k in kinds])
        )
    if fit.estimates.draws is None:
        pictures = [_attempt(fit.plot, "convergence")]
    else:
        fit.draws.write(place / "draws.csv", overwrite)
        slowest = fit.table.index.isin(fit.table.ess.nsmallest(_MOST_PLOTTED).index)
        names = list(fit.table.index[slowest])
        pictures = [_attempt(fit.plot, "summary")]
        pictures += [
            _attempt(fit.plot, k, names=names) for k in ("trace", "density", "autocorrelation")
        ]
    effects = {"random_effects": fit.random_effects} if design.groupings else {}
    return save_results(
        place,
        True,  # `prepare_folder` has found it empty, or free to be overwritten
        title=fit.model.formula,
        sections=[*sections, Section("Convergence", pictures)],
        record=provenance(call or _call(fit), fit.model.source.data, fit.settings.seed),
        summary="\n\n".join([fit.summary(), *map(as_text, more.values())]),
        result=fit.to_dict() | table_records(more),
        tables={"parameters": fit.table, **effects, **more},
    )
