"""What users can ask of the iterations, chiefly for studies that compare algorithms."""

from typing import NamedTuple

TOLERANCE = 1e-10  # of predicted gain: estimates are then within 1e-5 standard errors
STUCK_GAIN = 1e-6  # what may be left to gain when rounding stops all progress


class Iteration(NamedTuple):
    # False gives the textbook algorithm, with no secants, expansion, extrapolation or restarts.
    accelerate: bool = True
    tolerance: float = TOLERANCE  # the log-likelihood that a scoring step must promise to gain
    max_iterations: int | None = None  # None for the method's own cap
