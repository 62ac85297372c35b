"""The likelihood of a linear model with a residual structure (Jennrich and Schluchter 1986).

V is the block-diagonal covariance of the subjects and W its inverse. With D = [Z X] holding the
effects that span subjects, and K the covariance of their coefficients given y, the projection is
P = W - WDKD'W. The score is (y'PV_iPy - tr PV_i)/2 and the expected information tr(PV_iPV_j)/2.
Under maximum likelihood, K in the traces takes the fixed effects as known.
"""

import math
from collections.abc import Iterator

import numpy as np

from glmmkit.arrays import Floats, Ints
from glmmkit.errors import InputError
from glmmkit.latent.gaussian import weighting_of
from glmmkit.latent.layout import Layout, identity_entries, layout_of, unpack
from glmmkit.likelihood import reporting
from glmmkit.likelihood.ascent import Search
from glmmkit.likelihood.residual.batches import (
    Batch,
    batches_of,
    condensed,
    lies_within,
    table_of,
)
from glmmkit.likelihood.residual.structures import structure_of
from glmmkit.likelihood.spanning import Spanning, inverse_root, predicted
from glmmkit.model.design import Design, Residual
from glmmkit.model.estimates import Effects
from glmmkit.numerics.elementary import LOG_2PI

_TOO_MANY_TIES = 5  # equal responses in all of a group's rows, for that to be chance
_MANY_SUBJECTS = 500  # with more, a maximum inside the cone is taken to be the only one
_FEW_VARIANCES = 12
_LARGEST_GROUP = 100  # rows, for a group to serve as the subject of uncorrelated residuals


def _subjects(residual: Residual, layout: Layout) -> Ints:
    """The blocks of V. With no correlation they are free, and best hold the most effects."""
    if residual.kind == "diag" and len(layout.codes):
        largest = layout.codes[0].astype(np.int64)
        if np.bincount(largest).max() <= _LARGEST_GROUP or layout.first[1] > 1000:
            return largest
    return residual.subject


def _check_varies(residual: Residual, y: Floats, residuals: Floats) -> None:
    """A variance that can shrink to nothing gives a likelihood with no maximum."""
    group, counts = residual.variance, np.bincount(residual.variance)
    example = np.empty(len(counts))
    example[group] = y
    constant = (np.bincount(group, y != example[group]) == 0) & (counts >= _TOO_MANY_TIES)
    exact = np.bincount(group, residuals**2) <= 1e-20 * (residuals @ residuals)
    if (constant | exact).any():
        term = residual.parameters[int(np.argmax(constant | exact))].term
        raise InputError(
            f"the response has no variation to estimate in {term}; leave those rows out "
            "(the change from baseline, say, is zero at baseline)"
        )


class Structured:
    """θ is the structure's parameters, then Ψ. Setting `anchor` makes V linear about that θ."""

    def __init__(self, design: Design, reml: bool) -> None:
        assert design.residual
        self.design, self.restricted, self.residual = design, reml, design.residual
        self.layout, self.structure = layout_of(design), structure_of(design.residual)
        self.blocks = np.array([*self.structure.blocks, *self.layout.blocks])
        self.anchor: Floats | None = None
        self.noise = 0.0
        layout, basis, own = self.layout, design.fixed.basis, self.structure.count
        subject = _subjects(design.residual, layout)
        inside = np.array([lies_within(codes, subject) for codes in layout.codes], bool)
        self.spanning = Spanning(
            layout,
            np.flatnonzero(~inside[layout.grouping]),
            "that may span the subjects of a residual structure; use fewer, or leave it out",
        )
        inner = np.flatnonzero(inside[layout.grouping[layout.entries[:, 0]]])
        self._within = np.append(np.arange(own), own + inner)  # the parameters of V
        self._across = own + self.spanning.entries
        if "batches" not in design.derived:
            width = len(basis) + 1 + len(self.spanning.effects) * np.bincount(subject).max()
            design.derived["batches"] = list(
                batches_of(self.residual, subject, layout, inner, width)
            )
        self.batches: list[Batch] = design.derived["batches"]

        y = design.y - design.offset
        self._shift = basis @ y / len(y)  # taking this fit out keeps squares from cancelling
        self._columns = np.column_stack([basis.T, y - self._shift @ basis])
        if self._columns[:, -1] @ self._columns[:, -1] <= 1e-28 * (y @ y):
            raise InputError("the fixed effects fit the response exactly, so no variance is left")
        _check_varies(self.residual, y, self._columns[:, -1])
        self._tables = [condensed(table_of(b, self._columns, self.spanning)) for b in self.batches]
        self._constant = (len(y) - reml * len(basis)) * LOG_2PI
        self._constant += 2 * reml * weighting_of(design).log_units

    def start(self) -> Floats:
        """The least-squares variances, half of them given to any random effects."""
        squares, group = self._columns[:, -1] ** 2, self.residual.variance
        variances = (np.bincount(group, squares) + squares.mean()) / (np.bincount(group) + 1)
        effects = len(self.layout.z)
        psi = identity_entries(self.layout) * 0.5 * squares.mean() / max(effects, 1)
        theta = np.append(self.structure.start(variances * (0.5 if effects else 1.0)), psi)
        if effects:
            self._check_distinct(theta)
        return theta

    def other_starts(self, search: Search) -> list[Floats]:
        """A slow decay and a random intercept can each explain the same correlation."""
        free, own, starts = self.structure.free, self.structure.count, []
        if self.residual.kind != "ar1" or not len(self.layout.z):
            return []
        for shift, share in (-0.8, 1.8), (0.8, 0.02), (1.6, 0.5):
            starts.append(theta := self.start())
            theta[:free] += shift
            theta[free:own] *= 2 - share
            theta[own:] *= share
        # With a variance for each visit, the random effect may also stand in for any one of them.
        for k in range(free, own if 1 < own - free <= _FEW_VARIANCES else 0):
            starts.append(theta := self.start())
            theta[:free] += 0.8
            theta[k] *= 0.03
        many = self.residual.subject.max() > _MANY_SUBJECTS and search.point[own:].min() > 0
        return [] if many else starts

    def _check_distinct(self, theta: Floats) -> None:
        """Refuse an inner random effect whose share of V the structure could also supply."""
        flat = (
            self._slopes(b, theta).swapaxes(0, 1).reshape(len(self._within), -1)
            for b in self.batches
        )
        gram = np.sum([slopes @ slopes.T for slopes in flat], axis=0)
        unit = 1.0 / np.sqrt(gram.diagonal() + 1e-300)
        values, vectors = np.linalg.eigh(gram * unit * unit[:, None])
        own, null = self.structure.count, np.abs(vectors[:, values < 1e-12])
        if null[own:].max(initial=0.0) > 1e-4:
            effect = self.layout.entries[
                self._within[own + null[own:].max(axis=1).argmax()] - own, 0
            ]
            name = self.design.groupings[self.layout.order[self.layout.grouping[effect]]].name
            raise InputError(
                f"the random effects of {name} cannot be told from the {self.residual.kind}() "
                "residual, which holds the same covariance; remove one of the two"
            )

    def _slopes(self, batch: Batch, theta: Floats) -> Floats:
        at = (theta if self.anchor is None else self.anchor)[: self.structure.count]
        own = self.structure.slopes(at, batch.position, batch.variance)
        return np.concatenate([own, batch.inner], axis=1) if batch.inner.size else own

    def _covariance(self, batch: Batch, theta: Floats) -> Floats:
        own = self.structure.count
        at = (theta if self.anchor is None else self.anchor)[:own]
        matrix = self.structure.covariance(at, batch.position, batch.variance)
        if self.anchor is not None:
            matrix = matrix + np.tensordot(
                self._slopes(batch, theta)[:, :own], theta[:own] - at, (1, 0)
            )
        return matrix + np.tensordot(batch.inner, theta[self._within[own:]], (1, 0))

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        if not (np.isfinite(theta).all() and self.structure.allows(theta[: self.structure.count])):
            return math.nan
        self._theta = theta.copy()
        try:
            deviance = self._solve(theta)
        except np.linalg.LinAlgError:
            return math.nan
        score[:], q, own = 0.0, self.spanning.size, self.structure.count
        at = (theta if self.anchor is None else self.anchor)[:own]
        self._absorbed = []  # by pattern, Σ WDKD'W over its subjects
        fitted = np.outer(self._contrast, self._contrast)
        for batch, table, (weight, weighted) in zip(
            self.batches, self._tables, self._weights, strict=True
        ):
            absorbed = table.by_pattern(weighted @ table.local(self._spread) @ weighted.mT)
            squares = table.by_pattern(weighted @ table.local(fitted) @ weighted.mT)
            by_cell = 0.5 * (squares + absorbed - batch.counts[:, None, None] * weight)
            score[:own] += self.structure.score(at, batch.position, batch.variance, by_cell)
            score[self._within[own:]] += np.einsum("gkab,gab->k", batch.inner, by_cell)
            self._absorbed.append(absorbed)
        if q:
            pull = self._products[:q] @ self._contrast
            self._learnt = self._learnt_under(self._spread)
            score[self._across] = self.spanning.score(pull, pull, self._learnt)
        self.noise = 1e-14 * (self._products[-1, -1] + abs(deviance))
        return -0.5 * deviance

    def _solve(self, theta: Floats) -> float:
        """The deviance. Leaves [D y]'W[D y], K, and the contrast of [D y] that is the residual."""
        spanning, q = self.spanning, self.spanning.size
        size, deviance = q + self._columns.shape[1], self._constant
        self._products, self._weights = np.zeros((size, size)), []
        for batch, table in zip(self.batches, self._tables, strict=True):
            lower = np.linalg.cholesky(self._covariance(batch, theta))
            deviance += 2 * batch.counts @ np.log(lower.diagonal(axis1=1, axis2=2)).sum(axis=1)
            inverse = np.linalg.inv(lower)
            weight = inverse.mT @ inverse
            self._weights.append((weight, weight[table.pattern] @ table.values))
            self._products += table.total(table.values, self._weights[-1][1], size)
        spanning.set(theta[self.structure.count :])
        inverse = inverse_root(spanning.precision(self._products[:-1, :-1]))
        used = len(inverse) if self.restricted else q
        self._axes = np.pad(spanning.times_root(inverse.T), ((0, 1), (0, 0)))  # K = AA'
        self._spread = self._axes[:, :used] @ self._axes[:, :used].T
        explained = self._products[-1] @ self._axes
        self._contrast = np.append(-self._axes[:-1] @ explained, 1.0)
        deviance += self._products[-1, -1] - explained @ explained
        return float(deviance - 2 * np.log(inverse.diagonal()[:used]).sum())

    def _learnt_under(self, spread: Floats) -> Floats:
        """Z'PZ."""
        q = self.spanning.size
        return self._products[:q, :q] - self._products[:q] @ spread @ self._products[:, :q]

    def inform(self, out: Floats) -> None:
        count, size, q = len(self._within), len(self._spread), self.spanning.size
        within, sandwiches = np.zeros((count, count)), np.zeros((count, size, size))
        for batch, table, (weight, weighted), absorbed in zip(
            self.batches, self._tables, self._weights, self._absorbed, strict=True
        ):
            slopes = self._slopes(batch, self._theta)
            left = (batch.counts[:, None, None] * weight - 2 * absorbed)[:, None] @ slopes
            within += np.tensordot(left, slopes @ weight[:, None], ([0, 2, 3], [0, 2, 3]))
            for k in range(count if self.restricted or q else 0):  # D'W V_k W D
                sandwiches[k] += table.total(weighted, slopes[table.pattern, k] @ weighted, size)
        turned = self._spread @ sandwiches
        within += np.tensordot(turned, turned, ([1, 2], [2, 1]))
        out[np.ix_(self._within, self._within)] = 0.25 * (within + within.T)
        if q:
            out[np.ix_(self._across, self._across)] = self.spanning.information(self._learnt)
            left = np.eye(q, size) - self._products[:q] @ self._spread  # Z'P = left · D'W
            both = 0.5 * np.tensordot(
                left.T @ self.spanning.paired(left), sandwiches, ([1, 2], [1, 2])
            )
            out[np.ix_(self._across, self._within)] = both
            out[np.ix_(self._within, self._across)] = both.T

    def coefficients(self, theta: Floats) -> tuple[Floats, Floats]:
        """γ at the θ last evaluated, and the axes A of its covariance A'A."""
        fixed = slice(self.spanning.size, -1)
        return self._shift - self._contrast[fixed], self._axes[fixed, self.spanning.size :].T

    def settled(self, theta: Floats, on_face: Floats) -> Floats:
        """The point on the boundary, unless the likelihood exists only near it."""
        if math.isnan(self.evaluate(on_face, np.empty(len(theta)))):
            return np.append(theta[: self.structure.count], on_face[self.structure.count :])
        return on_face.copy()

    def reported(self, gamma: Floats, theta: Floats) -> tuple[Floats, Floats]:
        own, p = self.structure.count, len(gamma)
        values, slopes = reporting.reported(
            self.design, self.layout, np.append(gamma, theta[own:]), False
        )
        residual, by_own = self.structure.reported(theta[:own])
        jacobian = np.zeros((p + len(theta),) * 2)
        jacobian[:-own, :p], jacobian[:-own, p + own :] = slopes[:, :p], slopes[:, p:]
        jacobian[-own:, p : p + own] = by_own
        return np.append(values, residual), jacobian

    def theta_of(self, values: Floats) -> Floats:
        own, entries = self.structure.count, len(self.layout.entries)
        whole = reporting.theta_of(self.design, self.layout, np.append(values[:-own], 1.0), False)
        return np.append(self.structure.theta_of(values[-own:]), whole[len(whole) - entries :])

    def _projections(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """By batch: the rows, Py, and P's blocks with the fixed effects unknown, and then known."""
        for batch, (weight, _) in zip(self.batches, self._weights, strict=True):
            table = table_of(batch, self._columns, self.spanning)
            own = weight[table.pattern]
            weighted, places = own @ table.values, table.places
            contrast = self._contrast if places is None else self._contrast[places][:, None]
            blocks = [own - weighted @ table.local(k) @ weighted.mT for k in self._spreads()]
            yield batch.rows, (weighted * contrast).sum(axis=2), np.array(blocks)

    def _spreads(self) -> list[Floats]:
        return [axes @ axes.T for axes in (self._axes, self._axes[:, : self.spanning.size])]

    def effects(self, theta: Floats) -> tuple[Effects, ...]:
        self.evaluate(theta, np.empty(len(theta)))
        layout, spanning, found = self.layout, self.spanning, []
        psi = unpack(layout, theta[self.structure.count :])
        for grouping, effects, _ in reporting.groupings_of(self.design, layout):
            pull = np.zeros((len(grouping.levels), len(effects)))
            learnt = np.zeros((2, *pull.shape, len(effects)))
            for rows, residuals, blocks in self._projections():
                z, levels = grouping.effects.basis.T[rows], grouping.codes[rows]
                np.add.at(pull, levels, z * residuals[:, :, None])
                same = levels[:, :, None] == levels[:, None]
                for total, block in zip(learnt, blocks, strict=True):
                    np.add.at(total, levels, z[..., None] * ((block * same) @ z)[..., None, :])
            if effects.start in spanning.span:
                learnt[:] = [
                    spanning.by_level(self._learnt_under(k), effects) for k in self._spreads()
                ]
            found.append(predicted(grouping, psi[np.ix_(effects, effects)], pull, *learnt))
        return tuple(found)
