"""A covariance matrix from standard deviations and canonical partial correlations.

Partial correlations are free in (-1, 1), and independent beta priors on them give the LKJ
distribution (Lewandowski, Kurowicka and Joe 2009, Journal of Multivariate Analysis 100, 1989-2001).
"""

import math

from glmmkit.arrays import Floats
from glmmkit.bayes.functions import Function
from glmmkit.numerics.jit import inline


@inline
def covariance(out: Floats, sd: Floats, partial: Floats) -> None:
    """`partial` lists the lower triangle by rows. The Cholesky factor is built in `out` first."""
    size = len(sd)
    for i in range(size):
        left = sd[i]
        for j in range(i):
            correlation = partial[i * (i - 1) // 2 + j]
            out[i, j] = left * correlation
            left *= math.sqrt(1.0 - correlation * correlation)
        out[i, i] = left
    for i in range(size - 1, -1, -1):
        for j in range(i, -1, -1):
            total = 0.0
            for k in range(j + 1):
                total += out[i, k] * out[j, k]
            out[i, j] = out[j, i] = total


def beta_shape(eta: float, size: int, column: int) -> float:
    """Both shapes of the beta distribution of (1 + partial) / 2 in this column, from 0."""
    return eta + (size - 2 - column) / 2


COVARIANCE = Function(covariance, "11", lambda sd, partial: sd + sd, result=2)
