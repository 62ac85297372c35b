"""Many fits of one linear model to new responses, with the whole loop compiled.

A fit that needs more than one plain climb is left to `fit_linear`, so the answers are its own.
"""

import math

import numpy as np

from glmmkit.arrays import Floats, Ints
from glmmkit.latent import products
from glmmkit.latent.gaussian import CrossProducts, GaussianWork, marginal, read_rows, weighting_of
from glmmkit.latent.layout import Layout, unpack
from glmmkit.likelihood import reporting
from glmmkit.likelihood.ascent import Outcome, Search, begin, judge_trial, launch_step
from glmmkit.likelihood.cone import confine, settle
from glmmkit.likelihood.linear import Linear
from glmmkit.likelihood.restarts import other_covariances
from glmmkit.model.design import Design
from glmmkit.numerics import dense
from glmmkit.numerics.jit import kernel

_MOST_ITERATIONS = 25
_TRY, _CONVERGED, _OUTSIDE = int(Outcome.TRY), int(Outcome.CONVERGED), int(Outcome.OUTSIDE)


class LinearRefits:
    def __init__(self, design: Design, reml: bool) -> None:
        self.design, self.linear = design, Linear(design, reml)
        layout = self.linear.layout
        self._start = self.linear.start() / self.linear.sums.xx[-1, -1]
        self._search = begin(self._start, self.linear.blocks, max_iterations=_MOST_ITERATIONS)
        # Whether `fit_linear` would look further: from an inner maximum, and from a boundary.
        self._doubted = [bool(other_covariances(design, layout, at, 1.0)) for at in (False, True)]
        stack = np.array([unpack(layout, entry) for entry in np.eye(len(layout.entries))])
        self._maps = [
            back @ stack[:, effects][:, :, effects] @ back.T
            for _, effects, back in reporting.groupings_of(design, layout)
        ]

    def fit(self, responses: Floats) -> Floats:
        """The values of the parameters for each row of `responses`; NaN where they are in doubt."""
        design, linear, count = self.design, self.linear, len(responses)
        p, weight = len(design.fixed.names), weighting_of(design).weight
        found, boundary = np.full((count, p + len(self._start)), np.nan), np.zeros(count, np.int64)
        block = np.empty((p, min(len(weight), products.ROW_BLOCK)))
        arrays = design.fixed.basis, responses - design.offset, block, found
        if not self._doubted[0]:
            scales = weight, self._start
            _climb_each(
                linear.layout, linear.sums, linear.work, self._search, arrays, scales, boundary
            )
        columns = [found[:, :p] @ reporting.coefficient_map(design).T]
        for grouping, to_user in zip(design.groupings, self._maps, strict=True):
            covariance = np.tensordot(found[:, p + 1 :], to_user, 1)
            sd = np.sqrt(np.maximum(covariance.diagonal(axis1=1, axis2=2), 0.0))
            block_of = np.repeat(np.arange(len(grouping.blocks)), grouping.blocks)
            a, b = np.nonzero(np.tril(block_of == block_of[:, None], -1))
            with np.errstate(invalid="ignore", divide="ignore"):
                correlation = covariance[:, a, b] / (sd[:, a] * sd[:, b])
            columns += [
                sd,
                np.where(abs(correlation) > 1 - 1e-10, np.sign(correlation), correlation),
            ]
        values = np.hstack([*columns, np.sqrt(found[:, p : p + 1])])
        values[(boundary > 0) & self._doubted[1]] = np.nan
        return values


@kernel
def _climb_each(
    layout: Layout,
    sums: CrossProducts,
    work: GaussianWork,
    search: Search,
    matrices: tuple[Floats, Floats, Floats, Floats],
    vectors: tuple[Floats, Floats],
    boundary: Ints,
) -> None:
    """Write (γ, θ) in `found` for each response whose climb converges. `start` is per unit RSS."""
    (x, responses, block, found), (weight, start) = matrices, vectors
    p, state, theta = len(x), search.state[0], search.trial
    for at in range(len(responses)):
        for j in range(p + 1):
            dense.fill(sums.xx[j], 0.0)
        read_rows(layout, x, responses[at], weight, block, (sums.zz, sums.zx, sums.xx, sums.shift))
        dense.fill(theta, 0.0)
        dense.add_multiple(sums.xx[p, p], start, theta)
        state.evaluated, state.iterations, outcome = False, 0, _TRY
        while outcome == _TRY:
            value = marginal(layout, sums, work, theta, search.score, search.information)
            if math.isnan(value) or not work.variance.moved[0]:
                outcome = judge_trial(
                    search, value, 1e-14 * (sums.xx[p, p] / theta[0] + abs(value))
                )
            if outcome == _OUTSIDE:
                gain = confine(search.cone, search.lower, theta, search.score, search.step)
                outcome = launch_step(search, gain)
        if outcome != _CONVERGED:
            continue
        out = found[at]
        for j in range(p - 1, -1, -1):  # R'γ = the last row of `schur`
            out[j] = work.schur[p, j]
            for k in range(j + 1, p):
                out[j] -= work.schur[k, j] * out[k]
            out[j] /= work.schur[j, j]
        dense.add_multiple(1.0, sums.shift, out)
        boundary[at] = settle(search.cone, theta, search.information)
        dense.copy(theta, out[p:])
