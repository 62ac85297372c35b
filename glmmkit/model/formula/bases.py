"""Polynomial and spline bases, with the columns that R's poly(), bs() and ns() give.

Each is learnt from the data once, as a small record, and can then be evaluated anywhere.
"""

from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.errors import InputError


class Polynomials(NamedTuple):
    """Orthonormal polynomials in z = x - centre, by their recurrence (Forsythe, 1957):
    norms[k + 1] p[k + 1] = (z - means[k]) p[k] - norms[k] p[k - 1], with p[0] = 1 / norms[0]."""

    centre: float
    means: list[float]
    norms: list[float]

    def at(self, x: Floats, learn: int = 0) -> Floats:
        """The columns at `x`. With `learn`, that many steps of the recurrence are found first."""
        z = x - self.centre
        columns = np.empty((learn or len(self.means), len(x)))
        previous, current = np.zeros(len(x)), np.full(len(x), 1.0 / self.norms[0])
        for k, column in enumerate(columns):
            if learn:
                self.means.append(float(z @ current**2))
            column[:] = (z - self.means[k]) * current - self.norms[k] * previous
            if learn:
                self.norms.append(float(np.linalg.norm(column)))
            column /= self.norms[k + 1]
            previous, current = current, column
        return columns


def learn_polynomials(x: Floats, degree: int) -> Polynomials:
    if len(np.unique(x[:1000])) <= degree and (distinct := len(np.unique(x))) <= degree:
        raise InputError(f"the degree must be under the number of distinct values, {distinct}")
    polynomials = Polynomials(float(x.mean()), [], [len(x) ** 0.5])
    polynomials.at(x, learn=degree)
    return polynomials


class Splines(NamedTuple):
    """B-splines on `knots`, combined by `weights`. Past the boundary, natural splines go on as
    straight lines and the others as the polynomials of their end pieces."""

    knots: Floats
    degree: int
    weights: Floats
    natural: bool

    def at(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        spline = BSpline(self.knots, self.weights, self.degree)
        inside = np.clip(x, self.knots[0], self.knots[-1]) if self.natural else x
        values = spline(inside)
        beyond = np.flatnonzero(inside != x)
        values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
        return np.ascontiguousarray(values.T)


def quantile_knots(x: Floats, count: int, boundary: Floats) -> Floats:
    """Inner knots at equally spaced quantiles. As in R, one that ties with the boundary moves an
    eighth of the way to the next knot."""
    inside = x[(x >= boundary[0]) & (x <= boundary[1])]
    if not len(inside):
        raise InputError("no value lies between the boundary knots; widen them")
    knots = np.quantile(inside, np.linspace(0.0, 1.0, count + 2)[1:-1])
    for edge in boundary:
        tied = knots == edge
        if tied.any() and not tied.all():
            nearest = min(knots[~tied], key=lambda knot: abs(knot - edge))
            knots[tied] += (nearest - edge) / 8
    return knots


def learn_splines(
    inner: Floats, boundary: Floats, degree: int, intercept: bool, natural: bool
) -> Splines:
    from scipy.interpolate import BSpline

    if not boundary[0] < boundary[1] or not np.all((inner > boundary[0]) & (inner < boundary[1])):
        raise InputError(
            f"the knots must lie strictly between {boundary[0]:g} and {boundary[1]:g}; "
            "give other knots or a smaller df"
        )
    knots = np.sort(np.concatenate([np.repeat(boundary, degree + 1), inner]))
    weights = np.eye(len(knots) - degree - 1)[:, 0 if intercept else 1 :]
    if natural:  # keep the combinations that have no curvature at either boundary
        curvature = BSpline(knots, weights, degree)(boundary, nu=2)
        weights = weights @ np.linalg.qr(curvature.T + 0.0, mode="complete").Q[:, 2:]
    return Splines(knots, degree, weights, natural)
