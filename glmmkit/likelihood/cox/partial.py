"""The partial likelihood as an objective, and its Laplace integral over normal frailties.

As in Ripatti and Palmgren (2000), the coefficients and the frailties together maximise the
penalised partial likelihood, and the variances maximise that less log |H| / 2 for the frailties.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from glmmkit.arrays import Floats
from glmmkit.latent.layout import layout_of, positions
from glmmkit.likelihood.climber import Climber, Summit
from glmmkit.likelihood.cox.risk import Risks
from glmmkit.likelihood.options import Iteration
from glmmkit.likelihood.spanning import Spanning, inverse_root
from glmmkit.model.design import Design

NO_BLOCKS = np.empty(0, np.int64)
_CHUNK_CELLS = 500_000


class Partial:
    """The log partial likelihood of the coefficients of `x`, whose rows are in risk-set order."""

    def __init__(self, design: Design, x: Floats, offset: Floats) -> None:
        assert design.survival
        self.x, self.offset, self.risks = x, offset, Risks(design.survival)
        self.y, self.noise = design.y[design.survival.rows], 0.0

    def at(self, eta: Floats) -> float:
        value = self.risks.set(eta)
        self.noise = 2e-14 * abs(value) + 1e-15 * float(self.risks.inverse.sum())
        return value

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        if not math.isnan(value := self.at(self.offset + theta @ self.x)):
            score[:] = self.x @ (self.y - self.risks.expected)
        return value

    def inform(self, out: Floats) -> None:
        out[:] = self.risks.information(self.x)


def polished(objective: Partial, summit: Summit) -> tuple[Floats, float]:
    """One more Newton step, which squares the error that the search has left."""
    search = summit.search
    point = search.point + search.step
    value = objective.evaluate(point, search.score)
    objective.inform(search.information)
    return point, value


class Penalised(Partial):
    """Of (u, γ), where the frailties are Λu and u is standard normal. D is [Z X]."""

    def __init__(self, design: Design, x: Floats, offset: Floats) -> None:
        super().__init__(design, x, offset)
        assert design.survival
        layout, rows = layout_of(design), design.survival.rows
        advice = "for frailties by Laplace's method; use the gibbs method"
        self.spanning = Spanning(layout, np.arange(len(layout.z)), advice)
        places = positions(layout)[:, rows].ravel(), np.tile(np.arange(len(rows)), len(layout.z))
        shape = self.spanning.size, len(rows)
        self.z = sparse.csr_array((layout.z[:, rows].ravel(), places), shape=shape)
        self.z_transposed = self.z.T.tocsr()

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """Z's columns, as many at a time as fit the cache."""
        count, width = self.spanning.size, max(_CHUNK_CELLS // len(self.y), 1)
        for start in range(0, count, width):
            these = slice(start, min(start + width, count))
            yield these, self.z[these].toarray()

    def sums(self, by_row: Floats) -> Floats:
        """D'v, along the first axis."""
        return np.concatenate([self.z @ by_row, self.x @ by_row])

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        q, effects = self.spanning.size, self.spanning.times_root(theta)
        value = self.at(self.offset + self.z_transposed @ effects[:q] + effects[q:] @ self.x)
        if not math.isnan(value):
            self.pull = self.sums(self.y - self.risks.expected)
            score[:] = self.spanning.times_root(self.pull, transposed=True)
            score[:q] -= theta[:q]
        return value - 0.5 * float(theta[:q] @ theta[:q])

    def inform(self, out: Floats) -> None:
        risks, q, self.products = self.risks, self.spanning.size, np.empty(out.shape)
        for these, columns in self.chunks():
            weighted = columns * risks.expected - risks.spread(risks.means(columns))
            self.products[:, these] = self.sums(weighted.T)
        self.products[:q, q:] = self.products[q:, :q].T
        self.products[q:, q:] = risks.information(self.x)
        out[:] = self.spanning.precision(self.products)


class Frailty:
    """The integrated partial likelihood of Ψ, with its exact score."""

    def __init__(self, inner: Penalised, gamma: Floats) -> None:
        self.inner, self.spanning = inner, inner.spanning
        self.mode, self.noise = np.append(np.zeros(self.spanning.size), gamma), 0.0

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        inner, spanning, q = self.inner, self.spanning, self.spanning.size
        spanning.set(theta)
        summit = Climber(NO_BLOCKS, Iteration(), secants=False).search(inner, self.mode, 100)
        if not summit.converged:
            return math.nan
        self.mode, value = polished(inner, summit)
        try:
            inverse, products = inverse_root(summit.search.information), inner.products
        except np.linalg.LinAlgError:
            return math.nan
        self.axes = spanning.times_root(inverse.T)  # of the covariance of (b, γ)
        given = self.axes[:q, :q] @ self.axes[:q, :q].T  # that of b, given γ
        self.learnt = products[:q, :q] - products[:q, :q] @ given @ products[:q, :q]
        # The mode moves with Ψ, and log |H| with the mode.
        push = inner.sums(self._determinant_slope(given))
        push -= products @ (self.axes @ (push @ self.axes))
        score[:] = spanning.score(inner.pull[:q] - push[:q], inner.pull[:q], self.learnt)
        self.noise = 10 * inner.noise
        return value + float(np.log(inverse.diagonal()[:q]).sum())

    def _determinant_slope(self, given: Floats) -> Floats:
        """∂ log |H| / ∂η_i = Σ_e A_ei (c_ii - Σ_j A_ej c_jj - 2 (CA_e')_i + 2 A_e C A_e'), where
        C = Z · given · Z' is the covariance of η."""
        inner, risks = self.inner, self.inner.risks
        (own, shared), quadratic = np.zeros((2, len(inner.y))), np.zeros(risks.events)
        for these, columns in inner.chunks():
            covaried: Floats = np.asarray(inner.z_transposed @ given[:, these]).T
            means = risks.means(covaried)
            own += np.einsum("ci,ci->i", columns, covaried)
            shared += np.einsum("ci,ci->i", columns, risks.spread(means))
            quadratic += np.einsum("ce,ce->e", risks.means(columns), means)
        by_event = 2 * quadratic - risks.means(own[None])
        return own * risks.expected - 2 * shared + risks.spread(by_event)[0]

    def inform(self, out: Floats) -> None:
        out[:] = self.spanning.information(self.learnt)
