"""Predicted means: in a row's own group, in a typical group, or on average over all groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.errors import InputError, suggestion
from glmmkit.inference.rows import fitted_rows
from glmmkit.model.design import Design
from glmmkit.model.estimates import Effects, Estimates, covariances_of
from glmmkit.model.families import Family
from glmmkit.model.model import Model
from glmmkit.model.new_rows import NewRows

KINDS = {"group": "known group", "typical": "typical group", "population": "population average"}
_NODES = np.linspace(-7.0, 7.0, 141)  # the trapezoid rule, which a normal weight makes spectral
_WEIGHTS = special.softmax(-(_NODES**2) / 2)


def rows_to_predict(model: Model, new_data: Any, kind: str, offset: Any, spread: bool) -> NewRows:
    """Unless `kind` is "group", every row is in a new group, and no group need be named.

    Without `spread`, the columns that the random effects multiply are not needed either.
    """
    if kind not in KINDS:
        raise InputError(f"unknown kind of mean {kind!r}; {suggestion(str(kind), KINDS)}")
    if new_data is None:
        rows = fitted_rows(model.design)
    elif kind == "group" or not spread:
        rows = model.layout(new_data, kind == "group", offset=offset)
    else:
        rows = model.layout(_with_any_groups(model, new_data), offset=offset)
    if kind == "group":
        return rows
    new = tuple(group._replace(codes=np.full(len(rows.offset), -1)) for group in rows.groupings)
    return rows._replace(groupings=new)


def _with_any_groups(model: Model, new_data: Any) -> Any:
    """The new data, with a fitted row's labels in the columns that only name the groups."""
    import pandas as pd

    from glmmkit.model.source import Source

    frame, fitted = pd.DataFrame(Source(new_data).data), pd.DataFrame(model.source.data)
    names = [name for name, role in model.specification.roles.items() if role == "group"]
    return frame.assign(
        **{name: fitted[name].iloc[model.rows[0]] for name in names if name in fitted}
    )


def linear_predictors(
    rows: NewRows, coefficients: Floats, effects: Sequence[Effects] = ()
) -> tuple[Floats, Floats | None]:
    """η, with the effects of the known groups, and ζ. Leading axes of the arguments are kept."""
    count = len(rows.fixed)
    eta = rows.offset + coefficients[..., :count] @ rows.fixed
    for (_, codes, z), predicted in zip(rows.groupings, effects, strict=False):
        eta += (codes >= 0) * np.einsum("...ia,ai->...i", predicted.estimate[..., codes, :], z)
    if rows.zi is None or rows.zi_offset is None:
        return eta, None
    return eta, rows.zi_offset + coefficients[..., count : count + len(rows.zi)] @ rows.zi


def spread_of(design: Design, rows: NewRows, values: Floats) -> Floats:
    """The variance of each row's η among the groups that it might be in, where those are new."""
    total = np.zeros(len(rows.offset))
    for (_, codes, z), covariance in zip(
        rows.groupings, covariances_of(design, values), strict=False
    ):
        total += (codes < 0) * np.einsum("ai,ai->i", covariance @ z, z)
    return total


def mean_of(
    family: Family, eta: Floats, zeta: Floats | None, spread: Floats | None = None
) -> Floats:
    """The mean response, excess zeros included, averaged over a normal η of variance `spread`."""
    if spread is None or family.link == "identity":
        mean = family.mean(eta)
    elif family.link == "log":
        mean = np.exp(eta + spread / 2)
    else:
        sd, mean = np.sqrt(np.abs(spread)), np.zeros_like(eta)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            mean += weight * family.mean(eta + node * sd)
    return mean if zeta is None else mean * special.expit(-zeta)


def predict(
    model: Model,
    estimates: Estimates,
    new_data: Any = None,
    kind: str = "group",
    offset: Any = None,
) -> Floats:
    """Under "group", a new group counts as a typical one."""
    averaged = kind == "population" and model.family.link != "identity"
    rows = rows_to_predict(model, new_data, kind, offset, averaged)
    effects = estimates.effects() if kind == "group" else ()
    spread = spread_of(model.design, rows, estimates.values()) if averaged else None
    mean = mean_of(model.family, *linear_predictors(rows, estimates.coefficients, effects), spread)
    return np.where(rows.estimable, mean, np.nan)
