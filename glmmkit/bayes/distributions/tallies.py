"""How the terms that hold a Dirichlet or Wishart node report their sufficient statistics.

The sampler writes a mark into each cell of the node and recomputes the copies of them. A term then
sees whether its argument is that node, which under a stochastic index changes from sweep to sweep.
"""

from enum import IntEnum

from glmmkit.arrays import Floats
from glmmkit.numerics.jit import inline
from glmmkit.numerics.native import Pointer

_MARK = -(2.0**600)


class Tally(IntEnum):
    SIZE = 0  # the cells of the node
    SPOILT = 1  # 1 once a term has taken only a part of it, and conjugacy fails
    COUNT = 2  # a Wishart's degrees of freedom
    SUMS = 3  # from here, a statistic for each cell


@inline
def mark(position: int) -> float:
    return _MARK * (position + 1)


@inline
def position(marked: float) -> int:
    return int(marked / _MARK) - 1


@inline
def is_marked(value: float) -> bool:
    return value <= _MARK


@inline
def takes_simplex(out: Pointer, p: Floats) -> bool:
    """Whether `p` is the whole node in order, with at most zeros between."""
    seen = others = 0
    for k in range(len(p)):
        if p[k] == mark(seen):
            seen += 1
        elif p[k] != 0.0:
            others += 1
            if is_marked(p[k]):
                out[Tally.SPOILT.value] = 1.0
    whole = seen == out[Tally.SIZE.value] and not others
    if seen and not whole:
        out[Tally.SPOILT.value] = 1.0
    return whole


@inline
def takes_matrix(out: Pointer, matrix: Floats) -> bool:
    matches = marked = 0
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matches += matrix[i, j] == mark(i * len(matrix) + j)
            marked += is_marked(matrix[i, j])
    whole = matches == matrix.size == out[Tally.SIZE.value]
    if marked and not whole:
        out[Tally.SPOILT.value] = 1.0
    return whole
