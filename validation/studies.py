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


def em_against_scoring(study, running: dict) -> str:
    """Accelerated EM is run beside it, on the first tenth of each cell's data sets."""
    rule = {"method": "em", "tolerance": 1e-4, "max_iterations": 500}
    analyses = {"accelerated EM ML": rule | {"reml": False}, "accelerated EM REML": rule}
    few = max(int(study.effort.fits.max()) // 10, 1)
    more = {"analyses": analyses, "replicates": few, "checkpoint": None}
    both = study, gk.simulate("example:em_against_scoring", **running | more)
    scoring = _entries(study.replicates, "estimate").reshape(len(study.scenarios), -1, 2, 2, 4)
    parts = []
    for one in both:  # by scenario, replicate, algorithm, ML or REML, and entry
        estimated = _entries(one.replicates, "estimate")
        error = np.linalg.norm(estimated - _entries(one.replicates, "true"), axis=1)
        own = estimated.reshape(len(scoring), one.effort.fits.max(), -1, 2, 4)
        gap = np.linalg.norm(own - scoring[:, : own.shape[1], :1], axis=-1).ravel()
        parts.append(one.fits.assign(error=error, gap=gap))
    fits = pd.concat(parts, ignore_index=True)
    fits["analysis"] = pd.Categorical(fits.analysis, fits.analysis.unique())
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
            "µs an iteration": (1e6 * groups.seconds.sum() / groups.iterations.sum()).map(round),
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


def paired_counts(study, running: dict) -> str:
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
    parser.add_argument("--replicates", type=int, help="in place of the full number")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--checkpoint", help="the start of the names of files to resume from")
    options = parser.parse_args()
    for name in options.names or studies:
        kept, began = options.checkpoint and options.checkpoint + name, time.process_time()
        running = {"replicates": options.replicates, "workers": options.workers, "checkpoint": kept}
        study = gk.simulate(f"example:{name}", **running)
        fitting = study.effort.seconds @ study.effort.fits
        print(f"{fitting:.0f} CPU s in fits; {time.process_time() - began:.0f} in this process")
        size = f"From {study.effort.fits.max():,} replicates a cell."
        print(text := f"{size}\n\n{studies[name](study, running)}")
        replace_section(DOCS / "studies.md", name, text)


if __name__ == "__main__":
    main()
