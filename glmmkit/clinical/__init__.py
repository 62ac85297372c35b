"""Whole analyses, each a thin use of `fit`: survival, meta-analysis and bioequivalence."""
