"""Checks tests, marginal means and profile intervals against lmerTest, pbkrtest, emmeans and lme4.

The peers' figures are stored; `reference/inference.R` regenerates them.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

import glmmkit
from validation.agreement import command_line, r_name
from validation.cases import _saved_frame, read_json

# Four figures. Estimates and limits are measured in standard errors, or for a profile against the
# width of the interval; p by its logarithm, where that is large; all else against itself.
TOLERANCE = 5e-4
CASES = {case["data"]: case for case in read_json("reference/inference_cases.json")}


def unbalanced(name: str) -> pd.DataFrame:
    frame = _saved_frame(name)
    i = np.arange(1, len(frame) + 1)
    return frame[(i * i * 7 + i * 13) % 47 >= 8]


def gap(ours: pd.DataFrame, theirs: Mapping[str, Any]) -> float:
    """The worst difference in a table."""
    worst = 0.0
    for column, stored in theirs.items():
        expected = np.array(stored, dtype=float)
        if column == "df" and column not in ours and np.isnan(expected).all():
            continue  # infinite in both
        unit = expected
        if column in ("estimate", "lower", "upper"):
            unit = np.array(theirs["se"]) if "se" in theirs else ours.upper - ours.lower
        elif column == "p":  # R's studentised range is good to about 1e-8
            unit = expected * np.maximum(-np.log(expected + 1e-300), 1.0) + 2e-5
        gaps = np.abs(ours[column].to_numpy() - expected) / np.abs(unit)
        worst = max(worst, np.nan_to_num(gaps, nan=np.inf).max())
    return worst


def _lme4_name(name: str) -> str:
    if found := re.fullmatch(r"cor\((.*),(.*)\|(.*)\)", name):
        return f"cor_{found[2]}.{found[1]}|{found[3]}"
    return re.sub(r"^sd\((.*)\)$", r"sd_\1", r_name(name))


def gaps(name: str, reference: Mapping[str, Any]) -> Iterator[tuple[str, str, float]]:
    """The method, the table and its worst difference."""
    case, frame = CASES[name], unbalanced(name)
    options = {"family": case["family"], "quadrature": 1} if "family" in case else {}
    for method in sorted(reference.keys() - {"rows"}):
        df = method if method == "kenward-roger" else None
        fit = glmmkit.fit(case["formula"], frame, df=df, **options)
        if method == "profile":
            theirs = dict(reference[method])
            names = [re.sub(r"(\|.*)\.\d$", r"\1", name) for name in theirs.pop("name")]
            yield (
                method,
                "limits",
                gap(fit.intervals("profile").rename(index=_lme4_name).loc[names], theirs),
            )
            continue
        for table, theirs in reference[method].items():
            yield method, table, gap(_table(fit, case, table), theirs)


def _table(fit: Any, case: Mapping[str, Any], table: str) -> pd.DataFrame:
    return {
        "table": lambda: fit.table[fit.table.kind == "fixed"],
        "type2": lambda: fit.anova(2),
        "type3": lambda: fit.anova(3),
        "means": lambda: fit.means(case["means"]),
        "pairs": lambda: fit.contrasts(case["means"]),
        "control": lambda: fit.contrasts(case["means"], True, adjust="holm"),
        "trends": lambda: fit.means(case["means"], trend=case["trend"]),
    }[table]()


def main() -> int:
    references, words = (
        read_json("reference/inference.json"),
        command_line(__doc__).parse_args().words,
    )
    tables = missed = 0
    for name in (name for name in CASES if not words or any(word in name for word in words)):
        found = list(gaps(name, references[name]))
        for method in dict.fromkeys(method for method, _, _ in found):
            own = {table: size for one, table, size in found if one == method}
            misses = [f"{table} {size:.0e}" for table, size in own.items() if size > TOLERANCE]
            verdict = "MISS: " + ", ".join(misses) if misses else "agrees"
            print(f"{name:14}{method:15}{max(own.values()):9.1e}  {verdict}", flush=True)
            tables, missed = tables + len(own), missed + len(misses)
    print(f"{tables - missed} of {tables} tables agree within {TOLERANCE:g}.")
    return int(missed > 0 or not tables)


if __name__ == "__main__":
    raise SystemExit(main())
