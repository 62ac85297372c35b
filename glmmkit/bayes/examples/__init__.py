"""The bundled BUGS models. `validation/reference/bugs_examples.R` regenerates their data."""

from pathlib import Path
from typing import NamedTuple

from glmmkit.errors import InputError, suggestion


class BugsExample(NamedTuple):
    description: str
    credit: str
    monitor: tuple[str, ...]


BUGS_EXAMPLES = {
    "descriptive": BugsExample(
        "Descriptive statistics: the mean, spread and a tail area of 189 birth weights",
        "Hosmer and Lemeshow (1989); R package MASS",
        ("mean.weight", "sd.weight", "cv", "p.low"),
    ),
    "regression": BugsExample(
        "Simple regression: heart weight on body weight in 144 cats",
        "Fisher (1947); R package MASS",
        ("intercept", "slope", "sigma"),
    ),
    "stackloss": BugsExample(
        "Multiple regression: ammonia lost by a nitric acid plant on 21 days",
        "Brownlee (1965); R package datasets",
        ("intercept", "slope", "sigma"),
    ),
    "seeds": BugsExample(
        "Random-effects logistic regression: germination on 21 plates",
        "Crowder (1978); R package nimble",
        ("intercept", "b.variety", "b.extract", "b.both", "sd.plate"),
    ),
    "dyes": BugsExample(
        "Variance components: yield of dye between and within six batches",
        "Davies and Goldsmith (1972); R package nimble",
        ("grand.mean", "sd.batch", "sd.sample", "icc"),
    ),
    "rats": BugsExample(
        "A normal hierarchical model: a growth line for each of 30 rats",
        "Gelfand, Hills, Racine-Poon and Smith (1990); R package nimble",
        ("birth.weight", "mean.growth", "sd.level", "sd.growth", "sigma"),
    ),
    "equiv": BugsExample(
        "Bioequivalence: two tablets in a two-period crossover trial of ten subjects",
        "Gelfand, Hills, Racine-Poon and Smith (1990); R package nimble",
        ("ratio", "equivalent", "period", "sd.subject", "sigma"),
    ),
    "pumps": BugsExample(
        "A gamma-Poisson model: failure rates of ten pumps",
        "Gaver and O'Muircheartaigh (1987); R package nimble",
        ("shape", "rate", "failure.rate"),
    ),
    "blockers": BugsExample(
        "Random-effects meta-analysis: deaths in 22 trials of beta blockers",
        "Yusuf, Peto, Lewis, Collins and Sleight (1985); R package nimble",
        ("pooled", "odds.ratio", "sd.trial", "next.trial"),
    ),
    "schools": BugsExample(
        "The eight schools: coaching effects with known standard errors",
        "Rubin (1981)",
        ("mu", "tau", "theta"),
    ),
}


def example_files(name: str) -> tuple[Path, Path]:
    """The model and the data of a bundled example."""
    if name not in BUGS_EXAMPLES:
        raise InputError(f"there is no BUGS example {name!r}; {suggestion(name, BUGS_EXAMPLES)}")
    folder = Path(__file__).parent
    return folder / f"{name}.bug", folder / f"{name}.json"
