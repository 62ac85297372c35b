"""Simulation studies: a plan, its replicates, and their summaries."""
