"""The fitted rows of a design: seen as new data are, or picked out to be fitted again."""

from dataclasses import replace

import numpy as np

from glmmkit.arrays import Ints
from glmmkit.errors import InputError
from glmmkit.model.design import Columns, Design
from glmmkit.model.layout import GroupLayout, Layout


def has_independent_rows(design: Design) -> bool:
    """Whether, given the random effects, each row follows the family on its own."""
    structured = any(getattr(design, name, None) is not None for name in ("residual", "survival"))
    return not structured and design.family.name != "cox"


def require_independent_rows(design: Design, feature: str) -> None:
    if not has_independent_rows(design):
        raise InputError(f"{feature} is not available for Cox models or residual covariances")


def fitted_rows(design: Design) -> Layout:
    groups = (
        GroupLayout(g.name, g.codes.astype(np.int64), g.effects.matrix) for g in design.groupings
    )
    everywhere, zi = np.ones(len(design.y), dtype=bool), design.zi and design.zi.matrix
    fixed = design.fixed.matrix
    return Layout(
        fixed, design.offset, zi, design.zi_offset, tuple(groups), ~everywhere, everywhere
    )


def one_row_each(design: Design) -> tuple[Design, Ints]:
    """The design with a row for each observation that its frequencies count, and their origins."""
    origins = np.repeat(np.arange(len(design.y)), design.frequency.astype(np.int64))
    if len(origins) == len(design.y):
        return design, origins
    return replace(taking(design, origins), frequency=np.ones(len(origins))), origins


def taking(design: Design, rows: Ints) -> Design:
    """The design on these rows. The fixed effects must still be estimable from them."""

    def columns(old: Columns) -> Columns:
        basis = old.basis[:, rows]
        values = np.linalg.eigvalsh(squares := basis @ basis.T / len(rows))
        if len(values) and values[0] < 1e-10 * values[-1]:
            raise InputError("these rows do not determine every fixed effect")
        root = np.linalg.cholesky(squares)
        matrix, basis = old.matrix.take(rows, axis=1), np.linalg.inv(root) @ basis
        return Columns(old.names, matrix, np.ascontiguousarray(basis), root.T @ old.triangle)

    groupings = []
    for grouping in design.groupings:
        used, codes = np.unique(grouping.codes[rows], return_inverse=True)
        old = grouping.effects
        effects = old._replace(matrix=old.matrix.take(rows, 1), basis=old.basis.take(rows, 1))
        groupings.append(
            grouping._replace(
                levels=grouping.levels[used], codes=codes.astype(np.uint32), effects=effects
            )
        )
    return replace(
        design,
        **{name: getattr(design, name)[rows] for name in ("y", "size", "frequency", "offset")},
        fixed=columns(design.fixed),
        groupings=tuple(groupings),
        zi=design.zi and columns(design.zi),
        zi_offset=None if design.zi_offset is None else design.zi_offset[rows],
        derived={},
    )
