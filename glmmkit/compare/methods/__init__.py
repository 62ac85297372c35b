"""One model by every method, and a verdict on whether they agree."""
