"""Subjects laid out as arrays: batches of equal length, in which patterns share a covariance.

Random effects that stay within a subject are *inner*, and join its covariance. The others span
subjects, and join the columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmmkit.arrays import Floats, Ints
from glmmkit.latent.layout import Layout
from glmmkit.likelihood.spanning import Spanning
from glmmkit.model.design import Residual

_BATCH_CELLS = 2_000_000  # about the largest array that a batch makes


class Batch(NamedTuple):
    """`rows` and `pattern` run over subjects, sorted by pattern; the others over patterns."""

    rows: Ints  # (subjects, visits)
    pattern: Ints
    counts: Ints  # of subjects
    position: Floats  # (patterns, visits)
    variance: Ints
    inner: Floats  # (patterns, entries of Ψ, visits, visits): the slopes of ZΨZ'


class Table(NamedTuple):
    """A batch's columns [Z X y]. Each subject holds only the columns of Z that it touches."""

    values: Floats  # (subjects, visits, columns)
    places: Ints | None  # (subjects, columns): where they belong in the whole; None without Z
    pattern: Ints

    def total(self, left: Floats, right: Floats, size: int) -> Floats:
        """Σ left'right over subjects, as a matrix over all `size` columns."""
        if self.places is None:
            return left.reshape(-1, size).T @ right.reshape(-1, size)
        cells = self.places[:, :, None] * size + self.places[:, None]
        sums = np.bincount(cells.ravel(), (left.mT @ right).ravel(), size**2)
        return np.asarray(sums, float).reshape(size, size)

    def local(self, matrix: Floats) -> Floats:
        """Each subject's part of a matrix over all the columns."""
        return (
            matrix if self.places is None else matrix[self.places[:, :, None], self.places[:, None]]
        )

    def by_pattern(self, by_subject: Floats) -> Floats:
        return np.add.reduceat(by_subject, np.flatnonzero(np.diff(self.pattern, prepend=-1)))


def lies_within(inner: Ints, outer: Ints) -> bool:
    parent = np.empty(inner.max() + 1, np.int64)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())


def _distinct(keys: Floats) -> Ints:
    """Number the distinct rows of a matrix."""
    codes = np.zeros(len(keys), np.int64)
    for column in keys.T[np.ptp(keys, axis=0) > 0]:
        own, values = pd.factorize(column)
        codes = pd.factorize(codes * len(values) + own)[0]
    return codes


def batches_of(
    residual: Residual, subject: Ints, layout: Layout | None, inner: Ints, width: int
) -> Iterator[Batch]:
    """`inner` lists the inner entries of Ψ. `width` is about the cells needed for each row."""
    order = np.lexsort((residual.variance, residual.position, subject))
    sizes = np.bincount(subject)
    starts, parameters = np.cumsum(sizes) - sizes, len(residual.parameters) + len(inner)
    pairs = layout.entries[inner].tolist() if layout else []
    for size in np.unique(sizes).tolist():
        rows = order[starts[sizes == size][:, None] + np.arange(size)]
        keys = [residual.position[rows], residual.variance[rows]]
        for a in {a for a, _ in pairs} if layout else ():
            assert layout
            levels = layout.codes[layout.grouping[a]][rows]
            keys += [
                np.round(layout.z[a][rows], 14),
                (levels[:, :, None] == levels[:, None]).argmax(2),
            ]
        pattern = _distinct(np.hstack(keys))
        by_pattern = np.argsort(pattern, kind="stable")
        rows, pattern = rows[by_pattern], pattern[by_pattern]
        cost = (pattern * parameters * size + np.arange(len(rows)) * width) * size // _BATCH_CELLS
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(cost)) + 1):
            own = pattern[part] - pattern[part[0]]
            example = rows[part][np.flatnonzero(np.diff(own, prepend=-1))]
            slopes = np.empty((len(example), len(pairs), size, size))
            for k, (a, b) in enumerate(pairs):
                assert layout
                levels = layout.codes[layout.grouping[a]][example]
                half = layout.z[a][example][:, :, None] * layout.z[b][example][:, None]
                half *= levels[:, :, None] == levels[:, None]
                slopes[:, k] = half if a == b else half + half.mT
            position, variance = residual.position[example], residual.variance[example]
            yield Batch(rows[part], own, np.bincount(own), position, variance, slopes)


def table_of(batch: Batch, columns: Floats, spanning: Spanning) -> Table:
    """`columns` are X and y, as (rows, columns)."""
    rows, layout, values, places = batch.rows, spanning.layout, [], []
    if not spanning.size:
        return Table(columns[rows], None, batch.pattern)
    for a, span in spanning.span.items():
        z = layout.z[a][rows][:, :, None]
        levels = span.start + layout.codes[layout.grouping[a]][rows].astype(np.int64)
        changes = (levels != levels[:, :1]).any()  # then each visit has a column of its own
        values.append(z * np.eye(rows.shape[1]) if changes else z)
        places.append(levels if changes else levels[:, :1])
    places.append(np.tile(spanning.size + np.arange(columns.shape[1]), (len(rows), 1)))
    return Table(np.concatenate([*values, columns[rows]], axis=2), np.hstack(places), batch.pattern)


def condensed(table: Table) -> Table:
    """Replace each pattern's subjects by as few as have the same cross-products."""
    if table.places is not None:
        return table
    counts, shape = np.bincount(table.pattern), table.values.shape[1:]
    many = np.flatnonzero(counts > 24)
    few = ~np.isin(table.pattern, many)
    values, pattern = [table.values[few]], [table.pattern[few]]
    for own in many:
        flat = table.values[table.pattern == own].reshape(counts[own], -1)
        sizes = np.sqrt(np.square(flat).mean(axis=0)).reshape(shape).max(axis=0) + 1e-300
        _, spread, axes = np.linalg.svd(
            (flat.reshape(-1, *shape) / sizes).reshape(flat.shape), False
        )
        kept = (spread[:, None] * axes)[spread >= 1e-13 * spread[0]]
        values.append(kept.reshape(-1, *shape) * sizes)
        pattern.append(np.full(len(kept), own))
    order = np.argsort(np.concatenate(pattern), kind="stable")
    return Table(np.concatenate(values)[order], None, np.concatenate(pattern)[order])
