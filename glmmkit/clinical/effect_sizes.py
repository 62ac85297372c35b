"""Each study's effect and its sampling variance, from what a reviewer has."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.errors import InputError, suggestion
from glmmkit.model.formula.terms import Variable
from glmmkit.model.frame import Frame
from glmmkit.model.response import require

MEASURES = {
    "OR": "odds ratio",
    "RR": "risk ratio",
    "HR": "hazard ratio",
    "RD": "risk difference",
    "MD": "mean difference",
    "SMD": "standardised mean difference",
}
# Each set of inputs, and the measures that it gives. The first is the default.
_INPUTS: dict[tuple[str, ...], tuple[str | None, ...]] = {
    ("effect", "se"): (None, *MEASURES),
    ("effect", "variance"): (None, *MEASURES),
    ("events", "totals"): ("OR", "RR", "RD"),
    ("means", "sds", "totals"): ("MD", "SMD"),
}


class Sizes(NamedTuple):
    effect: Floats
    variance: Floats
    counts: Floats | None = None  # (events and others, arms, studies)


def chosen_measure(given: Mapping[str, object], measure: str | None) -> str | None:
    allowed = next((found for names, found in _INPUTS.items() if set(names) == set(given)), None)
    if allowed is None:
        raise InputError(
            "give effect with se or variance; or events with totals; or means with sds and totals"
            + f", not {' with '.join(given)}" * bool(given)
        )
    if measure is not None and str(measure).upper() not in allowed:
        advice = suggestion(str(measure).upper(), filter(None, allowed))
        raise InputError(f"{' and '.join(given)} give no measure {measure!r}; {advice}")
    return measure.upper() if measure else allowed[0]


def effect_sizes(frame: Frame, given: Mapping[str, list[Variable]], measure: str | None) -> Sizes:
    """Two-arm inputs list the treated arm first."""
    values = {name: np.array([frame.numbers(v) for v in these]) for name, these in given.items()}

    def check(name: str, good: np.ndarray, advice: str) -> None:
        for own, column, variable in zip(good, values[name], given[name], strict=True):
            require(own, column, frame, variable.label, advice)

    for name in {"se", "variance", "sds"} & set(values):
        check(name, values[name] > 0, "it must be positive")
    if "effect" in values:
        variance = values["se"] ** 2 if "se" in values else values["variance"]
        return Sizes(values["effect"][0], variance[0])
    totals, least = values["totals"], 1 if "events" in values else 2
    check("totals", (totals >= least) & (totals % 1 == 0), f"it must be a count from {least}")
    if "means" in values:
        return _from_means(values["means"], values["sds"], totals, measure)
    events = values["events"]
    good = (events >= 0) & (events <= totals) & (events % 1 == 0)
    check("events", good, "it must be a count from 0 to its arm's total")
    return _from_counts(np.array([events, totals - events]), measure)


def _from_counts(counts: Floats, measure: str | None) -> Sizes:
    """A study with an empty cell has a half added to all four."""
    events, others = counts + 0.5 * (counts == 0).any(axis=(0, 1))
    totals = events + others
    if measure == "OR":
        arm, variance = np.log(events / others), 1 / events + 1 / others
    elif measure == "RR":
        arm, variance = np.log(events / totals), 1 / events - 1 / totals
    else:
        arm, variance = events / totals, events * others / totals**3
    return Sizes(arm[0] - arm[1], variance.sum(axis=0), counts)


def _from_means(means: Floats, sds: Floats, totals: Floats, measure: str | None) -> Sizes:
    """The standardised difference is Hedges' (1981) unbiased g."""
    if measure == "MD":
        return Sizes(means[0] - means[1], (sds**2 / totals).sum(axis=0))
    df = totals.sum(axis=0) - 2
    unbiasing = np.exp(special.gammaln(df / 2) - special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
    g = unbiasing * (means[0] - means[1]) / np.sqrt(((totals - 1) * sds**2).sum(axis=0) / df)
    return Sizes(g, (1 / totals).sum(axis=0) + g**2 / (2 * totals.sum(axis=0)))
