"""Gaussian models whose residuals correlate within subjects, or vary by group."""
