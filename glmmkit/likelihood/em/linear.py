"""The EM algorithm of Laird and Ware (1982) for linear mixed models, ML and REML.

The missing data are the random effects, and for REML the fixed effects too. The E-step's moments
are those that `marginal` finds on its way to the score. The M-step averages them:
Σ = mean E(bb'), σ² = mean E(e²).

Parameter expansion (Liu, Rubin and Wu 1998) also regresses the response on the standardised effects
for a new Λ. Without it EM slows without limit as a variance nears zero.
"""

import math

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.latent.gaussian import weighting_of
from glmmkit.latent.layout import identity_entries, pair, positions, unpack
from glmmkit.latent.products import set_root
from glmmkit.likelihood.ascent import begin, predict_gain
from glmmkit.likelihood.em.iterate import Step, iterate
from glmmkit.likelihood.linear import KnownVariance, Linear, linear_estimates
from glmmkit.likelihood.options import Iteration
from glmmkit.model.design import Design
from glmmkit.model.estimates import Estimates


class _LairdWare:
    """The EM map on x = (σ, the entries of σΛ), in which any extrapolation is a valid model."""

    def __init__(self, objective: Linear, expand: bool) -> None:
        self.objective, self.expand = objective, expand
        self.search = begin(objective.start(), objective.blocks, secants=False, max_iterations=0)
        layout = objective.layout
        self.held = int(objective.design.known_variance)  # then σ stays 1, and is not in θ
        self._entries = tuple(layout.entries.T)
        self._levels = np.diff(layout.first)
        if expand:
            touched = np.empty((len(layout.z), layout.slots.shape[1]), np.int64)
            touched[:, layout.cell] = positions(layout)
            self._later, self._earlier = (touched[side] for side in np.tril_indices(len(touched)))
            # Every entry of Λ's blocks is free in the regression, so that a singular Σ can turn.
            self._free = a, b = np.nonzero(unpack(layout, np.ones(len(layout.entries))))
            self._pairs = tuple(np.array([[pair(i, j) for j in s] for i in s]) for s in (a, b))

    def coordinates(self, sigma2: float, covariance: Floats) -> Floats:
        root = np.zeros_like(covariance)
        set_root(self.objective.layout, covariance[self._entries], 1.0, np.zeros(len(root)), root)
        return np.append(math.sqrt(sigma2), root[self._entries])

    def __call__(self, x: Floats) -> Step:
        objective, search, theta = self.objective, self.search, self.search.trial
        lower = np.tril(unpack(objective.layout, x[1:]))
        sigma2 = x[0] ** 2
        covariance = lower @ lower.T - np.diag(sigma2 * objective.work.floors)
        theta[:] = np.append(sigma2, covariance[self._entries])[self.held :]
        value = objective.evaluate(theta, search.score)
        record = np.append(value, theta)
        if math.isnan(value):
            return Step(record, math.nan, 0.0, x)
        objective.inform(search.information)
        # In units of σ²: Σ (E(uu') - I) over the levels, and E(e'We).
        excess = unpack(objective.layout, objective.work.variance.score[1:])
        excess += np.diag(excess.diagonal())
        rows = weighting_of(objective.design).rows
        squares = rows if self.held else rows + 2 * sigma2 * search.score[0]
        root = objective.work.root
        if self.expand and len(root):
            root, explained = self._regress(root, excess)
            squares -= explained
        moments = np.eye(len(root)) + excess / self._levels
        residual = 1.0 if self.held else sigma2 * max(squares / rows, 1e-3)
        onward = self.coordinates(residual, sigma2 * root @ moments @ root.T)
        return Step(record, predict_gain(search, 0), objective.noise, onward)

    def _regress(self, root: Floats, excess: Floats) -> tuple[Floats, float]:
        """The Λ that minimises E |y - Xβ - ZΛu|², and by how much it lowers that."""
        work, sums = self.objective.work, self.objective.sums
        moments = work.inverse[self.objective.layout.slots]
        for part in work.border if sums.restricted else work.border[-1:]:
            moments += part[self._later] * part[self._earlier]
        right = (work.variance.root_inverse.T @ excess)[self._free]
        change = np.linalg.solve((sums.zz @ moments.T)[self._pairs], right)
        expanded = root.copy()
        expanded[self._free] += change
        return expanded, float(change @ right)


def fit_linear_em(design: Design, reml: bool, iteration: Iteration) -> Estimates:
    objective = (KnownVariance if design.known_variance else Linear)(design, reml)
    update = _LairdWare(objective, iteration.accelerate)
    roots = 1 + np.flatnonzero(identity_entries(objective.layout))

    def run(theta: Floats) -> tuple[Floats, bool]:
        theta = np.append(np.ones(update.held), theta)
        start = update.coordinates(theta[0], unpack(objective.layout, theta[1:]))
        return iterate(update, start, iteration, roots.tolist())

    path, converged = run(objective.start())
    if iteration.accelerate and (starts := objective.other_starts(update.search)):
        for other, arrived in map(run, starts):
            if other[-1, 0] > path[-1, 0] + 1e-5:
                path, converged = np.concatenate([path, other]), arrived
        update.search.trial[:] = path[-1, 1:]
        objective.evaluate(update.search.trial, update.search.score)
        objective.inform(update.search.information)
    description = "EM, with parameter expansion and extrapolation" if iteration.accelerate else "EM"
    return linear_estimates(objective, update.search, path, converged, description)
