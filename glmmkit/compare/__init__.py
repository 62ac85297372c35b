"""Cross-checks of the methods on one model, and simulation studies."""
