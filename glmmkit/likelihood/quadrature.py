"""Adaptive Gauss-Hermite quadrature, for one grouping factor or nested ones.

About the mode, u = û + L'⁻¹x moves row i's predictor by e_i = D_i·x, where x holds only the Q
coordinates on the row's path up the nesting. With R_i what the quadratic expansion of the row's
log-density leaves out, the likelihood is Laplace's times E exp(Σ R_i), x standard normal. That
expectation factorises down the tree, each level taking its own Gauss-Hermite grid (Pinheiro and
Chao 2006). The score is the exact derivative of this sum, nodes' movement included, so that any
number of nodes gives a consistent objective.
"""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm

from glmmkit.arrays import Floats, Indices, Ints
from glmmkit.latent.layout import Layout, positions
from glmmkit.latent.mode import ETA, ETA_ETA, VALUE
from glmmkit.latent.rows import Rows, fill_slopes, slope_table
from glmmkit.likelihood.laplace import FIRST, Extra, Laplace
from glmmkit.numerics import dense
from glmmkit.numerics.cholesky import solve_upper
from glmmkit.numerics.elementary import exp, log
from glmmkit.numerics.jit import kernel, subroutine

_CHUNK_ROWS = 256  # whole clusters are taken about this many rows at a time, to stay in cache
STRETCHED_FROM = 30
_POINTS_PER_CALL = 20_000_000  # between returns to Python, which is where Ctrl-C is seen


class Grid(NamedTuple):
    """The product of each effect's nodes, those of the finest grouping varying fastest."""

    points: Floats  # (points, Q)
    log_weights: Floats  # (points, groupings): of each grouping's own coordinates
    completes: Ints  # how many groupings' grids end at each point, the coarsest aside


class Tree(NamedTuple):
    """The rows sorted so that each cluster is contiguous, in chunks of whole top-level ones."""

    rows: Rows
    chunks: Ints
    member: Indices  # (groupings, rows): the row's cluster, counted within its chunk


class Expansion(NamedTuple):
    """The sorted rows at the mode."""

    eta: Floats
    zeta: Floats
    phi: float
    slopes: Floats
    loadings: Floats  # D, (Q, rows)
    channels: Ints  # the rows of `Slope` with the first derivatives in ζ and φ, where present


@cache
def gauss_hermite(count: int) -> tuple[Floats, Floats]:
    """Nodes and log weights for the standard normal."""
    nodes, weights = roots_hermitenorm(count)
    kept = weights > 1e-300
    return nodes[kept], np.log(weights[kept] / weights.sum())


@cache
def stretched_if_many(count: int) -> tuple[Floats, Floats]:
    """The same, but from about 30 nodes on in the variable asinh(x).

    So many are needed only for a group with a large variance and, say, no events. Its posterior has
    a cliff beside the mode and a long tail on the other side, and plain nodes suit neither.
    """
    nodes, log_weights = gauss_hermite(count)
    if count < STRETCHED_FROM:
        return nodes, log_weights
    rate = math.asinh(min(6.0 + 1.5 * math.sqrt(count), 33.0)) / nodes[-1]
    x = np.sinh(rate * nodes)
    log_weights = log_weights + 0.5 * (nodes**2 - x**2) + np.log(rate * np.cosh(rate * nodes))
    return x, log_weights - math.log(np.exp(log_weights).sum())


def _grid(layout: Layout, rules: list[tuple[Floats, Floats]]) -> Grid:
    sizes = [len(nodes) for nodes, _ in rules]
    place = np.indices(sizes[::-1]).reshape(len(sizes), -1)[::-1]
    points = np.empty((place.shape[1], len(sizes)))
    log_weights = np.zeros((len(points), len(layout.codes)))
    for effect, (nodes, logs) in enumerate(rules):
        points[:, effect] = nodes[place[effect]]
        log_weights[:, layout.grouping[effect]] += logs[place[effect]]
    completes = np.zeros(len(points), np.int64)
    for depth in range(len(layout.codes) - 1):
        period = math.prod(sizes[: np.searchsorted(layout.grouping, depth, "right")])
        completes[period - 1 :: period] += 1
    return Grid(points, log_weights, completes)


def _tree(layout: Layout, rows: Rows, order: Ints) -> Tree:
    codes = layout.codes[:, order]
    cluster = np.cumsum(np.diff(codes, axis=1, prepend=codes[:, :1]) != 0, axis=1)
    tops = np.flatnonzero(np.diff(cluster[-1], prepend=-1))
    starts = tops[np.flatnonzero(np.diff(tops // _CHUNK_ROWS, prepend=-1))]
    chunks = np.append(starts, len(order))
    member = cluster - np.repeat(cluster[:, starts], np.diff(chunks), axis=1)
    ordered = Rows(rows.y[order], rows.size[order], rows.frequency[order], rows.density)
    return Tree(ordered, chunks, np.ascontiguousarray(member, np.uint32))


class Quadrature:
    def __init__(self, laplace: Laplace, counts: list[int], stretch: bool = False) -> None:
        self.laplace, self._rule = laplace, stretched_if_many if stretch else gauss_hermite
        layout, rows, predictors, _ = laplace.latent
        self._order = np.lexsort(layout.codes)
        self._tree = _tree(layout, rows, self._order)
        self._positions = positions(layout)
        self._channels = [c for c in (1, 2) if predictors.bounds[c + 1] > predictors.bounds[c]]
        self.use(counts)

    def use(self, counts: list[int]) -> None:
        """Take this many nodes for each effect."""
        self.counts = counts
        self._grid = _grid(self.laplace.latent.layout, list(map(self._rule, counts)))

    @property
    def description(self) -> str:
        kind = "nested adaptive" if len(self.laplace.design.groupings) > 1 else "adaptive"
        return f"{kind} Gauss-Hermite quadrature, {' x '.join(map(str, self.counts))} nodes"

    @property
    def noise(self) -> float:
        return self.laplace.noise + 1e-9

    def inform(self, out: Floats) -> None:
        self.laplace.inform(out)

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        if math.isnan(self.laplace.at_mode(theta, nearby)):
            return math.nan
        value = self.laplace.at_mode(theta, nearby=True)  # R_i takes the mode to be exact
        layout, _, _, mode = self.laplace.latent
        effects = len(layout.z)
        # paths[d, a, i]: how coordinate d moves row i's effect a. It is L⁻¹ along the row's path.
        moves = np.repeat(np.eye(effects), np.diff(layout.first), axis=1)
        for move in moves:
            solve_upper(layout.pattern, mode.factor, move)
        paths, reach = moves.take(self._positions, axis=1), mode.root.T @ layout.z
        loadings = np.einsum("dai,ai->di", paths, reach)
        remainder, moments = self._integrate(loadings)
        if not math.isfinite(value + remainder):
            return math.nan
        self.laplace.score_with(self._derivatives(moments, loadings, paths, reach), score)
        moved = self.laplace.work.variance.moved[0]
        return self.evaluate(theta, score) if moved else value + remainder

    def _integrate(self, loadings: Floats) -> tuple[float, Floats]:
        mode, order, chunks = self.laplace.latent.mode, self._order, self._tree.chunks
        expansion = Expansion(
            mode.eta[order],
            mode.zeta[order],
            mode.phi[0],
            mode.slopes.take(order, axis=1),
            loadings.take(order, axis=1),
            np.array([FIRST[channel] for channel in self._channels], np.int64),
        )
        ordered = np.empty((len(loadings) + 2 + len(self._channels), len(order)))
        longest, depths = int((chunks[1:] - chunks[:-1]).max()), len(self._tree.member)
        work = _Work(
            slope_table(self._tree.rows.density, longest),
            np.zeros((depths + 1, len(ordered), longest)),
            *np.zeros((2, depths, longest)),
            *np.empty((3, longest)),
        )
        batch = max(_POINTS_PER_CALL // (len(self._grid.points) * longest), 1)
        total = 0.0
        for first, end in pairwise([*range(0, len(chunks) - 1, batch), len(chunks) - 1]):
            total += _sum_over_grid(self._tree, expansion, self._grid, work, first, end, ordered)
        moments = np.empty_like(ordered)
        moments[:, order] = ordered
        return total, moments

    def _derivatives(
        self, moments: Floats, loadings: Floats, paths: Floats, reach: Floats
    ) -> Extra:
        """Carry the derivative in the loadings D = L⁻¹Λ'z back to the weights and to Λ.

        With T = Σ D̄ D' over the rows that share a cluster, the part through L is -<S, L⁻¹ dH L'⁻¹>,
        where S mirrors half the lower triangle of T (Murray 2016).
        """
        layout, rows, _, mode = self.laplace.latent
        effects = len(loadings)
        by_loading = moments[:effects] * rows.frequency
        through_factor = np.zeros_like(loadings)  # S D
        for a in range(effects):
            for b in range(a + 1):
                cluster = layout.codes[layout.grouping[b]]
                shared = 0.5 * np.bincount(cluster, by_loading[a] * loadings[b])[cluster]
                through_factor[a] += shared * loadings[b]
                through_factor[b] += (a != b) * shared * loadings[a]
        by_reach = np.einsum("dai,di->ai", paths, by_loading - 2 * mode.weight * through_factor)
        relative = (reach @ by_reach.T)[tuple(layout.entries.T)]
        relative[layout.entries[:, 0] == layout.entries[:, 1]] *= 0.5
        direct = np.zeros((3, loadings.shape[1]))
        direct[[0, *self._channels]] = moments[effects + 1 :]
        spread = 2 * np.einsum("di,di->i", through_factor, loadings) - moments[effects]
        return Extra(direct, spread, relative)


class _Work(NamedTuple):
    slopes: Floats
    # [0] holds this point's terms, and [depth + 1] their weighted sums over that depth's grid.
    sums: Floats
    log_terms: Floats  # (groupings, clusters): Σ R_i, or the children's log integrals
    totals: Floats  # (groupings, clusters): the integrals so far
    eta: Floats
    by_cluster: Floats
    by_row: Floats


@subroutine
def _visit(tree: Tree, at: Expansion, point: Floats, work: _Work, first: int, count: int) -> None:
    """At one point, sum R_i by cluster and write the terms whose posterior means the score needs.

    With r = l_η(η + e) - l_η - l_ηη e, those are r x, e², r, and the like of r for ζ and φ.
    """
    effects, terms, eta = len(point), work.sums[0], work.eta[:count]
    move, residual = work.by_row[:count], terms[effects + 1]
    dense.fill(move, 0.0)
    for d in range(effects):
        dense.add_multiple(point[d], at.loadings[d][first : first + count], move)
    centre = at.eta[first:]
    for i in range(count):
        eta[i] = min(max(centre[i] + move[i], -300.0), 300.0)  # keeps what has no weight finite
    fill_slopes(tree.rows, first, eta, at.zeta[first:], at.phi, work.slopes, True)
    for k in range(len(at.channels)):
        moved, out = work.slopes[at.channels[k]], terms[effects + 2 + k]
        slope, bend = at.slopes[at.channels[k]][first:], at.slopes[at.channels[k] + 1][first:]
        for i in range(count):
            out[i] = moved[i] - slope[i] - bend[i] * move[i]
    value, slope, bend = (
        at.slopes[VALUE][first:],
        at.slopes[ETA][first:],
        at.slopes[ETA_ETA][first:],
    )
    moved_value, moved_slope, square = work.slopes[VALUE], work.slopes[ETA], terms[effects]
    for i in range(count):
        residual[i] = moved_slope[i] - slope[i] - bend[i] * move[i]
        square[i] = move[i] * move[i]
    for i in range(count):
        eta[i] = moved_value[i] - value[i] - move[i] * (slope[i] + 0.5 * bend[i] * move[i])
    for d in range(effects):
        out = terms[d]
        for i in range(count):
            out[i] = point[d] * residual[i]
    cluster, frequency, sums = (
        tree.member[0][first:],
        tree.rows.frequency[first:],
        work.log_terms[0],
    )
    for i in range(count):
        sums[cluster[i]] += frequency[i] * eta[i]


@subroutine
def _add_point(
    tree: Tree, work: _Work, depth: int, log_weight: float, first: int, count: int
) -> None:
    """Add one point of this depth's grid to its clusters' integrals, and clear the depth below."""
    cluster, by_row = tree.member[depth][first : first + count], work.by_row
    log_terms, totals, weights = work.log_terms[depth], work.totals[depth], work.by_cluster
    if depth > 0:
        child, below, previous = tree.member[depth - 1][first:], work.totals[depth - 1], -1
        for i in range(count):
            if child[i] != previous:
                log_terms[cluster[i]] += log(below[child[i]] + 1e-300)
                previous = child[i]
    for j in range(cluster[count - 1] + 1):
        weights[j] = exp(log_terms[j] + log_weight) if log_terms[j] > -600.0 else 0.0
        totals[j] += weights[j]
    dense.fill(log_terms[: cluster[count - 1] + 1], 0.0)
    for i in range(count):
        by_row[i] = weights[cluster[i]]
    if depth > 0:
        child, below = tree.member[depth - 1][first:], work.totals[depth - 1]
        for i in range(count):
            by_row[i] /= below[child[i]] + 1e-300
        dense.fill(below[:count], 0.0)
    for k in range(work.sums.shape[1]):
        source, out = work.sums[depth, k], work.sums[depth + 1, k]
        for i in range(count):
            out[i] += by_row[i] * source[i]
        if depth > 0:
            dense.fill(source[:count], 0.0)


@kernel(allocates=False)
def _sum_over_grid(
    tree: Tree, at: Expansion, grid: Grid, work: _Work, first_chunk: int, end: int, moments: Floats
) -> float:
    """log E exp(Σ R_i) for these chunks; `moments` gets the posterior means of `_visit`'s terms."""
    top, total = len(tree.member) - 1, 0.0
    for chunk in range(first_chunk, end):
        first, count = tree.chunks[chunk], tree.chunks[chunk + 1] - tree.chunks[chunk]
        for g in range(len(grid.points)):
            _visit(tree, at, grid.points[g], work, first, count)
            for depth in range(grid.completes[g] + 1):
                _add_point(tree, work, depth, grid.log_weights[g, depth], first, count)
        cluster, totals = tree.member[top][first : first + count], work.totals[top]
        for j in range(cluster[count - 1] + 1):
            total += math.log(totals[j])
        for k in range(len(moments)):
            sums, out = work.sums[top + 1, k], moments[k][first:]
            for i in range(count):
                out[i], sums[i] = sums[i] / totals[cluster[i]], 0.0
        dense.fill(totals, 0.0)
    return total
