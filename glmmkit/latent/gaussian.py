"""The likelihood of a linear mixed model, with the effects integrated out exactly.

The rows are read once, into cross-products; after that every step costs by cells and levels.
Parameters are θ = (σ², the free entries of Σ), and Λ is the root of Σ/σ².
"""

import math
from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.latent import products, variance
from glmmkit.latent.layout import Layout
from glmmkit.latent.variance import VarianceWork, variance_work
from glmmkit.model.design import Design
from glmmkit.numerics import dense
from glmmkit.numerics.cholesky import factorise, invert_selected, solve_lower, solve_upper
from glmmkit.numerics.elementary import LOG_2PI
from glmmkit.numerics.jit import kernel


class CrossProducts(NamedTuple):
    """Of Z and [X r], where r is the residual of y from its least-squares fit `shift` on X.

    Taking that fit out first keeps the sums of squares from cancelling.
    """

    zz: Floats  # (pairs, cells)
    zx: Floats  # (p + 1, size of u)
    xx: Floats  # (p + 1, p + 1)
    shift: Floats
    freedom: float  # the rows, less the fixed effects for restricted likelihood
    restricted: bool
    constant: float  # of the log-likelihood


class GaussianWork(NamedTuple):
    """What `marginal` leaves behind about the last θ."""

    root: Floats
    floors: Floats  # under its pivots
    factor: Floats
    inverse: Floats
    # The first p rows are U', with Var(u | y) = σ²(H⁻¹ + UU'); the last is û / σ.
    border: Floats
    # [X r]'V⁻¹[X r] σ², with its leading block factorised as RR'. The last row is R⁻¹X'V⁻¹r σ².
    schur: Floats
    scratch: Floats
    variance: VarianceWork


class Weighting(NamedTuple):
    """The part of the cross-products' work that does not depend on y."""

    weight: Floats
    rows: float
    mean_weight: float
    log_weights: float
    log_units: float  # of the columns of X against its basis


def weighting_of(design: Design) -> Weighting:
    if "weighting" not in design.derived:
        size, frequency = design.size, design.frequency
        unweighted = size is frequency and size.min() == 1.0 == size.max()
        rows = float(len(size) if unweighted else frequency.sum())
        design.derived["weighting"] = Weighting(
            size if unweighted else size * frequency,
            rows,
            1.0 if unweighted else float(size @ frequency) / rows,
            0.0 if unweighted else float(frequency @ np.log(size)),
            sum(map(math.log, design.fixed.triangle.diagonal().tolist())),
        )
    return design.derived["weighting"]


def cross_products(design: Design, layout: Layout, restricted: bool) -> CrossProducts:
    basis = design.fixed.basis
    p = len(basis)
    zz, zx = np.empty(layout.slots.shape), np.empty((p + 1, layout.pattern.size))
    xx, shift = np.zeros((p + 1, p + 1)), np.empty(p)
    weight, rows, _, log_weights, log_units = weighting_of(design)
    block = np.empty((p, min(len(weight), products.ROW_BLOCK)))
    read_rows(layout, basis, design.y - design.offset, weight, block, (zz, zx, xx, shift))
    # Restricted likelihood depends on the units of X: these are the user's, as in lme4.
    constant = 0.5 * log_weights - restricted * log_units
    return CrossProducts(zz, zx, xx, shift, rows - restricted * p, restricted, constant)


@kernel(allocates=False)
def read_rows(
    layout: Layout, x: Floats, y: Floats, weight: Floats, block: Floats, out: tuple[Floats, ...]
) -> None:
    zz, zx, xx, shift = out
    p = len(x)
    for j in range(p):
        shift[j] = dense.dot(x[j], y) / len(y)
        dense.add_multiple(-shift[j], x[j], y)
        products.sum_by_level(layout, x[j], weight, zx[j])
    products.sum_by_level(layout, y, weight, zx[p])
    products.sum_by_cell(layout, weight, zz)
    products.add_weighted_products(x, x, weight, block, xx[:p, :p])
    for i in range(len(y)):
        xx[p, p] += weight[i] * y[i] * y[i]
        y[i] *= weight[i]
    for j in range(p):
        xx[p, j] = xx[j, p] = dense.dot(x[j], y)


def gaussian_work(layout: Layout, sums: CrossProducts, weighting: Weighting) -> GaussianWork:
    factor, inverse = np.empty((2, layout.pattern.entries))
    return GaussianWork(
        np.zeros((len(layout.z), len(layout.z))),
        variance.first_floors(layout, weighting.rows * weighting.mean_weight),
        factor,
        inverse,
        np.empty_like(sums.zx),
        np.empty_like(sums.xx),
        np.empty(layout.slots.shape[1]),
        variance_work(layout, len(sums.shift) * sums.restricted),
    )


@kernel(allocates=False)
def marginal(
    layout: Layout,
    sums: CrossProducts,
    work: GaussianWork,
    theta: Floats,
    score: Floats,
    information: Floats,
) -> float:
    """The log-likelihood at θ and the best β for it, with its exact score and its information.

    -2 l = log|H| + f log 2πσ² + RSS/σ², where RSS is the penalised residual sum of squares and f
    the degrees of freedom; restricted likelihood adds log|RR'| (Bates and DebRoy 2004).
    """
    p, size, sigma2 = len(sums.shift), layout.pattern.size, theta[0]
    border, schur = work.border, work.schur
    if not sigma2 > 0.0:
        return math.nan
    products.set_root(layout, theta[1:], 1.0 / sigma2, work.floors, work.root)
    products.assemble(layout, work.root, sums.zz, work.scratch, work.factor)
    log_determinant = factorise(layout.pattern, work.factor)
    for j in range(p + 1):
        products.times_root(layout, work.root, sums.zx[j], border[j], True)
        solve_lower(layout.pattern, work.factor, border[j])
        dense.copy(sums.xx[j], schur[j])
    dense.add_products(-1.0, border[:, :size], border[:, :size], schur[:, : p + 1])
    if not dense.cholesky(schur, p):
        return math.nan
    dense.solve(schur, p, schur[p], 1, False)
    squares = schur[p, p] - dense.dot(schur[p][:p], schur[p])
    dense.solve(schur, p, border, size, False)
    for j in range(p):
        dense.add_multiple(-schur[p, j], border[j], border[p])
        log_determinant += 2.0 * math.log(schur[j, j]) if sums.restricted else 0.0
    for j in range(p + 1):
        solve_upper(layout.pattern, work.factor, border[j])
    u, scale = border[p], 1.0 / math.sqrt(sigma2)
    for element in range(size):
        u[element] *= scale

    invert_selected(layout.pattern, work.factor, work.inverse)
    loadings = border[: p * sums.restricted]
    variance.relative_score(layout, work.inverse, loadings, u, u[:0], work.variance)
    variance.adjust_floors(layout, work.root, work.variance, work.floors)
    work.variance.score[0] = 0.5 * (squares / sigma2 - sums.freedom)
    variance.relative_information(layout, work.factor, loadings, u, sums.freedom, work.variance)
    variance.set_jacobian(layout, work.root, sigma2, work.variance)
    variance.absolute_score(work.variance, score)
    variance.absolute_information(work.variance, len(score), information)
    deviance = log_determinant + sums.freedom * (LOG_2PI + math.log(sigma2)) + squares / sigma2
    return sums.constant - 0.5 * deviance


@kernel(allocates=False)
def least_squares(schur: Floats, sigma: float, gamma: Floats, axes: Floats) -> None:
    """After `marginal`, add the generalised least-squares fit to γ, and make `axes` σR⁻¹."""
    p = len(gamma)
    for j in range(p):
        axes[j, j] = sigma
    dense.solve(schur, p, axes, p, False)
    for j in range(p):
        dense.add_multiple(schur[p, j] / sigma, axes[j], gamma)
