"""From statements and data to a graph of instructions over one vector of cells."""

from glmmkit.bayes.graph.build import build_graph
from glmmkit.bayes.graph.graph import Graph

__all__ = ["Graph", "build_graph"]
