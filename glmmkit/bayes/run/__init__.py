"""Running chains on a graph: their starts, their sweeps, and what is kept of them."""

from glmmkit.bayes.run.run import Run, sample

__all__ = ["Run", "sample"]
