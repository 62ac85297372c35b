"""Grouping factors, their random effects, and whether the data can tell these apart."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmkit.arrays import Floats, Indices, Ints
from glmmkit.errors import InputError
from glmmkit.model.coding import Coding
from glmmkit.model.design import Columns, Grouping
from glmmkit.model.factors import (
    Factor,
    labels_of,
    positions_in,
    rank_integers,
    without_unused,
)
from glmmkit.model.formula.terms import RandomFactor, RandomTerm, Variable
from glmmkit.model.formula.values import as_factor
from glmmkit.model.frame import Frame
from glmmkit.model.limits import MAX_EFFECTS, check_size
from glmmkit.model.predictors import Coded, Coder
from glmmkit.numerics.orthogonal import orthogonalise


class GroupCoding(NamedTuple):
    """What lays out a grouping for new data."""

    factor: RandomFactor
    levels: tuple[NDArray[Any], ...]  # of each part
    cells: tuple[Ints, ...]  # as each further part is crossed in, the combinations that occur
    codings: tuple[Coding, ...]  # of each term

    def codes(self, frame: Frame) -> Ints:
        """Each row's fitted level, or -1."""
        codes, *others = (
            positions_in(labels_of(levels), _part(frame, self.factor, position))
            for position, levels in enumerate(self.levels)
        )
        for other, levels, cells in zip(others, self.levels[1:], self.cells, strict=True):
            cell = np.where((codes < 0) | (other < 0), -1, codes * len(levels) + other)
            codes = np.minimum(cells.searchsorted(cell), len(cells) - 1)
            codes[cells[codes] != cell] = -1
        return codes


def _part(frame: Frame, factor: RandomFactor, position: int) -> Factor:
    value = frame.value(factor.parts[position])
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise InputError(f"{factor.parts[position].label} has several columns and cannot group")
    return as_factor(value)


def _text(levels: NDArray[Any]) -> NDArray[Any]:
    return np.array(labels_of(levels), dtype=object)


def _levels(frame: Frame, factor: RandomFactor) -> tuple[Indices, NDArray[Any], GroupCoding]:
    parts = []
    for position, variable in enumerate(factor.parts):
        part = _part(frame, factor, position)
        parts.append(without_unused(part) if part is frame.value(variable) else part)
    first = parts[0].codes
    codes = first.view(np.uint32) if first.itemsize == 4 else first.astype(np.uint32)
    labels, all_cells = parts[0].levels, []
    for part in parts[1:]:
        count = len(part.levels)
        codes, cells = rank_integers(codes.astype(np.int64) * count + part.codes)
        labels = (_text(labels) + ":")[cells // count] + _text(part.levels)[cells % count]
        all_cells.append(cells)
    return codes, labels, GroupCoding(factor, tuple(p.levels for p in parts), tuple(all_cells), ())


def crossed_levels(frame: Frame, parts: tuple[Variable, ...]) -> tuple[Ints, list[str]]:
    """Each row's combination of some factors, and the labels of the combinations that occur."""
    if not parts:
        return np.zeros(frame.n, np.int64), [""]
    codes, labels, _ = _levels(frame, RandomFactor("", parts, ()))
    return codes.astype(np.int64), labels_of(labels)


def _term_effects(term: RandomTerm, coded: Coded) -> tuple[Columns, tuple[int, ...]]:
    """A term's effects, and the sizes of its blocks."""
    if coded.aliasing:
        raise InputError(
            f"in {term.text} the effect {coded.aliased[0]} is zero or a combination of the "
            "others, so its variance cannot be estimated; remove it"
        )
    names, matrix, _, _ = columns = coded.columns
    if term.correlated or len(names) == 1:
        return columns, (len(names),)
    sizes = np.sqrt(np.square(columns.triangle).sum(axis=0))
    alone = Columns(names, matrix, matrix / sizes[:, None], np.diag(sizes))
    return alone, (1,) * len(names)


def _joined(parts: list[Columns]) -> Columns:
    names = tuple(name for part in parts for name in part.names)
    check_size(len(names), parts[0].matrix.shape[1])
    triangle, start = np.zeros((len(names), len(names))), 0
    for part in parts:
        stop = start + len(part.names)
        triangle[start:stop, start:stop], start = part.triangle, stop
    matrix = np.concatenate([part.matrix for part in parts])
    return Columns(names, matrix, np.concatenate([part.basis for part in parts]), triangle)


def lower_triangle(blocks: tuple[int, ...]) -> list[tuple[int, int]]:
    """The places of the variances and covariances within blocks, row by row."""
    places, start = [], 0
    for size in blocks:
        places += [(i, j) for i in range(start, start + size) for j in range(start, i + 1)]
        start += size
    return places


def _repeats_a_variance(effects: Columns, blocks: tuple[int, ...]) -> bool:
    """Whether two settings of the blocks' covariances give the same covariance of the data.

    Effects of different blocks may be linearly dependent without that: (1 | g) + (0 + f || g).
    """
    if len(set(effects.names)) < len(effects.names):
        return True
    basis, _, aliased, _ = orthogonalise(effects.basis, intercept=False)
    if not aliased:
        return False
    coordinates = effects.basis @ basis.T / basis.shape[1]
    shares = [np.outer(coordinates[i], coordinates[j]) for i, j in lower_triangle(blocks)]
    return np.linalg.matrix_rank([(s + s.T).ravel() for s in shares], tol=1e-8) < len(shares)


def build_grouping(coder: Coder, factor: RandomFactor) -> tuple[Grouping, GroupCoding]:
    codes, labels, coding = _levels(coder.frame, factor)
    if len(labels) < 2:
        raise InputError(
            f"the grouping factor {factor.name} has the one level {labels_of(labels)[0]!r} in the "
            "rows that are used, and a variance needs several; remove its random term"
        )
    prepared = [coder.coding(term.effects) for term in factor.terms]
    codings = tuple([term_coding for term_coding, _ in prepared])
    if (count := sum([len(term_coding.names) for term_coding in codings])) > MAX_EFFECTS:
        raise InputError(
            f"each level of {factor.name} would have {count} random effects, over the limit "
            f"of {MAX_EFFECTS}; for one variance across a factor f write (1 | {factor.name}:f)"
        )
    parts: list[Columns] = []
    blocks: tuple[int, ...] = ()
    for term, (term_coding, values) in zip(factor.terms, prepared, strict=True):
        columns, sizes = _term_effects(term, coder.columns(term_coding, values))
        parts.append(columns)
        blocks += sizes
    effects = parts[0] if len(parts) == 1 else _joined(parts)
    if len(parts) > 1 and _repeats_a_variance(effects, blocks):
        raise InputError(
            f"the terms {' and '.join(term.text for term in factor.terms)} repeat a random effect "
            f"of {factor.name}; keep one, or start the later ones with 0 +"
        )
    grouping = Grouping(factor.name, labels, codes, effects, blocks)
    return grouping, GroupCoding(factor, coding.levels, coding.cells, codings)


def determines(finer: Ints | Indices, coarser: Indices) -> bool:
    """Whether each code in `finer` occurs with just one code in `coarser`."""
    parent = np.empty(finer.max() + 1, np.uint32)
    parent[finer] = coarser
    return bool((parent[finer] == coarser).all())


def is_nested(inner: Grouping, outer: Grouping) -> bool:
    return len(inner.levels) >= len(outer.levels) and determines(inner.codes, outer.codes)


def check_distinct(groupings: tuple[Grouping, ...]) -> None:
    """Refuse the same effect on two factors that divide the rows in the same way."""
    for first, second in combinations(groupings, 2):
        if len(first.levels) == len(second.levels) and is_nested(first, second):
            effects = _joined([first.effects, second.effects])
            if _repeats_a_variance(effects, first.blocks + second.blocks):
                raise InputError(
                    f"{first.name} and {second.name} divide the rows into the same groups, so "
                    "their variances cannot be told apart; keep one of them"
                )


def _mimics_residual(grouping: Grouping, counts: Floats) -> bool:
    """Whether the identity is a combination of the matrices Z_i Z_j' + Z_j Z_i' that the blocks'
    covariances multiply. Their inner products need only each level's Z'Z."""
    basis, count = grouping.effects.basis, len(grouping.levels)
    squares = np.array(
        [[np.bincount(grouping.codes, a * b * counts, count) for b in basis] for a in basis]
    )
    places = lower_triangle(grouping.blocks)
    rows, columns = np.transpose(places)
    gram = np.array(
        [
            (squares[i, rows] * squares[j, columns] + squares[i, columns] * squares[j, rows]).sum(1)
            for i, j in places
        ]
    )
    traces = squares[rows, columns].sum(axis=1)
    explained = 2 * traces @ np.linalg.lstsq(gram, traces, rcond=1e-12)[0]
    return bool(explained > counts.sum() * (1 - 1e-9))


def check_against_residual(grouping: Grouping, counts: Floats, n: float) -> None:
    """A Gaussian model has a residual for each of its `n` observations already."""
    levels = len(grouping.levels)
    if levels * sum(grouping.blocks) >= n and (
        levels * max(grouping.blocks) >= n or _mimics_residual(grouping, counts)
    ):
        raise InputError(
            f"{grouping.name} has {levels * sum(grouping.blocks)} random effects for {n:.0f} "
            "observations, so they cannot be told from the residual; "
            + ("remove its term" if levels >= n else f"try (1 | {grouping.name})")
        )
