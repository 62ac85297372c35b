"""Random effects under a likelihood that does not separate by their groups.

With D = [Z X] and W the information in the predictor, all follows from the dense N = D'WD. The
effects b have covariance G = Σ θ_e E_e, where E_e pairs two effects within each level. No formula
here inverts G, so all hold on the boundary.
"""

import numpy as np
from scipy import linalg

from glmmkit.arrays import Floats, Ints
from glmmkit.errors import InputError
from glmmkit.latent.layout import Layout, unpack
from glmmkit.model.design import Grouping
from glmmkit.model.estimates import Effects
from glmmkit.model.limits import MAX_DENSE_EFFECTS


def inverse_root(matrix: Floats) -> Floats:
    """L⁻¹, where LL' is the matrix. Raises LinAlgError unless that is positive definite."""
    lower = np.linalg.cholesky(matrix)
    return linalg.lapack.dtrtri(lower, lower=True)[0] if len(lower) else matrix


class Spanning:
    """The effects of a layout that `chosen` marks, numbered from 0 to `size`."""

    def __init__(self, layout: Layout, chosen: Ints, advice: str) -> None:
        self.layout, self.effects = layout, chosen.tolist()
        levels = np.diff(layout.first)[chosen]
        self.size, ends = int(levels.sum()), np.cumsum(levels).tolist()
        if self.size > MAX_DENSE_EFFECTS:
            raise InputError(
                f"{self.size:,} random effects are over the limit of {MAX_DENSE_EFFECTS:,} {advice}"
            )
        self.span = {
            a: slice(end - count, end)
            for a, end, count in zip(self.effects, ends, levels.tolist(), strict=True)
        }
        self.entries = np.flatnonzero(np.isin(layout.entries[:, 0], chosen))
        self._pairs = layout.entries[self.entries].tolist()
        self.root = np.zeros((len(layout.z),) * 2)

    def set(self, entries: Floats) -> None:
        """Take the symmetric root Λ of Ψ, grouping by grouping, from all of Ψ's entries."""
        psi = unpack(self.layout, entries)
        for grouping in set(self.layout.grouping[self.effects].tolist()):
            own = np.ix_(*[self.layout.grouping == grouping] * 2)
            values, vectors = np.linalg.eigh(psi[own])
            self.root[own] = vectors * np.sqrt(np.maximum(values, 0.0)) @ vectors.T

    def times_root(self, x: Floats, transposed: bool = False) -> Floats:
        """Λx or Λ'x along the first axis. What follows the effects there is left alone."""
        out, root = x.copy(), self.root.T if transposed else self.root
        for a, span in self.span.items():
            out[span] = sum(root[a, b] * x[other] for b, other in self.span.items() if root[a, b])
        return out

    def precision(self, information: Floats) -> Floats:
        """H = Λ'NΛ, plus the identity on the standardised effects."""
        matrix = self.times_root(self.times_root(information, True).T, True)
        matrix[np.diag_indices(self.size)] += 1.0
        return matrix

    def paired(self, x: Floats) -> Floats:
        """E_e x for each entry e, along the first axis of x."""
        out = np.zeros((len(self._pairs), *x.shape))
        for own, (a, b) in zip(out, self._pairs, strict=True):
            own[self.span[a]], own[self.span[b]] = x[self.span[b]], x[self.span[a]]
        return out

    def score(self, left: Floats, right: Floats, learnt: Floats) -> Floats:
        """(left'E right - tr(ME)) / 2, where M, `learnt`, is Z'WZ less what the effects absorb."""
        spans = [(self.span[a], self.span[b]) for a, b in self._pairs]
        traces = [np.trace(learnt[a, b]) * (1 + (a != b)) for a, b in spans]
        return 0.5 * (self.paired(right) @ left - traces)

    def information(self, learnt: Floats) -> Floats:
        """tr(M E_e M E_f) / 2."""
        products = self.paired(learnt)
        return 0.5 * np.einsum("eij,fji->ef", products, products)

    def by_level(self, matrix: Floats, effects: range) -> Floats:
        """(levels, effects, effects): the diagonal blocks of one grouping."""
        blocks = [[matrix[self.span[a], self.span[b]].diagonal() for b in effects] for a in effects]
        return np.transpose(blocks, (2, 0, 1))


def predicted(grouping: Grouping, psi: Floats, pull: Floats, *learnt: Floats) -> Effects:
    """b = Ψv by level, for the `pull` v = Z'Py, with variance Ψ - ΨMΨ for each M in `learnt`."""
    back = np.linalg.inv(grouping.effects.triangle)
    variances = [np.einsum("ea,lab,eb->le", back, psi - psi @ m @ psi, back) for m in learnt]
    return Effects(pull @ psi @ back.T, *(np.sqrt(np.maximum(v, 0.0)) for v in variances))
