"""Random problems: few groups, singletons, imbalance, variances from zero to very large,
correlations near one, covariates in any units, and rare events."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmmkit.model.families import find_family

FAMILIES = [
    ("gaussian", None, 0.40),
    ("binomial", "logit", 0.18),
    ("binomial", "probit", 0.03),
    ("binomial", "cloglog", 0.03),
    ("poisson", None, 0.18),
    ("negbin", None, 0.12),
    ("gamma", None, 0.06),
]
# Each structure's random terms, how often it is drawn, and its (grouping, effects).
STRUCTURES = [
    ("(1 | g)", 0.36, [("g", 1)]),
    ("(x | g)", 0.22, [("g", 2)]),
    ("(x || g)", 0.07, [("g", 2)]),
    ("(x + w | g)", 0.05, [("g", 3)]),
    ("(1 | g) + (1 | top)", 0.14, [("g", 1), ("top", 1)]),
    ("(1 | g) + (1 | h)", 0.12, [("g", 1), ("h", 1)]),
    ("(x | g) + (1 | h)", 0.04, [("g", 2), ("h", 1)]),
]


class Problem(NamedTuple):
    formula: str
    data: pd.DataFrame
    options: dict
    reml: bool | None


def _choose(rng, table, column):
    return table[rng.choice(len(table), p=[row[column] for row in table])]


def _groups(rng, effects):
    count = int(rng.choice([3, 4, 5, 6, 8, 12, 20, 40, 80]))
    typical = int(rng.choice([2, 3, 5, 10, 25])) + effects - 1
    sizes = np.full(count, typical)
    if rng.random() < 0.6:
        sizes = np.ceil(typical * rng.lognormal(-0.2, 0.9, count)).astype(int)
        sizes[rng.random(count) < rng.choice([0, 0.3])] = 1
    sizes[0] += max(effects * count + 8 - sizes.sum(), 0)
    group = np.repeat(np.arange(count), sizes)
    crossing = rng.permutation(len(group)) % rng.choice([3, 5, 10])
    return {"g": group, "top": group * max(count // 3, 2) // count, "h": crossing}


def _effects(rng, levels, size, gaussian):
    scales = [0, 0, 0.05, 0.3, 0.6, 1, 1, 2, *([10, 100, 1000] if gaussian else [3, 5])]
    sd = rng.choice(scales, size) * np.array([1.0, 0.5, 0.5])[:size]
    shared = rng.choice([0, 0, 0.5, 0.9, 0.999, 1])
    signs = rng.choice([-1, 1], size)
    common, own = rng.normal(size=(levels, 1)), rng.normal(size=(levels, size))
    return sd * signs * (np.sqrt(shared) * common + np.sqrt(1 - shared) * own)


def make_problem(seed):
    rng = np.random.default_rng([2027, seed])
    name, link, _ = _choose(rng, FAMILIES, 2)
    terms, _, groupings = _choose(rng, STRUCTURES, 1)
    family, gaussian = find_family(name, link), name == "gaussian"
    columns = _groups(rng, groupings[0][1])
    rows = len(columns["g"])
    x, w = rng.normal(size=(2, rows))
    arm = columns["g"] % 2 if rng.random() < 0.5 else rng.permutation(rows) % 2
    eta = rng.choice([-3.0, -1.0, 0.0, 0.5, 2.0]) + 0.5 * x - 0.4 * arm
    for grouping, size in groupings:
        codes = columns[grouping]
        effects = _effects(rng, codes.max() + 1, size, gaussian)[codes]
        eta += (effects * np.column_stack([np.ones(rows), x, w])[:, :size]).sum(axis=1)
    trials = np.ones(rows)
    if name == "binomial" and rng.random() < 0.35:
        trials = rng.integers(1, 30, rows).astype(float)
    dispersion = rng.choice({"negbin": [0, 0.05, 0.5, 3], "gamma": [0.01, 0.3, 2]}.get(name, [1.0]))
    y = family.draw(rng, eta if gaussian else np.minimum(eta, 12), trials, dispersion)
    options = {"family": name, "link": link}
    if name in ("poisson", "negbin") and rng.random() < 0.25:
        y *= rng.random(rows) >= rng.choice([0, 0.1, 0.4])
        options["zi"] = "~ 1"
    if gaussian:
        y = (y + rng.choice([0, 1e4])) * 10.0 ** rng.integers(-4, 6)
    # Independent effects are a different model once x is moved, so that case is only rescaled.
    origin = 0 if "||" in terms else rng.choice([0, 0, 5, 2000])
    x = (x + origin) * 10.0 ** rng.integers(-6, 10)
    data = pd.DataFrame({"y": y, "others": trials - y, "x": x, "w": w, "arm": arm, **columns})
    response = "cbind(y, others)" if name == "binomial" else "y"
    reml = bool(rng.random() < 0.5) if gaussian else None
    return Problem(f"{response} ~ x + arm + {terms}", data, options, reml)
