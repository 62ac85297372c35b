"""What users can ask of the iterations, chiefly for studies that compare algorithms."""

from typing import NamedTuple

from glmmkit.likelihood.ascent import TOLERANCE


class Iteration(NamedTuple):
    # False gives the textbook algorithm: no secant corrections, expansion, extrapolation or restarts.
    accelerate: bool = True
    tolerance: float = TOLERANCE  # the log-likelihood that a scoring step must promise to gain
    max_iterations: int | None = None  # None for the method's own cap
