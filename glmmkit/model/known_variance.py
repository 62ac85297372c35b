"""Effects whose sampling variances are known: the normal family with σ² held at 1."""

from dataclasses import replace

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.model.families import gaussian
from glmmkit.model.families.family import Four
from glmmkit.model.formula.terms import Variable
from glmmkit.model.frame import Frame
from glmmkit.model.response import require
from glmmkit.numerics.jit import inline


@inline
def slopes(y: float, size: float, eta: float, unused: float) -> Four:
    return gaussian.slopes(y, size, eta, 1.0)


@inline
def constant(y: float, size: float, eta: float, unused: float) -> Four:
    return gaussian.constant(y, size, eta, 1.0)[0], 0.0, 0.0, 0.0


def _draw(rng: np.random.Generator, eta: Floats, size: Floats, unused: float) -> Floats:
    return gaussian.GAUSSIAN.draw(rng, eta, size, 1.0)


KNOWN_VARIANCE = replace(
    gaussian.GAUSSIAN, slopes=slopes, constant=constant, draw=_draw, dispersion=None
)


def read_precisions(frame: Frame, variances: Variable) -> Floats:
    values = frame.numbers(variances)
    require(values > 1e-280, values, frame, "the known variance", "it must be positive")
    return 1.0 / values
