"""`python -m validation.monte_carlo_error`: is the error that `mcem` reports the real one?

Each model is fitted with 100 seeds. The spread of the estimates is set against the error reported,
and their mean against quadrature where that is exact.
"""

import sys

import numpy as np
import pandas as pd

import glmmkit as gk
from glmmkit.data.examples import EXAMPLES
from glmmkit.likelihood.mcem.iterate import RESOLUTION

CASES = ("cbpp", "epil", "toenail", "owls", "salamander_matings")
SEEDS = 100
# The SD of 100 draws is within 7% of its own; these limits are 3.5 times that.
LIMITS = 0.75, 1.25


def check(name):
    model = gk.Model(EXAMPLES[name].formula, f"example:{name}", **EXAMPLES[name].options)
    fits = [gk.fit(model, method="mcem", seed=seed) for seed in range(SEEDS)]
    estimates = np.array([[*fit.table.estimate, fit.loglik] for fit in fits])
    errors = np.array([[*fit.table.mc_error, fit.estimates.loglik_error] for fit in fits])
    reported = np.sqrt(np.mean(errors**2, axis=0))
    ratios, fisher = estimates.std(axis=0, ddof=1) / reported, gk.fit(model)
    # An estimate that the draws do not affect is given a nominal error, and has no spread to check.
    ratios = ratios[reported > 1.5 * RESOLUTION * np.append(fisher.table.se, 0)]
    bias = (estimates.mean(axis=0) - [*fisher.table.estimate, fisher.loglik]) / reported
    exact = "quadrature" in fisher.estimates.description
    return {
        "data": name,
        "draws by": fits[0].estimates.description.split(" by ")[1],
        "least ratio": ratios.min(),
        "greatest ratio": ratios.max(),
        "greatest bias, in errors": np.abs(bias).max() if exact else np.nan,
    }


def main():
    table = pd.DataFrame(map(check, CASES))
    print("The spread over seeds, as a ratio to the reported Monte Carlo error:")
    print(table.round(2).to_string(index=False))
    return int(table["least ratio"].min() < LIMITS[0] or table["greatest ratio"].max() > LIMITS[1])


if __name__ == "__main__":
    sys.exit(main())
