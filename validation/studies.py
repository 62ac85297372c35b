"""Runs the two published studies at full size, and writes what they show into docs/studies.md."""

import argparse
import time

import numpy as np
import pandas as pd

import glmmkit as gk
from glmmkit.report.figures import save_figure
from validation.cases import FOLDER
from validation.markdown import markdown_table, replace_section

DOCS = FOLDER.parent / "docs"
_COVARIANCE = ("sd((Intercept)|subject)", "sd(time|subject)", "cor((Intercept),time|subject)")


def _markdown(table: pd.DataFrame) -> str:
    return markdown_table(table.reset_index().to_dict("records"))


def _entries(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Each fit's covariance of the random effects, as (fits, 4)."""
    fit = np.cumsum(rows.parameter.isin(["(Intercept)", ""]).to_numpy()) - 1
    values = np.zeros((3, fit[-1] + 1))
    for value, name in zip(values, _COVARIANCE, strict=True):
        own = (rows.parameter == name).to_numpy()
        value[fit[own]] = np.nan_to_num(rows[column].to_numpy()[own])
    first, second, r = values
    return np.column_stack([first**2, second**2, r * first * second, r * first * second])


def em_against_scoring(study) -> str:
    estimated, fits = _entries(study.replicates, "estimate"), study.fits
    error = np.linalg.norm(estimated - _entries(study.replicates, "true"), axis=1)
    by_analysis = estimated.reshape(-1, fits.analysis.nunique(), 4)
    scoring = by_analysis[:, [0, 1] * (by_analysis.shape[1] // 2)]
    fits = fits.assign(error=error, gap=np.linalg.norm(by_analysis - scoring, axis=2).ravel())
    groups = fits.groupby("analysis", observed=True)
    overall = pd.DataFrame(
        {
            "Fits": groups.size().map("{:,}".format),
            "Failed": groups.status.agg(lambda ends: str((ends == "failed").sum())),
            "Capped": groups.status.agg(lambda ends: f"{(ends == 'not_converged').sum():,}"),
            "Mean iterations": groups.iterations.mean().round(1),
            "Mean error of Σ": groups.error.mean().round(4),
            "Distance from scoring, 99th centile": groups.gap.quantile(0.99).round(4),
            "ms a fit": (1e3 * groups.seconds.mean()).round(2),
            "µs an iteration": (1e6 * groups.seconds.sum() / groups.iterations.sum()).round(),
        }
    )
    fits["Design"] = np.where(fits.rho.isna(), "intercept", "slope")
    fits["Size of correlation"] = fits.rho.abs()
    tables = [overall]
    for rows in ["Design", "m", "n"], "Size of correlation":
        means = fits.pivot_table("iterations", rows, "analysis", observed=True)
        tables.append(means.round(1))
    save_figure(study.plot("iterations", by="rho"), DOCS / "em_against_scoring.png", True)
    return "\n\nMean iterations:\n\n".join(map(_markdown, tables))


def paired_counts(study) -> str:
    rows = study.table[study.table.parameter == "group[treated]"]
    rate, error = (rows[f"power{end}"].fillna(rows[f"type_i_error{end}"]) for end in ("", "_mcse"))
    rows = rows.assign(
        Rate=np.where(rows.effect == 0, "type I error", "power"),
        shown=[f"{a:.3f} ({b:.3f})" for a, b in zip(rate, error, strict=True)],
    )
    table = rows.set_index(["Rate", "sd", "analysis"]).shown.unstack().sort_index(ascending=[0, 1])
    return "\n\n".join([_markdown(table), *study.notes])


def main() -> None:
    studies = {function.__name__: function for function in (em_against_scoring, paired_counts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" or ".join(studies))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--checkpoint", help="the start of the names of files to resume from")
    options = parser.parse_args()
    for name in options.names or studies:
        kept, began = options.checkpoint and options.checkpoint + name, time.process_time()
        study = gk.simulate(f"example:{name}", workers=options.workers, checkpoint=kept)
        fitting = study.effort.seconds @ study.effort.fits
        print(f"{fitting:.0f} CPU s in fits; {time.process_time() - began:.0f} in this process")
        print(text := studies[name](study))
        replace_section(DOCS / "studies.md", name, text)


if __name__ == "__main__":
    main()
