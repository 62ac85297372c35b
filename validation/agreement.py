"""Fits reference cases with glmmkit, and judges the fits against stored figures."""

import argparse
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import glmmkit
from validation.cases import Case, all_cases

LOGLIK_TOLERANCE = 1e-4
ESTIMATE_TOLERANCE = 1e-3  # in the reference's standard errors
SE_TOLERANCE = 1e-3  # relative
# On a boundary the variance parameters have no standard errors to measure by. A tenth of their
# value stands in, or a tenth of the residual SD for a variance of zero.
_STAND_IN = 0.1


class Agreement(NamedTuple):
    """Our log-likelihood less the reference's, and the worst estimate and standard error."""

    loglik: float
    estimate: float
    se: float
    status: str
    misses: list[str]


def r_name(name: str) -> str:
    """R writes a level straight after its factor, with no brackets."""
    return re.sub(r"[][]", "", name)


def _gap(ours: Any, theirs: float, unit: float) -> float:
    gap = abs(float(ours) - theirs) / unit
    return gap if math.isfinite(gap) else math.inf


def judge(fit: Any, reference: Mapping[str, Any], gaussian: bool) -> Agreement:
    table = fit.table.rename(index=r_name)
    estimates, errors = reference["estimate"], reference["se"]
    loglik = fit.loglik - reference["loglik"]
    if unmatched := set(table.index) ^ set(estimates):
        return Agreement(loglik, math.nan, math.nan, fit.status, [f"names {sorted(unmatched)}"])
    estimate_gaps, se_gaps = {}, {}
    for name, row in table.iterrows():
        value, se = estimates[name], errors[name]
        unit = se or _STAND_IN * (abs(value) if abs(value) > 1e-6 else estimates["sigma"])
        estimate_gaps[name] = _gap(row["estimate"], value, unit)
        # lme4 defines no standard errors for the variances of a Gaussian model.
        if row["kind"] == "fixed" or not gaussian:
            se_gaps[name] = _gap(row["se"], se, se)
    expected = "converged" if all(errors.values()) else "boundary"
    misses = [] if fit.status == expected else [f"status is not {expected}"]
    misses += [] if abs(loglik) <= LOGLIK_TOLERANCE else ["log-likelihood"]
    misses += [name for name, gap in estimate_gaps.items() if gap > ESTIMATE_TOLERANCE]
    misses += [f"SE of {name}" for name, gap in se_gaps.items() if gap > SE_TOLERANCE]
    return Agreement(loglik, max(estimate_gaps.values()), max(se_gaps.values()), fit.status, misses)


def check(case: Case, method: str, reference: Mapping[str, Any]) -> Agreement:
    fit = glmmkit.fit(case.formula, case.frame, method=method, **case.fit_options)
    return judge(fit, reference, gaussian="family" not in case.model_options)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*", help="only the cases whose names hold one of these")
    return parser


def selected(names: Iterable[str], words: list[str]) -> list[Case]:
    cases = [all_cases()[name] for name in names if not words or any(w in name for w in words)]
    if not cases:
        raise SystemExit(f"no case has {' or '.join(words)} in its name")
    return cases


def report(cases: list[Case], references: Mapping[str, Any]) -> int:
    """Print a row for each fit, and give the exit status."""
    line = "{:38}{:8}{:26}{:>10}{:>13}{:>10}  {:14}{}".format
    print(line("case", "method", "reference", "loglik", "estimate/SE", "SE ratio", "status", ""))
    tolerances = (f"{t:.0e}" for t in (LOGLIK_TOLERANCE, ESTIMATE_TOLERANCE, SE_TOLERANCE))
    print(line("tolerance of the differences", "", "", *tolerances, "", ""))
    fits = missed = 0
    for case in cases:
        reference = references[case.name]
        for method in case.methods:
            try:
                found = check(case, method, reference)
            except Exception as error:  # a crash is a miss, and the other cases still count
                found = Agreement(math.nan, math.nan, math.nan, "error", [repr(error)])
            gaps = f"{found.loglik:+.1e}", f"{found.estimate:.1e}", f"{found.se:.1e}"
            verdict = "MISS: " + ", ".join(found.misses[:3]) if found.misses else "agrees"
            peer = reference["peer"].rpartition("::")[2]
            print(line(case.name, method, peer, *gaps, found.status, verdict), flush=True)
            fits, missed = fits + 1, missed + bool(found.misses)
    print(f"{fits - missed} of {fits} fits agree, on {len({c.data for c in cases})} data sets.")
    return int(missed > 0)
