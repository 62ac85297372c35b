"""How often `compare` raises a false alarm, and how often it catches a fault that is planted.

Each sound problem is simulated from its own model. A planted fault must make the verdict a
disagreement from the results alone: the verdict is not told what was done.
"""

import argparse
import copy
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

import glmmkit as gk
from glmmkit.compare.methods.comparison import Comparison
from glmmkit.inference.simulation import Simulator
from validation.cases import FOLDER
from validation.markdown import markdown_table, replace_section

MOST_FALSE_ALARMS, LEAST_CAUGHT = 0.02, 0.9
_KINDS = [
    ("gaussian", "(1 | g)"),
    ("gaussian", "(x | g)"),
    ("gaussian", "(1 | g) + (1 | h)"),
    ("poisson", "(1 | g)"),
    ("binomial", "(1 | g)"),
    ("negbin", "(1 | g)"),
]
_SOUND = "False alarms on sound problems"


def sound_problem(seed: int) -> gk.Model:
    rng = np.random.default_rng(seed)
    family, random = _KINDS[seed % len(_KINDS)]
    groups, size = rng.integers(15, 41), rng.integers(5, 13) * (1 + (family == "binomial"))
    g = np.repeat(np.arange(groups), size)
    columns = {"g": g, "h": rng.integers(12, size=len(g)), "x": rng.normal(size=len(g))}
    frame = pd.DataFrame(columns | {"arm": g % 2, "y": np.arange(len(g)) % 2})
    model = gk.Model(f"y ~ x + arm + {random}", frame, family)
    ranges = {"fixed": (-0.5, 0.8), "sd": (0.3, 1.2), "cor": (-0.6, 0.6), "theta": (1, 4)}
    truth = [rng.uniform(*ranges.get(p.kind, (0.5, 1.5))) for p in model.design.parameters]
    return model.with_response(Simulator(model.design, np.array(truth)).draw(rng))


def shifted(fit: gk.Fit, position: int, sign: float) -> gk.Fit:
    """The fit with one estimate, and its draws, moved by its own standard error."""
    moved, step = copy.copy(fit), np.zeros(len(fit.table))
    step[position] = sign * fit.table.se.iloc[position]
    moved.table = fit.table.assign(estimate=fit.table.estimate + step)
    if fit.estimates.draws is not None:
        moved.estimates = copy.copy(fit.estimates)
        moved.estimates.draws = fit.estimates.draws + step
    return moved


def planted(fits: dict[str, gk.Fit], seed: int):
    """Each fault's name, the cause that should be given, and the fits that hold it."""
    rng, first = np.random.default_rng([seed, 1]), fits["fisher"]
    for method, fit in fits.items():
        position = rng.choice(np.flatnonzero(fit.table.se > 0))
        moved = shifted(fit, position, rng.choice([-1, 1]))
        yield f"One estimate of {method} moved by 1 SE", None, fits | {method: moved}
    if "em" in fits:  # with so loose a tolerance it reports that it has converged
        early = gk.fit(first.model, method="em", accelerate=False, tolerance=1.0)
        yield "EM stopped early", "stopped", fits | {"em": early}
    if seed % 5 == 0:
        estimate, se = first.params["x"], first.bse["x"]
        prior = {"x": f"normal({estimate + rng.choice([-2, 2]) * se}, {se / 2})"}
        overridden = gk.fit(first.model, method="gibbs", prior=prior, seed=seed)
        yield "An overriding prior", "driven", fits | {"gibbs": overridden}


def calibrate(seeds: range, toenail_runs: int) -> dict[str, Counter]:
    counts: dict[str, Counter] = defaultdict(Counter)

    def count(name: str, found: Comparison, cause: str | None = None) -> None:
        causes = set(found.differences.cause[found.differences.verdict == "disagree"])
        counts[name].update(
            runs=1, alarms=not found.agree, named=cause in causes, asked=bool(cause)
        )

    for seed in seeds:
        found = gk.compare(sound_problem(seed), seed=seed)
        count(_SOUND, found)
        if not found.agree:
            print(f"seed {seed}:", *found.verdict[1:3], flush=True)
            continue
        for name, cause, fits in planted(found.fits, seed):
            with np.errstate(invalid="ignore"):  # shifted draws may leave their range
                count(name, Comparison(fits), cause)
    toenail = gk.Model(
        "outcome ~ treatment * time + (1 | patientID)", "example:toenail", "binomial"
    )
    for seed in seeds[:toenail_runs]:
        found = gk.compare(toenail, quadrature=1, seed=seed)
        count("Laplace forced onto toenail", found, "approximation")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--first", type=int, default=10_000, help="the first problem's seed")
    parser.add_argument("--write", action="store_true", help="put the table in docs/compare.md")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.problems)
    rows = []
    for name, count in calibrate(seeds, options.problems // 60).items():
        rate = count["alarms"] / count["runs"]
        is_met = rate < MOST_FALSE_ALARMS if name == _SOUND else rate >= LEAST_CAUGHT
        rows.append(
            {
                "Trial": name,
                "Disagreements": f"{count['alarms']} of {count['runs']} ({rate:.1%})",
                "Right cause named": count["named"] if count["asked"] else "",
                "Target": "met" if is_met else "missed",
            }
        )
    print(text := markdown_table(rows))
    if options.write:
        replace_section(FOLDER.parent / "docs" / "compare.md", "calibration", text)
    return int(any(row["Target"] == "missed" for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
