"""The summary of a fit, in the order that a user of lme4 reads one."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from glmmkit.model.estimates import Estimates
from glmmkit.model.model import Model
from glmmkit.report.text import Text, aligned, bulleted, decimals, numbers, p_values, printable


def summarise_fit(
    model: Model,
    estimates: Estimates,
    table: pd.DataFrame,
    criteria: Mapping[str, float],
    notes: list[str],
) -> Text:
    sections = ["\n".join(_heading(model, estimates))]
    if estimates.draws is None:
        sections.append(aligned({k: decimals([v], 3) for k, v in criteria.items()}, left=0))
    scales = table[~table.kind.isin(["fixed", "zi"])]
    fixed, zi = table[table.kind == "fixed"], table[table.kind == "zi"]
    if len(scales):
        title = "Random effects" if model.design.groupings else "Dispersion"
        sections.append(f"{title}:\n{_scales(scales)}")
    if len(fixed):
        sections.append(f"Fixed effects:\n{_coefficients(fixed)}")
    if len(zi):
        sections.append(f"Zero inflation (log-odds of an excess zero):\n{_coefficients(zi)}")
    effects = fixed[fixed.term != "(Intercept)"]
    if model.family.ratio and len(effects):
        sections.append(_ratios(model, effects, model.family.ratio))
    if estimates.priors:
        priors = {"": list(estimates.priors), "Prior": list(estimates.priors.values())}
        sections.append(f"Priors:\n{aligned(priors, left=2)}")
    if notes:
        sections.append(f"Notes:\n{bulleted(notes)}")
    return Text("\n\n".join(sections))


def _heading(model: Model, estimates: Estimates) -> Iterator[str]:
    design, family = model.design, model.family
    kind = "Linear" if family.name == "gaussian" else "Generalised linear"
    criterion = "REML" if estimates.reml else "maximum likelihood"
    how = f"fit by {criterion}" if estimates.draws is None else "sampled from its posterior"
    yield f"{kind} {'mixed ' * bool(design.groupings)}model {how}"
    lines = {"Formula": model.formula, "Method": estimates.description}
    if family.name != "gaussian":
        lines["Family"] = f"{'zero-inflated ' * bool(design.zi)}{family.name}, {family.link} link"
    if model.event is not None:
        lines["Event"] = f"{model.response_name} = {model.event}"
    lines["Rows"] = f"{model.n_obs:,}" + bool(model.n_dropped) * f" ({model.n_dropped:,} dropped)"
    if design.groupings:
        levels = [f"{grouping.name} ({len(grouping.levels):,})" for grouping in design.groupings]
        relations = [
            f"{inner} {'nested in' if relation == 'nested' else 'crossed with'} {outer}"
            for inner, outer, relation in model.nesting
        ]
        lines["Groups"] = "; ".join([", ".join(levels), *relations])
    if references := model.reference_levels:
        lines["Reference"] = ", ".join(f"{name} = {level}" for name, level in references.items())
    steps = f"{estimates.iterations:,} iteration{'s' * (estimates.iterations != 1)}"
    lines["Status"] = f"{estimates.status}, after {steps}"
    for label, text in lines.items():
        yield f"{label + ':':<11}{printable(text)}"


def _uncertainty(rows: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that every kind of parameter shares."""
    sampled = "rhat" in rows
    columns = {
        "Mean" if sampled else "Estimate": numbers(rows.estimate, 5 - sampled),
        "SD" if sampled else "Std. Error": numbers(rows.se),
        "2.5%": numbers(rows.lower),
        **({"50%": numbers(rows.q50)} if sampled else {}),
        "97.5%": numbers(rows.upper),
    }
    if sampled:
        ends = zip(numbers(rows.hpd_lower, 3), numbers(rows.hpd_upper, 3), strict=True)
        columns["95% HPD"] = [f"{lower}, {upper}" for lower, upper in ends]
    if "mc_error" in rows:
        columns["MC error"] = numbers(rows.mc_error, 2)
    if sampled:
        columns |= {"R-hat": decimals(rows.rhat, 3), "ESS": decimals(rows.ess, 0)}
    return columns


def _scales(rows: pd.DataFrame) -> str:
    names = [
        f"{kind} {term}" if term else kind for kind, term in zip(rows.kind, rows.term, strict=True)
    ]
    groups = rows.group.where(rows.kind != "sigma", "Residual").fillna("")
    columns = {"Group": groups.mask(groups.duplicated(), "").tolist(), "": names}
    columns |= _uncertainty(rows)
    if "rhat" not in rows:
        columns["Variance"] = numbers(rows.estimate.where(rows.kind.isin(["sd", "sigma"])) ** 2, 5)
    return aligned(columns, left=2)


def _coefficients(rows: pd.DataFrame) -> str:
    columns = {"": rows.term.tolist(), **_uncertainty(rows)}
    if "df" in rows:
        columns["df"] = decimals(rows.df, 1)
    if "p" in rows:
        columns["t" if "df" in rows else "z"] = decimals(rows.statistic, 2)
        columns["p"] = p_values(rows.p)
    return aligned(columns)


def _ratios(model: Model, rows: pd.DataFrame, ratio: str) -> str:
    """exp(coefficient). Of a posterior that is the median, which transforms as the limits do."""
    with np.errstate(over="ignore"):
        centre, lower, upper = np.exp(
            rows[["q50" if "q50" in rows else "estimate", "lower", "upper"]].to_numpy().T
        )
    columns = {
        "": rows.term.tolist(),
        "Median" if "q50" in rows else "Estimate": numbers(centre),
        "2.5%": numbers(lower),
        "97.5%": numbers(upper),
    }
    given = ["within a group"] * bool(model.design.groupings)
    given += ["apart from excess zeros"] * bool(model.design.zi)
    return f"{', '.join([ratio.capitalize() + 's', *given])}:\n{aligned(columns)}"


def effects_table(effects: pd.DataFrame) -> str:
    columns = {name.capitalize(): effects[name].tolist() for name in ("group", "level", "term")}
    columns |= {"Estimate": numbers(effects.estimate), "Std. Error": numbers(effects.se)}
    return f"Predicted random effects:\n{aligned(columns, left=3)}"
