"""How often 95% intervals cover the truth, and how often the checks alarm, in simulated trials.

A figure is a miss if it is further from its aim than three Monte Carlo standard errors, on the side
that misleads, beyond what is allowed to the methods that are only asymptotic.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import glmmkit
from glmmkit.inference.intervals import with_shares
from glmmkit.inference.prediction import mean_of
from glmmkit.inference.simulation import Simulator

ASYMPTOTIC = 0.02  # of coverage
EXACT = ("satterthwaite", "kenward-roger", "tukey", "check")
# The formula, the family, the number of subjects, and the true values in the table's order.
SCENARIOS = {
    "intercept": ("y ~ arm + time + (1 | id)", "gaussian", 12, [1, 0.5, 1, 0.3, 1, 1]),
    "slope": ("y ~ arm + time + (time | id)", "gaussian", 30, [1, 0.5, 1, 0.3, 1, 0.5, 0.3, 1]),
    "counts": ("y ~ arm + time + (1 | id)", "poisson", 45, [0.3, 0.3, 0.5, 0.1, 0.6]),
    "binary": ("y ~ arm + time + (1 | id)", "binomial", 90, [-0.5, 0.5, 1, 0.2, 1.2]),
}


def trial(subjects: int) -> pd.DataFrame:
    """Three arms, and subjects who leave after two to six visits."""
    rows = [(i, "ABC"[i % 3], t) for i in range(subjects) for t in range(2 + i % 5)]
    frame = pd.DataFrame(rows, columns=["id", "arm", "time"])
    return frame.assign(y=np.arange(len(frame)) % 2)


def _covered(table: pd.DataFrame, truth: Any) -> pd.Series:
    return (table.lower <= truth) & (truth <= table.upper)


def outcomes(name: str, count: int, seed: int) -> Iterator[tuple[str, bool]]:
    formula, family, subjects, values = SCENARIOS[name]
    frame, truth, rng = trial(subjects), np.array(values, float), np.random.default_rng(seed)
    model = glmmkit.Model(formula, frame, family)
    simulator, linear, last = Simulator(model.design, truth), family == "gaussian", frame[-1:]
    shown = with_shares(model.design, truth)
    for _ in range(count):
        eta = simulator.predictor(rng)
        own = model.with_response(simulator.respond(eta, rng))
        fit = glmmkit.fit(own)
        yield (
            "satterthwaite arm[B]" if linear else "wald arm[B]",
            _covered(fit.table, truth).iloc[1],
        )
        methods = ["restricted", "bootstrap"] if linear else ["profile"]
        for method in methods:
            for parameter, hit in _covered(fit.intervals(method, seed=rng), shown).iloc[2:].items():
                yield f"{method} {parameter}", hit
        if linear:
            adjusted = glmmkit.fit(own, df="kenward-roger")
            yield "kenward-roger arm[B]", _covered(adjusted.table, truth).iloc[1]
            yield "tukey, jointly", _covered(fit.contrasts("arm"), [-0.5, -1, -0.5]).all()
        targets = {
            "known group's mean": ({}, mean_of(model.family, eta[-1:], None)),
            "known group's observation": (
                {"interval": "prediction"},
                simulator.respond(eta, rng)[-1],
            ),
            "new group's observation": (
                {"kind": "population", "interval": "prediction"},
                simulator.draw(rng)[-1],
            ),
            "population mean": (
                {"kind": "population"},
                mean_of(model.family, simulator.eta[-1:], None, truth[-1:] ** 2),
            ),
        }
        for label, (options, target) in targets.items():
            yield label, _covered(fit.predictions(last, seed=rng, **options), target).item()
        for test, p in fit.check(200, rng).p.items():
            yield f"check of {test} is quiet", p > 0.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--replicates", type=int, default=1000)
    arguments, missed = parser.parse_args(), 0
    error = (0.95 * 0.05 / arguments.replicates) ** 0.5
    for name in arguments.scenarios:
        hits = defaultdict(list)
        for label, hit in outcomes(name, arguments.replicates, seed=1):
            hits[label].append(hit)
        for label, found in hits.items():
            least = 0.95 - 3 * error - ASYMPTOTIC * (not label.startswith(EXACT))
            missed += (miss := np.mean(found) < least)
            print(f"{name:11}{label:44}{np.mean(found):7.1%}{'  MISS' * bool(miss)}", flush=True)
    print(f"Monte Carlo standard error {error:.1%}; {missed} missed.")
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
