"""`Fit`: what every method gives back."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmmkit.arrays import Floats
from glmmkit.inference.prediction import predict
from glmmkit.inference.separation import unbounded_columns
from glmmkit.inference.status import status_notes
from glmmkit.inference.table import parameter_table
from glmmkit.methods import Settings, unused_settings
from glmmkit.model.estimates import Estimates
from glmmkit.model.model import Model
from glmmkit.report.summary import summarise_fit
from glmmkit.report.text import Text, plain

FORMAT = 1  # of `to_dict`


class Fit:
    """A fitted model. Whatever a simulation would not need is computed when first asked for."""

    def __init__(self, model: Model, method: str, settings: Settings, estimates: Estimates) -> None:
        self.model, self.method, self.settings, self.estimates = model, method, settings, estimates
        self.status, self.iterations = estimates.status.value, estimates.iterations
        self.loglik, self.n_obs, self.n_dropped = estimates.loglik, model.n_obs, model.n_dropped

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each parameter, indexed by name."""
        design, estimates = self.model.design, self.estimates
        own = estimates.columns | unbounded_columns(design, estimates, self.settings)
        return parameter_table(design, estimates, own)

    def _by_coefficient(self, values: Floats) -> pd.Series:
        design = self.model.design
        if "coefficient names" not in design.derived:
            names = [parameter.name for parameter in design.parameters[: len(values)]]
            design.derived["coefficient names"] = pd.Index(names, dtype=object)
        return pd.Series(values, design.derived["coefficient names"])

    @property
    def params(self) -> pd.Series:
        """The fixed effects, followed by any for zero inflation."""
        coefficients = self.estimates.coefficients
        if self.estimates.unbounded is not None:
            coefficients = self.estimates.values()[: len(coefficients)]
        return self._by_coefficient(coefficients)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return self._by_coefficient(np.sqrt(self._coefficient_covariance.diagonal()))

    @property
    def _coefficient_covariance(self) -> Floats:
        covariance = self.estimates.coefficient_covariance
        if self.estimates.unbounded is None:
            return covariance
        return self.estimates.covariance()[: len(covariance), : len(covariance)]

    @property
    def covariance(self) -> pd.DataFrame:
        """Of the estimates of all the parameters in `table`."""
        names = [parameter.name for parameter in self.model.design.parameters]
        return pd.DataFrame(self.estimates.covariance(), names, names)

    @property
    def aic(self) -> float:
        return 2 * len(self.model.design.parameters) - 2 * self.loglik

    @property
    def bic(self) -> float:
        design = self.model.design
        return len(design.parameters) * math.log(design.frequency.sum()) - 2 * self.loglik

    @cached_property
    def notes(self) -> list[str]:
        notes = [
            *self.model.notes,
            *status_notes(self.model, self.estimates),
            *self.estimates.notes,
        ]
        if unused := unused_settings(self.method, self.settings):
            notes.append(f"The {self.method} method has no use for: {', '.join(unused)}.")
        return notes

    @cached_property
    def random_effects(self) -> pd.DataFrame:
        """A row for each group, level and term: its predicted effect and that prediction's error."""
        tables = [
            pd.DataFrame(
                {
                    "group": grouping.name,
                    "level": np.repeat(grouping.levels, len(grouping.effects.names)),
                    "term": grouping.effects.names * len(grouping.levels),
                    **{k: v.ravel() for k, v in effects._asdict().items() if v is not None},
                }
            )
            for grouping, effects in zip(
                self.model.design.groupings, self.estimates.effects(), strict=True
            )
        ]
        empty = pd.DataFrame(columns=["group", "level", "term", "estimate", "se"])
        return pd.concat(tables, ignore_index=True) if tables else empty

    @cached_property
    def history(self) -> pd.DataFrame:
        """The log-likelihood and the parameters at each iteration, from the start."""
        history = self.estimates.history
        return pd.DataFrame(history() if history else {}).rename_axis("iteration")

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """Of a Gibbs fit: for each parameter, an array of (chains, draws)."""
        draws = self.estimates.draws
        if draws is None:
            raise AttributeError(f"a fit by {self.method} has no draws; use method='gibbs'")
        return {p.name: draws[:, :, j] for j, p in enumerate(self.model.design.parameters)}

    @property
    def samplers(self) -> pd.DataFrame:
        """Of a Gibbs fit: which sampler updated which nodes, and why."""
        return pd.DataFrame(self.estimates.samplers, columns=["nodes", "sampler", "why"])

    def predict(self, new_data: Any = None) -> Floats:
        """The mean response of each row, fitted or new, in its own group."""
        return predict(self.model, self.estimates, new_data)

    def simulate(self, count: int = 1, seed: Any = None) -> Floats:
        """(count, fitted rows) new responses, each with new groups. `seed` may be a generator."""
        from glmmkit.inference.simulation import check_count, generator, replicates

        check_count("count", count)
        return np.array(list(replicates(self.model.design, self.estimates, count, generator(seed))))

    def summary(self, notes: bool = True) -> Text:
        criteria = {"logLik": self.loglik, "AIC": self.aic, "BIC": self.bic}
        if self.estimates.loglik_error:
            criteria["MC error of logLik"] = self.estimates.loglik_error
        return summarise_fit(self.model, self.estimates, self.table, criteria, self.notes * notes)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        model, estimates = self.model, self.estimates
        return plain(
            {
                "format": FORMAT,
                "method": self.method,
                "description": estimates.description,
                "formula": model.formula,
                "family": model.family.name,
                "link": model.family.link,
                "reml": estimates.reml,
                "n_obs": self.n_obs,
                "n_dropped": self.n_dropped,
                "groups": {g.name: len(g.levels) for g in model.design.groupings},
                "nesting": [nesting._asdict() for nesting in model.nesting],
                "event": model.event,
                "reference_levels": model.reference_levels,
                "status": self.status,
                "iterations": self.iterations,
                "loglik": self.loglik,
                **({"loglik_mc_error": estimates.loglik_error} if self.method == "mcem" else {}),
                "aic": self.aic,
                "bic": self.bic,
                **({"priors": estimates.priors} if estimates.priors else {}),
                "notes": self.notes,
                "parameters": self.table,
            }
        )
