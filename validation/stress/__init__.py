"""Seeded random problems that are hard to fit, and the search for a better point than ours."""
