"""The table of reference models, `reference/cases.json`, and their data."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from glmmkit.data.examples import load_example

FOLDER = Path(__file__).parent
_MODEL_OPTIONS = ("family", "link", "zi", "weights", "frequencies")
# What each objective asks of `glmmkit.fit`. "exact" is the marginal likelihood itself.
_FIT_OPTIONS: dict[str, dict[str, Any]] = {
    "reml": {"reml": True},
    "ml": {"reml": False},
    "laplace": {"quadrature": 1},
    "quadrature25": {"quadrature": 25},
    "exact": {"quadrature": "auto"},
}


class Case(NamedTuple):
    name: str
    data: str
    example: str | None
    formula: str
    model_options: dict[str, Any]
    objective: str

    @property
    def frame(self) -> pd.DataFrame:
        return load_example(self.example) if self.example else _saved_frame(self.data)

    @property
    def fit_options(self) -> dict[str, Any]:
        return self.model_options | _FIT_OPTIONS[self.objective]

    @property
    def methods(self) -> tuple[str, ...]:
        """EM fits Gaussian mixed models, and zero inflation with no random effects."""
        mixed = "|" in self.formula
        gaussian = "family" not in self.model_options
        by_em = mixed if gaussian else "zi" in self.model_options and not mixed
        return ("fisher", "em") if by_em else ("fisher",)


def read_json(path: str) -> Any:
    return json.loads((FOLDER / path).read_bytes())


@cache
def _saved_frame(name: str) -> pd.DataFrame:
    levels = read_json("data/levels.json")[name]
    factors = {column: pd.CategoricalDtype(order) for column, order in levels.items()}
    return pd.read_csv(
        FOLDER / "data" / f"{name}.csv.gz", dtype=factors, keep_default_na=False, na_values=["NA"]
    )


@cache
def all_cases() -> dict[str, Case]:
    cases = {}
    for entry in read_json("reference/cases.json"):
        for model in entry["models"]:
            options = {option: model[option] for option in _MODEL_OPTIONS if option in model}
            for objective in model["objectives"]:
                name = "-".join(filter(None, [entry["data"], model.get("tag"), objective]))
                cases[name] = Case(
                    name, entry["data"], entry.get("example"), model["formula"], options, objective
                )
    return cases
