"""What can still be said of a coefficient whose estimate is infinite: a test, and one limit."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, combinations, product

import numpy as np
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.methods import Settings, estimate
from glmmkit.model.design import Columns, Design
from glmmkit.model.estimates import Estimates
from glmmkit.model.model import Model
from glmmkit.numerics.orthogonal import orthogonalise

_CUTOFF = float(special.chdtri(1, 0.05))
_FAR = 30.0  # on the scale of the link: a coefficient that is free this far has no limit
_CELLS_SHOWN = 6


def holding(design: Design, position: int, value: float) -> Design:
    """The design with one coefficient held at `value`, as an offset."""
    in_zi = position >= len(design.fixed.names)
    columns = design.zi if in_zi and design.zi else design.fixed
    own = position - in_zi * len(design.fixed.names)
    matrix = np.delete(columns.matrix, own, axis=0)
    basis, triangle, *_ = orthogonalise(matrix, intercept=False)
    rest = Columns(columns.names[:own] + columns.names[own + 1 :], matrix, basis, triangle)
    parameters = design.parameters[:position] + design.parameters[position + 1 :]
    design, held = replace(design, parameters=parameters, derived={}), value * columns.matrix[own]
    if in_zi and design.zi_offset is not None:
        return replace(design, zi=rest, zi_offset=design.zi_offset + held)
    return replace(design, fixed=rest, offset=design.offset + held)


def unbounded_columns(
    design: Design, estimates: Estimates, settings: Settings
) -> dict[str, Floats]:
    """Likelihood-ratio p and profile limits, in place of Wald's, which are useless there."""
    columns = {name: np.full(len(design.parameters), np.nan) for name in ("lower", "upper", "p")}
    if estimates.unbounded is None:
        return {}
    settings = Settings(quadrature=settings.quadrature)
    matrix = [*design.fixed.matrix, *(design.zi.matrix if design.zi else ())]
    for position in np.flatnonzero(estimates.unbounded).tolist():

        def deviance(value: float, position: int = position) -> float:
            held = estimate(holding(design, position, value), "fisher", settings)
            return max(2 * (estimates.loglik - held.loglik), 0.0)

        stand_in = estimates.coefficients[position]
        unit = math.copysign(1 / np.abs(matrix[position]).max(), stand_in)
        at_zero = deviance(0.0)
        columns["p"][position] = special.chdtrc(1, at_zero)
        limits = sorted([_limit(deviance, at_zero, unit, stand_in), unit * math.inf])
        columns["lower"][position], columns["upper"][position] = limits
    return columns


def _limit(deviance: Callable[[float], float], at_zero: float, unit: float, end: float) -> float:
    """Where the profile deviance, which falls in the direction of `unit`, crosses the cutoff."""
    from scipy.optimize import brentq

    stride, near = (unit if at_zero > _CUTOFF else -unit), 0.0
    while abs(near) < max(_FAR * abs(unit), abs(end)):
        far = near + stride
        if (deviance(far) > _CUTOFF) != (at_zero > _CUTOFF):
            return brentq(lambda value: deviance(value) - _CUTOFF, near, far, xtol=1e-6 * abs(unit))
        near, stride = far, 1.5 * stride
    return -unit * math.inf


def separated_cells(model: Model, estimates: Estimates) -> str:
    """Which rows are fitted perfectly, named by the levels of factors where those explain it."""
    perfect = estimates.perfect_rows
    assert perfect is not None
    unexplained, cells = perfect.copy(), []
    matrix, names, levels = model.design.fixed.matrix, model.design.fixed.names, model.levels
    indicators: list[dict[str, np.ndarray]] = []
    for term in model.terms:
        own = matrix[list(term.columns)]
        if len(term.variables) == 1 and len(own) and np.isin(own, (0, 1)).all():
            variable = term.variables[0]
            if variable in levels:
                named = {names[j]: matrix[j] == 1 for j in term.columns}
                rest = [
                    label
                    for level in levels[variable]
                    if (label := f"{variable}[{level}]") not in named
                ]
                indicators.append(named | ({rest[0]: ~own.any(axis=0)} if len(rest) == 1 else {}))
            else:
                indicators.append({f"{variable} = {value}": own[0] == value for value in (0, 1)})
    candidates = [item for factor in indicators for item in factor.items()]
    touching = [
        [item for item in factor.items() if perfect[item[1]].any()] for factor in indicators
    ]
    pairs = (
        (f"{a} with {b}", first & second)
        for one, other in combinations(touching, 2)
        for (a, first), (b, second) in product(one, other)
    )
    for label, rows in chain(candidates, pairs):
        if unexplained[rows].any() and perfect[rows].all():
            zeros = not model.design.y[rows].any()
            cells.append(f"{label} ({rows.sum():,} rows, {'all zero' if zeros else 'all events'})")
            unexplained &= ~rows
        if not unexplained.any():
            break
    if unexplained.any():
        cells.append(f"{unexplained.sum():,} rows that the covariates set apart")
    more = len(cells) - _CELLS_SHOWN
    return "; ".join(cells[:_CELLS_SHOWN]) + (f"; and {more} more" if more > 0 else "")
