"""The table of replicates, and what it says of each analysis.

Monte Carlo standard errors are those of Morris, White and Crowther (2019).
"""

import numpy as np
import pandas as pd
from scipy import special

from glmmkit.compare.studies.plan import Scenario
from glmmkit.compare.studies.replicates import FAILED, FIELDS, Batch

UNUSABLE = (FAILED, "not_converged")
MEASURES = ("bias", "rmse", "coverage", "type_i_error", "power")


def tidy(
    scenarios: list[Scenario], analyses: list[str], batches: list[Batch]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each fit, and one for each estimate; both by scenario, replicate and analysis."""
    counts = [len(batch.fits) for batch in batches]
    replicate, iterations, seconds = np.concatenate([batch.fits for batch in batches]).T
    labels = {
        name: pd.Categorical([getattr(batch, name) for batch in batches]).repeat(counts)
        for name in ("status", "message")
    }
    scenario, analysis = np.repeat([batch[:2] for batch in batches], counts, axis=0).T
    order = np.lexsort((analysis, replicate, scenario))
    keys = {
        "scenario": scenario + 1,
        "replicate": replicate.astype(int) + 1,
        "analysis": pd.Categorical.from_codes(analysis, pd.Index(analyses)),
    }
    fits = pd.DataFrame(keys | labels | {"iterations": iterations, "seconds": seconds})

    names = list(
        dict.fromkeys(n for one in sorted(batches, key=lambda b: b[:3]) for n in one.names)
    )
    widths = np.repeat([len(batch.names) for batch in batches], counts)
    owner = np.repeat(order, widths[order])
    places = np.arange(len(owner)) + np.repeat(
        widths.cumsum()[order] - widths[order].cumsum(), widths[order]
    )
    parts = []
    for batch in batches:
        truth = scenarios[batch.scenario].truth
        described = [[names.index(n) for n in batch.names], [truth.get(n) for n in batch.names]]
        numbers = batch.numbers.transpose(1, 0, 2).reshape(len(FIELDS), -1)
        parts.append(np.vstack([np.tile(np.array(described, float), len(batch.fits)), numbers]))
    code, true, estimate, se, df, lower, upper, p = np.hstack(parts).take(places, axis=1)
    wald = np.flatnonzero(np.isnan(lower) & (se > 0))
    freedom = np.where(np.isnan(df[wald]), np.inf, df[wald])
    reach = special.stdtrit(freedom, 0.975) * se[wald]
    lower[wald], upper[wald] = estimate[wald] - reach, estimate[wald] + reach
    tested = 2 * special.stdtr(freedom, -np.abs(estimate[wald] / se[wald]))
    p[wald] = np.where(np.isnan(p[wald]), tested, p[wald])
    parameter = pd.Categorical.from_codes(code.astype(int), pd.Index(names))
    estimates = fits[[*keys, "status"]].take(owner).reset_index(drop=True)
    estimates = estimates.assign(
        parameter=parameter, true=true, estimate=estimate, se=se, lower=lower, upper=upper, p=p
    )
    return fits.take(order).reset_index(drop=True), estimates


def _means(values: pd.DataFrame, keys: list[pd.Series]) -> pd.DataFrame:
    groups = values.groupby(keys, observed=True)
    means, errors = groups.mean(), groups.sem().add_suffix("_mcse")
    return means.join(errors)[[f"{name}{end}" for name in values for end in ("", "_mcse")]]


def summarise(estimates: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Over the fits that converged. An infinite estimate counts in tests, but has no error."""
    rows = estimates[~estimates.status.isin(UNUSABLE)]
    error = (rows.estimate - rows.true).where(np.isfinite(rows.estimate))
    covered = ((rows.lower <= rows.true) & (rows.true <= rows.upper)).astype(float)
    rejected = (rows.p < alpha).astype(float).where(rows.p.notna())
    values = {
        "mean": rows.estimate.where(np.isfinite(rows.estimate)),
        "bias": error,
        "rmse": error**2,
        "coverage": covered.where(rows.lower.notna() & rows.true.notna()),
        "type_i_error": rejected.where(rows.true == 0),
        "power": rejected.where(rows.true != 0),
    }
    keys = [rows.scenario, rows.analysis, rows.parameter]
    table = _means(pd.DataFrame(values), keys)
    table["rmse"] = np.sqrt(table.rmse)
    table["rmse_mcse"] /= 2 * table.rmse
    leading = rows.true.groupby(keys, observed=True).agg(true="first", used="size")
    return leading.join(table).reset_index()


def effort(fits: pd.DataFrame) -> pd.DataFrame:
    """How each analysis' fits ended, and what they cost. Fits that met their cap are included."""
    keys = [fits.scenario, fits.analysis]
    ends = pd.DataFrame({end: fits.status == end for end in (*UNUSABLE, "boundary", "separated")})
    counts = ends.groupby(keys, observed=True).sum()
    counts.insert(0, "fits", fits.groupby(keys, observed=True).size())
    return counts.join(_means(fits[["iterations", "seconds"]], keys)).reset_index()
