"""Gibbs sampling on a directed graph, built from a formula, BUGS text or Python."""
