"""Expectation propagation (Minka 2001), for the crossed designs that quadrature cannot reach.

Laplace's method replaces each row's likelihood by the Gaussian with its slope and curvature at the
mode. Here the Gaussian *site* is instead the one that gives the row's predictor the right posterior
mean and variance, found by quadrature in one dimension. That removes most of Laplace's bias for
binary and sparse data, uses the same factorisation, and involves no random numbers. The likelihood
is stationary in the sites, so its score is that of the rows and of Ψ with the sites held fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.latent import products, variance
from glmmkit.latent.mode import (
    ETA,
    ETA_ETA,
    VALUE,
    Latent,
    add_random_part,
    latent_of,
    pull_on_effects,
    refactorise,
    set_parameters,
)
from glmmkit.latent.rows import fill_slopes, slope_table
from glmmkit.likelihood.laplace import FIRST, Laplace, ScoreWork
from glmmkit.likelihood.quadrature import gauss_hermite
from glmmkit.numerics import dense
from glmmkit.numerics.cholesky import invert_selected, solve_lower, solve_upper
from glmmkit.numerics.elementary import exp
from glmmkit.numerics.jit import kernel

_TOLERANCE = 1e-9  # on the mismatch of standardised means and variances
_MAX_SWEEPS = 200


class Sites(NamedTuple):
    """Site i is exp(slope e - weight e²/2) at e from `Mode.eta`, with `Mode.weight` as its weight.

    The rest are per row, under its *tilted* distribution: the approximation with that one site
    replaced by the row's likelihood. r is the slope of the log of that replacement.
    """

    slope: Floats
    total: Floats  # the normalising constant, less the likelihood at e = 0
    mean_r: Floats
    bend: Floats  # E(r' + r²), and at last the variance's excess E(r') + Var(r)
    means: Floats  # (channels, rows): of the first derivatives
    table: Floats
    nodes: Floats
    log_weights: Floats


class Propagation:
    description = "expectation propagation"
    noise = 1e-7

    def __init__(self, laplace: Laplace) -> None:
        """Start from the sites of Laplace's method at its last θ."""
        self.laplace, self._latent = laplace, latent_of(laplace.design)
        self._work = Laplace(laplace.design).work
        # The likelihood changes over about a unit of η, so wide posteriors need closer nodes.
        rule = gauss_hermite(int(min(12 + 8 * laplace.work.spread.max(), 120)))
        rows = len(laplace.design.y)
        table = slope_table(self._latent.rows.density, rows)
        self._sites = Sites(*np.empty((4, rows)), np.empty((3, rows)), table, *rule)
        self._restart()

    def _restart(self) -> None:
        mode, source = self._latent.mode, self.laplace.latent.mode
        mode.eta[:], mode.weight[:], mode.floors[:] = source.eta, source.weight, source.floors
        self._sites.slope[:] = source.slopes[ETA] * self._latent.rows.frequency

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        self._theta, damping, last = theta.copy(), 1.0, math.inf
        for _ in range(_MAX_SWEEPS):
            value = _approximate(self._latent, self._work, self._sites, theta)
            value += _tilt(self._latent, self._work.spread, self._sites)
            mismatch = _match(self._latent, self._work.spread, self._sites, damping)
            if mismatch < _TOLERANCE:
                self._score(score)
                return value
            if not math.isfinite(value):
                break
            # All sites move at once, so strongly coupled ones can overshoot.
            damping, last = max(0.7 * damping, 0.2) if mismatch > 0.9 * last else damping, mismatch
        self._restart()
        return math.nan

    def _score(self, out: Floats) -> None:
        _, rows, predictors, mode = self._latent
        bounds = predictors.bounds
        for channel, means in enumerate(self._sites.means):
            these = slice(bounds[channel], bounds[channel + 1])
            out[these] = predictors.x[these] @ (rows.frequency * means)
        out[these] = (out[these] + mode.constant[1]) * (mode.phi[0] if predictors.log_phi else 1.0)
        _variance_score(self._latent, self._work, out[bounds[3] :])

    def inform(self, out: Floats) -> None:
        self.laplace.evaluate(self._theta, np.empty(len(out)))
        self.laplace.inform(out)


@kernel(allocates=False)
def _approximate(latent: Latent, work: ScoreWork, sites: Sites, theta: Floats) -> float:
    """Find the Gaussian that the sites imply, and centre them on its mean. Returns its share of l."""
    layout, rows, _, mode = latent
    set_parameters(latent, theta)
    log_determinant = refactorise(latent)
    for i in range(len(rows.y)):
        sites.slope[i] += mode.weight[i] * (mode.eta[i] - mode.fixed[i])
        mode.spare_rows[i] = 1.0
    pull_on_effects(latent, sites.slope, mode.spare_rows, mode.u)
    solve_lower(layout.pattern, mode.factor, mode.u)
    solve_upper(layout.pattern, mode.factor, mode.u)
    dense.copy(mode.fixed, mode.eta)
    add_random_part(latent, mode.u, mode.eta)
    for i in range(len(rows.y)):
        sites.slope[i] -= mode.weight[i] * (mode.eta[i] - mode.fixed[i])
    invert_selected(layout.pattern, mode.factor, work.inverse)
    products.row_variances(layout, mode.root, work.inverse, mode.spare_cells, work.spread)
    return mode.constant[0] - 0.5 * (dense.dot(mode.u, mode.u) + log_determinant)


@kernel(allocates=False)
def _tilt(latent: Latent, spread: Floats, sites: Sites) -> float:
    """Integrate each row's tilted distribution. Returns the sum of the logs of their constants."""
    _, rows, predictors, mode = latent
    table, eta, count = sites.table, mode.spare_rows, len(rows.y)
    fill_slopes(rows, 0, mode.eta, mode.zeta, mode.phi[0], mode.slopes, False)
    for sums in (sites.total, sites.mean_r, sites.bend):
        dense.fill(sums, 0.0)
    for channel in range(3):
        dense.fill(sites.means[channel], 0.0)
    for k, node in enumerate(sites.nodes):
        for i in range(count):
            eta[i] = min(max(mode.eta[i] + node * math.sqrt(spread[i]), -300.0), 300.0)
        fill_slopes(rows, 0, eta, mode.zeta, mode.phi[0], table, True)
        weights = eta  # each is used and then replaced
        for i in range(count):
            e, frequency = eta[i] - mode.eta[i], rows.frequency[i]
            log_ratio = frequency * (table[VALUE, i] - mode.slopes[VALUE, i])
            log_ratio += sites.log_weights[k] - e * (sites.slope[i] - 0.5 * mode.weight[i] * e)
            weights[i] = exp(log_ratio) if log_ratio > -600.0 else 0.0
            table[VALUE, i] = frequency * table[ETA, i] - sites.slope[i] + mode.weight[i] * e
        for i in range(count):
            r, r_slope = table[VALUE, i], rows.frequency[i] * table[ETA_ETA, i] + mode.weight[i]
            sites.total[i] += weights[i]
            sites.mean_r[i] += weights[i] * r
            sites.bend[i] += weights[i] * r_slope + weights[i] * r * r
        for channel in range(3):
            if predictors.bounds[channel + 1] > predictors.bounds[channel]:
                means, slopes = sites.means[channel], table[FIRST[channel]]
                for i in range(count):
                    means[i] += weights[i] * slopes[i]
    value = dense.dot(rows.frequency, mode.slopes[VALUE])
    for i in range(count):
        value += math.log(sites.total[i])
        sites.mean_r[i] /= sites.total[i]
        sites.bend[i] = sites.bend[i] / sites.total[i] - sites.mean_r[i] ** 2
        for channel in range(3):
            sites.means[channel, i] /= sites.total[i]
    return value


@kernel(allocates=False)
def _match(latent: Latent, spread: Floats, sites: Sites, damping: float) -> float:
    """Move each site towards its tilted moments, and return the largest mismatch.

    By Stein's identity the tilted mean is v E(r) from the centre, and the variance v (1 + v bend).
    These forms keep their digits as the variance v goes to zero.
    """
    largest = 0.0
    for i in range(len(spread)):
        excess = spread[i] * sites.bend[i]
        share = damping / max(1.0 + excess, 0.2)
        sites.slope[i] += share * sites.mean_r[i]
        latent.mode.weight[i] -= share * sites.bend[i]
        mismatch = abs(excess) + abs(sites.mean_r[i]) * math.sqrt(spread[i])
        largest = largest if mismatch <= largest else mismatch
    return largest


@kernel(allocates=False)
def _variance_score(latent: Latent, work: ScoreWork, out: Floats) -> None:
    u = latent.mode.u
    variance.relative_score(latent.layout, work.inverse, work.border[:0], u, u[:0], work.variance)
    variance.set_jacobian(latent.layout, latent.mode.root, 1.0, work.variance)
    variance.absolute_score(work.variance, out)
