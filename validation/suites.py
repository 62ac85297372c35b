"""Every reference case, as rows of the validation report."""

import contextlib
import io
import json
import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import glmmkit as gk
from glmmkit.compare.methods.opinion import ask_statsmodels, statsmodels_applies
from validation import agreement, clinical, inference, openbugs
from validation.cases import all_cases, read_json

# The models of jags/formulas.R, by their bundled data.
JAGS_MODELS = {
    "sleepstudy": ("Reaction ~ Days + (Days | Subject)", {}),
    "dyestuff": ("Yield ~ 1 + (1 | Batch)", {}),
    "penicillin": ("diameter ~ 1 + (1 | plate) + (1 | sample)", {}),
    "cbpp": (
        "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)",
        {"family": "binomial"},
    ),
    "seeds": ("cbind(r, n - r) ~ x1 * x2 + (1 | plate)", {"family": "binomial"}),
    "epil": (
        "y ~ lbase * trt + lage + V4 + (1 | subject) + (1 | subject:period)",
        {"family": "poisson"},
    ),
    "salamanders": ("count ~ cover + (1 | site)", {"family": "negbin"}),
    "biochemists": ("art ~ kid5 + ment", {"family": "poisson", "zi": "~ ment"}),
}
_MOST_ROWS = 1000  # that statsmodels is asked to fit
_STATSMODELS_TOLERANCE = 0.01  # standard errors; it stops on a looser rule than the stored peers


class Gap(NamedTuple):
    quantity: str
    difference: float
    tolerance: float

    @property
    def share(self) -> float:
        return math.inf if math.isnan(self.difference) else abs(self.difference) / self.tolerance


class Check(NamedTuple):
    case: str
    method: str
    source: str
    gaps: Callable[[], list[Gap]] | None  # None where its outside files are absent


def _likelihood(stored: str, options: Namespace) -> Iterator[Check]:
    def gaps(case, method, reference):
        found = agreement.check(case, method, reference)
        return [
            Gap("log-likelihood", found.loglik, agreement.LOGLIK_TOLERANCE),
            Gap("estimates, in SEs", found.estimate, agreement.ESTIMATE_TOLERANCE),
            Gap("SEs, relative", found.se, agreement.SE_TOLERANCE),
            *(Gap(miss, math.nan, 1) for miss in found.misses if miss.startswith("status")),
        ]

    for name, reference in read_json(f"reference/{stored}.json").items():
        for method in (case := all_cases()[name]).methods:
            yield Check(name, method, reference["peer"], partial(gaps, case, method, reference))


def _clinical(options: Namespace) -> Iterator[Check]:
    def gaps(name, method):
        return [Gap(g.quantity, g.difference, g.tolerance) for g in clinical.check(name, method)]

    for name, case in clinical.CASES.items():
        for method in clinical.methods_of(name):
            yield Check(name, method, case["peer"], partial(gaps, name, method))


def _inference(options: Namespace) -> Iterator[Check]:
    def gaps(name, reference):
        found = inference.gaps(name, reference)
        return [Gap(f"{how}: {table}", size, inference.TOLERANCE) for how, table, size in found]

    for name, reference in read_json("reference/inference.json").items():
        source = "lmerTest, pbkrtest, emmeans, lme4"
        yield Check(name, "fisher", source, partial(gaps, name, reference))


def _statsmodels(options: Namespace) -> Iterator[Check]:
    def gaps(model, reml):
        ours = gk.fit(model, reml=reml)
        theirs, count = ask_statsmodels(model.design, reml), len(ours.params)
        shift = np.abs(theirs.estimate[:count] - ours.params) / ours.bse
        gain = theirs.loglik - ours.loglik
        if gain < -agreement.LOGLIK_TOLERANCE:
            return [Gap(f"its gain; it stopped {-gain:.2g} short", 0, agreement.LOGLIK_TOLERANCE)]
        return [
            Gap("log-likelihood", gain, agreement.LOGLIK_TOLERANCE),
            Gap("coefficients, in SEs", shift.max(), _STATSMODELS_TOLERANCE),
        ]

    for name, case in all_cases().items():
        if case.objective in ("reml", "ml") and len(case.frame) <= _MOST_ROWS:
            model = gk.Model(case.formula, case.frame, **case.model_options)
            if statsmodels_applies(model.design):
                work = partial(gaps, model, case.objective == "reml")
                yield Check(name, "fisher", "statsmodels", work)


def _jags(options: Namespace) -> Iterator[Check]:
    def gaps(name, jags):
        formula, own = JAGS_MODELS[name]
        ours = gk.fit(formula, f"example:{name}", method="gibbs", draws=5000, seed=1, **own).table
        error = np.hypot(ours.mc_error, np.divide(jags["sd"], np.sqrt(jags["ess"])))
        scores = (ours.estimate - jags["mean"]) / error
        return [Gap(f"z of {node}", z, openbugs.BOUND) for node, z in scores.items()]

    for name, jags in read_json("jags/formulas.json").items():
        yield Check(name, "gibbs", "JAGS", partial(gaps, name, jags))


def _openbugs(options: Namespace) -> Iterator[Check]:
    def gaps(name, entry):
        with contextlib.redirect_stdout(io.StringIO()):
            scores = openbugs.check(name, entry, folder, Namespace(draws=None, sampler="auto"))
        pairs = zip(entry["nodes"], scores, strict=True)
        return [Gap(f"z of {node}", z, openbugs.BOUND) for node, z in pairs]

    source = "OpenBUGS 3.2.3's printed table"
    if not options.openbugs:
        yield Check("all the OpenBUGS examples", "bugs", source, None)
        return
    folder, results = options.openbugs
    for name, entry in json.loads(results.read_bytes()).items():
        is_here = entry["model"] and (folder / entry["model"]).exists()
        settled = ", ".join(json.loads(openbugs.SETTLED.read_bytes()).get(name, ()))
        own = f"{source}; for {settled}, a long run of JAGS" if settled else source
        yield Check(name, "bugs", own, partial(gaps, name, entry) if is_here else None)


SUITES: dict[str, Callable[[Namespace], Iterator[Check]]] = {
    "likelihood": partial(_likelihood, "likelihood"),
    "integration": partial(_likelihood, "integration"),
    "clinical": _clinical,
    "inference": _inference,
    "statsmodels": _statsmodels,
    "jags": _jags,
    "openbugs": _openbugs,
}
