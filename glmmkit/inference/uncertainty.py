"""Intervals for a predicted mean, and for a new observation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.errors import InputError
from glmmkit.inference.hypotheses import Wald, tail_of, titled
from glmmkit.inference.prediction import (
    KINDS,
    linear_predictors,
    mean_of,
    rows_to_predict,
    spread_of,
)
from glmmkit.inference.rows import refuse_cox
from glmmkit.inference.simulation import dispersion_of, finite_values, generator
from glmmkit.model.design import Design
from glmmkit.model.estimates import Effects, Estimates
from glmmkit.model.model import Model
from glmmkit.model.new_rows import NewGroups, NewRows

_SIMULATED, _CHUNK = 4000, 250  # draws for each row, and rows at a time
JointDraws = Callable[[], tuple[Floats, tuple[Effects, ...]]]


def prediction_table(
    model: Model,
    estimates: Estimates,
    wald: Wald,
    joint: JointDraws,
    new_data: Any,
    *,
    kind: str = "group",
    interval: str = "confidence",
    level: float = 0.95,
    size: Any = None,
    offset: Any = None,
    seed: Any = 0,
) -> pd.DataFrame:
    design, tail, observed = model.design, tail_of(level), interval == "prediction"
    refuse_cox(design, "predicted response")
    if interval not in ("confidence", "prediction"):
        raise InputError(f"interval is confidence or prediction, not {interval!r}")
    averaged = kind == "population" and design.family.link != "identity"
    rows = rows_to_predict(
        model, new_data, kind, offset, averaged or (observed and kind != "typical")
    )
    if kind == "typical" or (kind == "population" and not averaged and not observed):
        rows = rows._replace(groupings=())
    if not len(rows.offset):
        raise InputError("the new data have no rows")
    known = np.array([group.codes >= 0 for group in rows.groupings]).reshape(-1, len(rows.offset))
    if design.residual is not None and (known.any() or (observed and new_data is not None)):
        raise InputError(
            "with a residual covariance, intervals are for typical or population means, "
            "or for the observations of the fitted rows"
        )
    size = _sizes(design, size, new_data is None, observed, len(rows.offset))
    at = _Predicted(design, estimates, rows, averaged)
    if estimates.draws is not None:
        pooled = estimates.draws.reshape(-1, len(design.parameters)), ()
        draws = joint() if known.any() else pooled
        columns = at.from_draws(*draws, tail, size, generator(seed))
    else:
        columns = at.from_likelihood(wald, tail, size, generator(seed))
    label = (
        np.where(known.all(axis=0), KINDS["group"], "new group") if kind == "group" else KINDS[kind]
    )
    table = pd.DataFrame(
        {"mean_of": label if design.groupings else "population average", **columns}
    )
    table.loc[~rows.estimable, list(columns)] = np.nan
    if new_data is None and model.source.index is not None:
        table.index = model.source.index[model.rows]
    elif isinstance(new_data, pd.DataFrame):
        table.index = new_data.index
    what = "a new observation" if observed else "the mean"
    return titled(
        table,
        f"Predicted {model.response_name}, with {100 * level:g}% intervals for {what}",
        "Excess zeros are included." * (design.zi is not None),
        "A new group is predicted as a typical one, and its interval spans the groups."
        * (kind == "group" and not known.all()),
    )


def _sizes(design: Design, size: Any, fitted: bool, observed: bool, count: int) -> Floats | None:
    """Each new observation's trials or precision; None if the interval is for a mean."""
    if not observed:
        return None
    if size is None and not fitted and np.any(design.size != 1):
        raise InputError(f"give the new observations' {design.family.size_means} as size")
    given = (design.size if fitted else 1.0) if size is None else size
    sizes = np.asarray(pd.to_numeric(np.atleast_1d(given), errors="coerce"), dtype=float)
    fractional = design.family.size_means == "trials" and np.any(sizes % 1)
    if sizes.shape not in ((1,), (count,)) or not np.all(sizes > 0) or fractional:
        raise InputError("size is a positive weight or number of trials, or one for each row")
    return np.broadcast_to(sizes, count)


class _Predicted:
    def __init__(self, design: Design, estimates: Estimates, rows: NewRows, averaged: bool) -> None:
        self.design, self.estimates, self.averaged = design, estimates, averaged
        self.rows = rows = _some(rows, slice(None))
        self.values = finite_values(estimates)
        self.eta, self.zeta = linear_predictors(rows, self.values, estimates.effects())
        self.spread = spread_of(design, rows, self.values)
        self.estimate = mean_of(
            design.family, self.eta, self.zeta, self.spread if averaged else None
        )

    def _errors(self) -> tuple[Floats, Floats, Floats]:
        """The gradients of η and of ζ in the coefficients, and what known groups add to Var(η)."""
        rows, count = self.rows, len(self.estimates.coefficients)
        by_eta, by_zeta = np.zeros((2, count, len(self.eta)))
        by_eta[: len(rows.fixed)] = rows.fixed
        if rows.zi is not None:
            by_zeta[len(rows.fixed) :] = rows.zi
        if not any((group.codes >= 0).any() for group in rows.groupings):
            return by_eta.T, by_zeta.T, np.zeros(len(self.eta))
        from glmmkit.likelihood.conditional import Conditional

        variance, slope = Conditional(self.design, self.values).errors(rows.groupings)
        return (by_eta + slope).T, by_zeta.T, variance

    def _noise(self, variance: Callable[[Floats], Floats]) -> Floats:
        """The variance of an estimated variance, by the delta method."""
        covariance, count = (
            np.nan_to_num(self.estimates.covariance()),
            len(self.estimates.coefficients),
        )
        scales = count + np.flatnonzero(covariance.diagonal()[count:])
        steps = np.diag(1e-4 * np.sqrt(covariance.diagonal()))[scales]
        changes = [
            (variance(self.values + h) - variance(self.values - h)) / (2 * h.sum()) for h in steps
        ]
        slopes = np.reshape(changes, (len(scales), len(self.eta)))
        return np.einsum("ai,ai->i", covariance[np.ix_(scales, scales)] @ slopes, slopes)

    def from_likelihood(
        self, wald: Wald, tail: float, size: Floats | None, rng: np.random.Generator
    ) -> dict[str, Floats]:
        design, family, eta, zeta = self.design, self.design.family, self.eta, self.zeta
        by_eta, by_zeta, own = self._errors()
        linear = family.link == "identity"
        is_average = self.averaged and size is None

        def added(values: Floats) -> Floats:
            spread = spread_of(design, self.rows, values)
            return (
                spread + _residual_variance(design, values, size)
                if linear and size is not None
                else spread
            )

        known, extra = wald.se(by_eta) ** 2 + own, added(self.values)
        # Two estimated variances are taken to move together, which errs towards a wider interval.
        df = wald.df(self.rows.fixed.T if zeta is None else by_eta)
        df = np.where(np.isnan(df), np.inf, df)  # where no coefficient enters
        sd = np.sqrt(known + extra)
        if linear or (size is None and zeta is None and not is_average):
            with np.errstate(divide="ignore", invalid="ignore"):
                noise = known / np.sqrt(df / 2) + linear * np.sqrt(self._noise(added))
                reach = (
                    special.stdtrit(np.where(noise > 0, 2 * sd**4 / noise**2, np.inf), 1 - tail)
                    * sd
                )
            se = sd * (family.mean(eta + 1e-5) - family.mean(eta - 1e-5)) / 2e-5
            limits = family.mean(eta + np.outer([-1, 1], reach))
            return self._columns(sd if linear else se, limits)
        if size is None:
            link, back = (
                (special.logit, special.expit) if family.link != "log" else (np.log, np.exp)
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                slopes = [self._slope(link, move) for move in np.eye(3)]
                gradient = slopes[0][:, None] * by_eta + slopes[1][:, None] * by_zeta
                variance = wald.se(gradient) ** 2 + slopes[0] ** 2 * (
                    own + extra * (not is_average)
                )
                sd = np.sqrt(variance + slopes[2] ** 2 * self._noise(added))
                limits = back(
                    link(self.estimate) + np.outer([-1, 1], special.stdtrit(df, 1 - tail) * sd)
                )
            return self._columns(
                sd * self.estimate * (1 - self.estimate * (link is not np.log)), limits
            )
        moves = rng.multivariate_normal(
            0 * wald.estimate, wald.covariance, _SIMULATED, check_valid="ignore"
        )
        phi = np.full(_SIMULATED, dispersion_of(design, self.values))

        def draws(some: slice) -> Floats:
            noise = np.sqrt(own + extra)[some] * rng.standard_normal((_SIMULATED, 1))
            inflation = None if zeta is None else zeta[some] + moves @ by_zeta[some].T
            mean = eta[some] + moves @ by_eta[some].T + noise
            return _observations(design, mean, inflation, size[some], phi, rng)

        columns = self._quantiles(draws, tail)
        return {
            k: np.where(np.isnan(sd) & (k != "estimate"), np.nan, v) for k, v in columns.items()
        }

    def _slope(self, link: Callable[[Floats], Floats], move: Floats) -> Floats:
        """Of the transformed mean, in η, ζ or the spread."""

        def at(h: float) -> Floats:
            zeta = None if self.zeta is None else self.zeta + h * move[1]
            spread = self.spread + (h + 1e-5) * move[2] if self.averaged else None
            return link(mean_of(self.design.family, self.eta + h * move[0], zeta, spread))

        return (at(1e-5) - at(-1e-5)) / 2e-5

    def from_draws(
        self,
        values: Floats,
        effects: tuple[Effects, ...],
        tail: float,
        size: Floats | None,
        rng: np.random.Generator,
    ) -> dict[str, Floats]:
        from glmmkit.model.estimates import covariances_of

        design, every = self.design, slice(None, None, max(len(values) // _SIMULATED, 1))
        values, effects = (
            values[every],
            tuple(e._replace(estimate=e.estimate[every]) for e in effects),
        )
        phi = np.array([dispersion_of(design, draw) for draw in values])
        needed = values if self.spread.any() else ()
        covariances = [
            np.array(c) for c in zip(*(covariances_of(design, v) for v in needed), strict=True)
        ]

        def draws(some: slice) -> Floats:
            rows = _some(self.rows, some)
            eta, zeta = linear_predictors(rows, values, effects)
            spread = np.zeros_like(eta)
            for (_, codes, z), covariance in zip(rows.groupings, covariances, strict=False):
                spread += (codes < 0) * np.einsum("sai,ai->si", covariance @ z, z)
            if self.averaged and size is None:
                return mean_of(design.family, eta, zeta, spread)
            eta += np.sqrt(spread) * rng.standard_normal((len(eta), 1))
            if size is None:
                return mean_of(design.family, eta, zeta)
            return _observations(design, eta, zeta, size[some], phi, rng)

        return self._quantiles(draws, tail)

    def _quantiles(self, draws: Callable[[slice], Floats], tail: float) -> dict[str, Floats]:
        out = np.empty((3, len(self.eta)))
        for start in range(0, len(self.eta), _CHUNK):
            found = draws(some := slice(start, start + _CHUNK))
            out[0, some] = found.std(axis=0)
            out[1:, some] = np.quantile(found, [tail, 1 - tail], axis=0, method="inverted_cdf")
        return self._columns(out[0], out[1:])

    def _columns(self, se: Floats, limits: Floats) -> dict[str, Floats]:
        return {"estimate": self.estimate, "se": se, "lower": limits[0], "upper": limits[1]}


def _some(rows: NewRows, some: slice) -> NewRows:
    """These rows, with zeros for what is missing."""

    def taken(array: Any) -> Any:
        return None if array is None else np.nan_to_num(array[..., some])

    groups = tuple(NewGroups(name, taken(codes), taken(z)) for name, codes, z in rows.groupings)
    return NewRows(*map(taken, rows[:4]), groups, *map(taken, rows[5:]))  # type: ignore[call-arg]


def _residual_variance(design: Design, values: Floats, size: Floats) -> Floats:
    if design.residual is None:
        return dispersion_of(design, values) / size
    from glmmkit.likelihood.residual.errors import ResidualErrors

    return ResidualErrors(design, values).sd ** 2


def _observations(
    design: Design,
    eta: Floats,
    zeta: Floats | None,
    size: Floats,
    phi: Floats,
    rng: np.random.Generator,
) -> Floats:
    """One for each element of η, (draws, rows), on the scale of the mean."""
    family, eta = design.family, eta if design.family.link == "identity" else np.minimum(eta, 30.0)
    if np.ptp(phi):
        y = np.array([family.draw(rng, row, size, one) for row, one in zip(eta, phi, strict=True)])
    else:
        y = family.draw(rng, eta, size, phi[0])
    y = y if zeta is None else y * (rng.random(y.shape) > special.expit(zeta))
    return y / size if family.size_means == "trials" else y
