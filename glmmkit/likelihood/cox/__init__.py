"""Cox regression: the partial likelihood, frailties, and what is asked of a fit."""
