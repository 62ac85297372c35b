"""The summary of a BUGS run, in the order that a user of R2WinBUGS reads one."""

import math
from collections.abc import Iterable, Mapping

import pandas as pd

from glmmkit.bayes.criteria import Dic, Predictive
from glmmkit.bayes.diagnostics import QUANTILES
from glmmkit.report.text import Text, aligned, bulleted, decimals, number, numbers, printable


def summarise_posterior(
    heading: Mapping[str, str],
    table: pd.DataFrame,
    deviance: Dic | None,
    predictive: Mapping[str, Predictive],
    notes: list[str],
) -> Text:
    sections = [
        "\n".join(f"{label + ':':<8}{printable(text)}" for label, text in heading.items()),
        quantile_table(table),
        _shape_table(table),
    ]
    if deviance:
        sections.append(criteria_table(deviance, predictive))
    if notes:
        sections.append(f"Notes:\n{bulleted(notes)}")
    return Text("\n\n".join(sections))


def quantile_table(table: pd.DataFrame) -> str:
    return aligned(
        {
            "": table.index.tolist(),
            "Mean": numbers(table.estimate),
            "SD": numbers(table.se),
            **{f"{column[1:]}%": numbers(table[column]) for column in QUANTILES},
            "MC error": numbers(table.mc_error, 2),
            "R-hat": decimals(table.rhat, 3),
            "ESS": decimals(table.ess, 0),
        }
    )


def _shape_table(table: pd.DataFrame) -> str:
    return aligned(
        {
            "": table.index.tolist(),
            "95% HPD from": numbers(table.hpd_lower),
            "to": numbers(table.hpd_upper),
            "Skewness": decimals(table.skewness, 2),
            "Excess kurtosis": decimals(table["kurtosis"], 2),
        }
    )


def criteria_table(deviance: Dic, predictive: Mapping[str, Predictive]) -> str:
    plug_in = "Dbar - Dhat = {} - {}, as in WinBUGS".format(*_deviances(deviance[:2]))
    if math.isnan(deviance.pd):
        plug_in = "none, since the deviance has no value at the posterior mean"
    rows = [
        ("DIC", f"plug-in: {plug_in}", deviance.dic, deviance.pd),
        ("DIC", "half the variance of the deviance, as in R2WinBUGS", deviance.dic_pv, deviance.pv),
    ]
    for name, found in predictive.items():
        doubt = f"; unreliable for {found.unreliable} observation(s)" * bool(found.unreliable)
        rows.append((name.upper(), f"SE {found.se:.2f}{doubt}", found.value, found.penalty))
    names, rules, values, penalties = zip(*rows, strict=True)
    columns = {"": names, "Rule": rules, "Value": _deviances(values), "pD": _deviances(penalties)}
    return aligned(columns, left=2)


def _deviances(values: Iterable[float]) -> list[str]:
    return [f"{value:.2f}" if abs(value) < 1e9 else number(value) for value in values]


def diagnostics_table(diagnostics: pd.DataFrame) -> str:
    columns = {
        "": diagnostics.index.tolist(),
        "Gelman-Rubin": decimals(diagnostics.gelman_rubin, 3),
        "97.5%": decimals(diagnostics.gelman_rubin_upper, 3),
        "Geweke z": decimals(diagnostics.geweke_z, 2),
        "Raftery-Lewis burn-in": decimals(diagnostics.raftery_burnin, 0),
        "total": decimals(diagnostics.raftery_total, 0),
        "dependence": decimals(diagnostics.raftery_dependence, 2),
    }
    title = "Diagnostics (the worst chain's; Raftery-Lewis needs 3,746 draws a chain)"
    return f"{title}:\n{aligned(columns)}"


def samplers_table(samplers: pd.DataFrame) -> str:
    columns = {name.capitalize(): samplers[name].tolist() for name in ("nodes", "sampler", "why")}
    return aligned(columns, left=3)
