"""Finding the latent Gaussian nodes of a graph, and writing their terms as rows of a matrix.

A node qualifies if its prior is normal or flat, and it reaches the density only by way of constant
linear combinations that are a normal's value or mean, or a family's linear predictor.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glmmkit.arrays import Bools, Floats, Ints
from glmmkit.bayes.distributions import Distribution
from glmmkit.bayes.graph import Graph
from glmmkit.bayes.graph.plates import Plate
from glmmkit.bayes.graph.program import ONE, Kind, Operand
from glmmkit.bayes.operations import Form

Matrix = sparse.csr_array
_LARGEST_REMNANT = 3
_DEEPEST = 40  # sums of sums beyond this, such as a long recursion, would fill the rows in


@dataclass(slots=True)
class NormalRows:
    """The log-density -½ Σ weight × values[precision] × e[left] × e[right], with e = rows @ values.

    Columns are cells, and the cell ONE carries the offsets.
    """

    rows: Matrix
    left: Ints
    right: Ints
    precision: Ints
    weight: Floats
    instruction: Ints  # the term that each product comes from

    def where(self, kept: Bools) -> "NormalRows":
        terms = self.left[kept], self.right[kept], self.precision[kept], self.weight[kept]
        return NormalRows(self.rows, *terms, self.instruction[kept])


@dataclass(slots=True)
class FamilyRows:
    """Observations of one family, with η = rows @ values. Under zero inflation as many rows again
    follow, for the logit of an excess zero."""

    distribution: Distribution
    rows: Matrix
    given: Ints  # (4, rows): the cells of the response, size, dispersion and frequency


@dataclass(slots=True)
class Block:
    cells: Ints
    normal: NormalRows
    families: list[FamilyRows]


def latent_blocks(graph: Graph) -> list[Block]:
    """At most two: the nodes that are tied to a family's rows, and those that are not."""
    network = graph.network
    eligible = _eligible(graph)
    cells = graph.cells_of(eligible)
    if not len(cells):
        return []
    linear = network.kind == Kind.LINEAR
    touched = np.flatnonzero(network.downstream(network.producers(cells), linear) & graph.active)
    instruction = np.full(len(eligible), -1)
    instruction[network.owner[touched]] = touched
    expand = _Expansion(graph)
    plates = [plate for plate in graph.plates if (instruction[plate.nodes] >= 0).any()]
    try:
        normal = _normal_rows([p for p in plates if p.distribution.normal], instruction, expand)
        kinds = dict.fromkeys(p.distribution for p in plates if p.distribution.family)
        families = [_family_rows(kind, plates, instruction, expand) for kind in kinds]
    except _TooDeepError:
        return []
    return [block for block in _split(cells, normal, families) if not _is_remnant(block)]


def _is_remnant(block: Block) -> bool:
    """A node or two of a mostly nonlinear predictor do better moving with the rest of it."""
    if not block.families or len(block.cells) > _LARGEST_REMNANT:
        return False
    return any(not np.isin(one.rows.indices, [*block.cells, ONE]).all() for one in block.families)


def _eligible(graph: Graph) -> Bools:
    network = graph.network
    links = network.links
    blocking = graph.active | (graph.relevant & (network.kind == Kind.FUNCTION))
    other_use = blocking[links.reader] & (links.form & Form.PREDICTOR.value == 0)
    linear = network.kind == Kind.LINEAR
    used = network.producers(links.cell[other_use])
    used |= network.upstream(used & linear, linear)
    normal = graph.by_node(one.distribution.normal and not one.bounds for one in graph.plates)
    return graph.live & normal & ~graph.cyclic & ~np.append(used, True)[graph.nodes.birth]


class _TooDeepError(Exception):
    pass


class _Expansion:
    """Writes cells as combinations of ONE, stochastic cells and results of nonlinear functions."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.size = graph, len(graph.values)
        size = self.size
        self.sums = np.zeros(size, bool)
        rows, columns, entries = [], [], []
        for batch in graph.linear:
            assert batch.linear
            out, edges = np.asarray(batch.out), batch.edges[0]
            self.sums[out] = True
            rows += [out[edges.reader], out]
            columns += [edges.cell, np.full(len(out), ONE)]
            entries += [batch.linear[1], batch.linear[0]]
        others = np.flatnonzero(~self.sums)
        known = graph.known[others]
        rows.append(others)
        columns.append(np.where(known, ONE, others))
        entries.append(np.where(known, graph.values[others], 1.0))
        places = np.concatenate(rows), np.concatenate(columns)
        self.step = Matrix((np.concatenate(entries), places), (size, size))
        self.step.eliminate_zeros()

    def __call__(self, cells: Ints) -> Matrix:
        rows = self.step[cells]
        for _ in range(_DEEPEST):
            pending = self.sums[rows.indices] | (
                self.graph.known[rows.indices] & (rows.indices != ONE)
            )
            if not pending.any():
                return rows
            rows = rows @ self.step
        raise _TooDeepError


def _each(operand: Operand, kept: Bools) -> Ints:
    cells = operand.cells
    return np.broadcast_to(cells, (len(kept), cells.shape[1]))[kept]


def _normal_rows(plates: list[Plate], instruction: Ints, expand: _Expansion) -> NormalRows:
    columns: list[list[Ints]] = [[np.empty(0, np.int64)] for _ in range(6)]
    count = 0
    for plate in plates:
        kept = instruction[plate.nodes] >= 0
        value, mean, precision = (
            _each(one, kept) for one in (plate.value, *plate.parameters.values())
        )
        side = value.shape[1]
        rows = count + np.arange(value.size).reshape(value.shape)
        count += value.size
        # The density reads the lower triangle of a precision matrix.
        i, j = np.divmod(np.arange(side * side), side)
        precision = precision[:, np.maximum(i, j) * side + np.minimum(i, j)]
        terms = np.repeat(instruction[plate.nodes][kept], side * side)
        for column, part in zip(
            columns, (value, mean, rows[:, i], rows[:, j], precision, terms), strict=True
        ):
            column.append(part.ravel())
    value, mean, left, right, precision, terms = map(np.concatenate, columns)
    # Precisions that are multiples of one cell, or constants, are gathered under that cell or ONE.
    scaled = expand(precision)
    single = np.diff(scaled.indptr) == 1
    weight, at = (np.diff(scaled.indptr) > 0).astype(float), scaled.indptr[:-1][single]
    weight[single], precision[single] = scaled.data[at], scaled.indices[at]
    return NormalRows(expand(value) - expand(mean), left, right, precision, weight, terms)


def _family_rows(
    kind: Distribution, plates: list[Plate], instruction: Ints, expand: _Expansion
) -> FamilyRows:
    pieces = []
    for plate in (plate for plate in plates if plate.distribution is kind):
        kept = instruction[plate.nodes] >= 0
        cells = [_each(one, kept)[:, 0] for one in (plate.value, *plate.parameters.values())]
        pieces.append(cells)
    response, eta, *given, zero = np.concatenate(pieces, axis=1)
    if kind.inflated:
        return FamilyRows(kind, expand(np.append(eta, zero)), np.tile([response, *given], 2))
    return FamilyRows(kind, expand(eta), np.array([response, *given]))


def components(size: int, left: NDArray[Any], right: NDArray[Any]) -> Ints:
    """Labels of the connected components of the graph with these edges."""
    links = Matrix((np.ones(len(left), bool), (left, right)), (size, size))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _split(cells: Ints, normal: NormalRows, families: list[FamilyRows]) -> list[Block]:

    if not families:
        return [Block(cells, normal, [])]
    rows, columns = normal.rows[:, cells].nonzero()
    size = len(cells)
    left = np.concatenate([columns, size + normal.left])
    right = size + np.concatenate([rows, normal.right])
    label = components(size + normal.rows.shape[0], left, right)
    tied = np.isin(label, label[np.concatenate([one.rows[:, cells].indices for one in families])])
    blocks = [Block(cells[tied[:size]], normal.where(tied[size + normal.left]), families)]
    if not tied[:size].all():
        blocks.append(Block(cells[~tied[:size]], normal.where(~tied[size + normal.left]), []))
    return blocks
