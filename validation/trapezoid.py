"""The marginal likelihood of a mixed model by the trapezoid rule, and its maximum.

The grid is fixed and dense, in the standard normal u with effects b = L u. Nothing is shared with
glmmkit's engines: no modes, no Gauss-Hermite nodes, and densities that are written out here. Only
the design's columns come from `Model`. For a smooth integrand with Gaussian tails the rule's error
falls exponentially as the step shrinks, so a finer grid shows how large it is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from glmmkit.arrays import Floats
from glmmkit.model.design import Design

_RADIUS = 8.0  # the normal density beyond it is under 1e-13 of its peak
_LOG_BOTH_OUTCOMES: dict[str, Callable[[Floats], tuple[Floats, Floats]]] = {
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cloglog": lambda eta: (np.log(-np.expm1(-np.exp(eta))), -np.exp(eta)),
}


class Maximum(NamedTuple):
    loglik: float
    point: Floats
    estimate: Floats  # in the order of `design.parameters`
    se: Floats


def _grid(dimension: int, step: float) -> tuple[Floats, Floats]:
    """The nodes, (dimension, count), and their log weights under the standard normal."""
    if not dimension:
        return np.zeros((0, 1)), np.zeros(1)
    axis = step * np.arange(-int(_RADIUS / step), int(_RADIUS / step) + 1)
    nodes = np.array(np.meshgrid(*[axis] * dimension)).reshape(dimension, -1)
    nodes = nodes[:, np.square(nodes).sum(axis=0) <= _RADIUS**2]
    return nodes, dimension * np.log(step / np.sqrt(2 * np.pi)) - np.square(nodes).sum(axis=0) / 2


def _slopes(function: Callable[[Floats], Floats], point: Floats, step: float) -> Floats:
    """Central differences, a column for each coordinate."""
    moves = step * np.eye(len(point))
    return np.transpose([function(point + h) - function(point - h) for h in moves]) / (2 * step)


def _normalised(logs: Floats) -> tuple[Floats, Floats]:
    """The log of the sum over the last axis, and each term's share of it (in place of `logs`)."""
    top = logs.max(axis=-1, keepdims=True)
    logs -= top
    total = np.exp(logs, out=logs).sum(axis=-1, keepdims=True)
    logs /= total
    return (top + np.log(total))[..., 0], logs


class Marginal:
    """The log-likelihood with one grouping factor, or with an intercept for a second around it.

    A point holds β, the zero-inflation coefficients, the lower triangle of L, the outer factor's
    SD and the log of the dispersion, as far as the model has them.
    """

    def __init__(self, design: Design, step: float) -> None:
        self.design, self.family = design, design.family
        self.inner, *outer = sorted(design.groupings, key=lambda g: -len(g.levels))
        if len(self.inner.blocks) > 1 or [g.effects.names for g in outer] not in (
            [],
            [("(Intercept)",)],
        ):
            raise ValueError("only one term, or one with an intercept around it, is integrated")
        # Equal rows have equal densities at a node, so each distinct row is evaluated once.
        zi = design.zi.matrix if design.zi else np.empty((0, len(design.y)))
        zi_offset = np.zeros(len(design.y)) if design.zi_offset is None else design.zi_offset
        parts = [design.fixed.matrix, zi, self.inner.effects.matrix]
        rows = np.vstack([*parts, design.y, design.size, design.offset, zi_offset]).T
        rows, pattern = np.unique(rows, axis=0, return_inverse=True)
        self.x, self.w, self.z, rest = np.split(rows, np.cumsum([len(p) for p in parts]), axis=1)
        self.y, self.size, self.offset, self.zi_offset = rest.T[:, :, None, None]
        self.counts: Any = sparse.csr_array((design.frequency, (self.inner.codes, pattern.ravel())))
        self.parent = np.arange(len(self.inner.levels))
        if outer:
            self.parent[self.inner.codes] = outer[0].codes
            if not np.array_equal(self.parent[self.inner.codes], outer[0].codes):
                raise ValueError("crossed factors cannot be integrated on a grid")
        self.u, self.log_u_weights = _grid(self.z.shape[1], step)
        self.v, self.log_v_weights = _grid(len(outer), step)
        self.lower = np.tril_indices(self.z.shape[1])
        self.sizes = [self.x.shape[1], self.w.shape[1], len(self.lower[0]), len(outer)]

    def _split(self, point: Floats) -> list[Floats]:
        beta, gamma, entries, outer_sd, log_dispersion = np.split(point, np.cumsum(self.sizes))
        root = np.zeros((self.z.shape[1],) * 2)
        root[self.lower] = entries
        return [beta, gamma, root, outer_sd, log_dispersion]

    def _log_density(self, eta: Floats, zi_eta: Floats, log_dispersion: Floats) -> Floats:
        y, size, shape = self.y, self.size, np.exp(log_dispersion.sum())
        lgamma = special.gammaln
        if self.family.name == "binomial":
            event, other = _LOG_BOTH_OUTCOMES[self.family.link](eta)
            ways = lgamma(size + 1) - lgamma(y + 1) - lgamma(size - y + 1)
            value = ways + y * event + (size - y) * other
        elif self.family.name == "poisson":
            value = y * eta - np.exp(eta) - lgamma(y + 1)
        elif self.family.name == "negbin":
            odds = eta - np.log(shape)
            ways = lgamma(y + shape) - lgamma(shape) - lgamma(y + 1)
            value = ways + y * special.log_expit(odds) + shape * special.log_expit(-odds)
        elif self.family.name == "gamma":
            log_ratio = np.log(size * shape * y) - eta
            value = size * shape * log_ratio - np.exp(log_ratio) - lgamma(size * shape) - np.log(y)
        else:
            raise ValueError(f"no density is written here for the {self.family.name} family")
        if self.design.zi:
            value = np.where(y == 0, np.logaddexp(value, zi_eta), value) + special.log_expit(
                -zi_eta
            )
        return value

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient, the posterior mean of the rows' scores.

        Arrays are (distinct rows or groups, outer nodes, inner nodes).
        """
        beta, gamma, root, outer_sd, log_dispersion = self._split(point)
        eta = self.offset + (self.x @ beta)[:, None, None] + (outer_sd @ self.v)[:, None]
        eta = eta + (self.z @ root @ self.u)[:, None]
        zi_eta = self.zi_offset + (self.w @ gamma)[:, None, None]
        rows = self._log_density(eta, zi_eta, log_dispersion).reshape(len(eta), -1)
        groups = (self.counts @ rows).reshape(-1, *eta.shape[1:])
        groups += self.log_u_weights
        given_outer, posterior = _normalised(groups)
        clusters = np.tile(self.log_v_weights, (self.parent.max() + 1, 1))
        np.add.at(clusters, self.parent, given_outer)
        logliks, outer_posterior = _normalised(clusters)
        posterior *= outer_posterior[self.parent, :, None]
        weights = (self.counts.T @ posterior.reshape(len(posterior), -1)).reshape(eta.shape)

        def score(a: float, b: float, c: float) -> Floats:
            up = self._log_density(eta + a, zi_eta + b, log_dispersion + c)
            down = self._log_density(eta - a, zi_eta - b, log_dispersion - c)
            return weights * (up - down) / (2 * (a + b + c))

        by_eta = score(1e-5, 0, 0)
        gradient = [
            by_eta.sum(axis=(1, 2)) @ self.x,
            score(0, 1e-5, 0).sum(axis=(1, 2)) @ self.w if len(gamma) else [],
            (self.z.T @ by_eta.sum(axis=1) @ self.u.T)[self.lower],
            self.v @ by_eta.sum(axis=(0, 2)),
            [score(0, 0, 1e-5).sum()] if len(log_dispersion) else [],
        ]
        return float(logliks.sum()), np.concatenate(gradient)

    def natural(self, point: Floats) -> Floats:
        """The parameters as a fit reports them."""
        beta, gamma, root, outer_sd, log_dispersion = self._split(point)
        sds = np.linalg.norm(root, axis=1)
        correlations = (root @ root.T / np.outer(sds, sds))[np.tril_indices(len(sds), -1)]
        spreads = [
            np.append(sds, correlations) if grouping is self.inner else np.abs(outer_sd)
            for grouping in self.design.groupings
        ]
        return np.concatenate([beta, gamma, *spreads, np.exp(log_dispersion)])

    def maximum(self, near: Floats | None = None) -> Maximum:
        """By BFGS from `near`, or from no effects and SDs of a half, and then Newton steps."""
        root = 0.5 * np.eye(self.z.shape[1]) / np.sqrt(np.square(self.z).mean(axis=0))
        extra = np.zeros(int(self.family.dispersion is not None))
        fixed = np.zeros(sum(self.sizes[:2]))
        start = np.concatenate([fixed, root[self.lower], [0.5] * self.sizes[3], extra])
        # Search in coordinates where the fixed columns are orthonormal.
        scale = np.diag(np.where(start == 0, 1.0, start))
        p = self.sizes[0]
        scale[:p, :p] = np.linalg.inv(np.linalg.qr(self.x / np.sqrt(len(self.x)), mode="r"))
        if self.family.link == "log":
            level = np.log(self.y.mean()) - self.offset.mean()
            start[:p] = np.linalg.lstsq(self.x, np.full(len(self.x), level))[0]
        start = start if near is None else near

        def descent(coordinates: Floats) -> tuple[float, Floats]:
            value, gradient = self(start + scale @ coordinates)
            return -value, -gradient @ scale

        found = optimize.minimize(descent, 0 * start, jac=True, options={"gtol": 1e-4}).x
        hessian = _slopes(lambda at: descent(at)[1], found, 2e-4)
        inverse = np.linalg.inv((hessian + hessian.T) / 2)
        for _ in range(2):
            gradient = descent(found)[1]
            found = found - inverse @ gradient
        if np.linalg.eigvalsh(inverse)[0] <= 0 or gradient @ inverse @ gradient > 1e-10:
            raise ValueError("the search did not end at a maximum")
        point = start + scale @ found
        slopes = _slopes(self.natural, point, 1e-6) @ scale
        se = np.sqrt(np.diag(slopes @ inverse @ slopes.T))
        return Maximum(self(point)[0], point, self.natural(point), se)
