"""Predictions from a fit."""

from typing import Any

import numpy as np
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.model.estimates import Estimates
from glmmkit.model.model import Model


def predict(model: Model, estimates: Estimates, new_data: Any = None) -> Floats:
    """The mean response of each row in its own group; a new group counts as a typical one."""
    design, count = model.design, len(model.design.fixed.names)
    if new_data is None:
        fixed, offset, zi_offset = design.fixed.matrix, design.offset, design.zi_offset
        zi, estimable = design.zi and design.zi.matrix, True
        groups = [(g.codes.astype(np.int64), g.effects.matrix) for g in design.groupings]
    else:
        fixed, offset, zi, zi_offset, laid_out, _, estimable = model.layout(new_data)
        groups = [(g.codes, g.effects) for g in laid_out]
    eta = offset + estimates.coefficients[:count] @ fixed
    for (codes, z), effects in zip(groups, estimates.effects(), strict=True):
        eta += (codes >= 0) * np.einsum("ia,ai->i", effects.estimate[codes], z)
    mean = design.family.mean(eta)
    if zi is not None:
        mean = mean * special.expit(-(zi_offset + estimates.coefficients[count:] @ zi))
    return np.where(estimable, mean, np.nan)
