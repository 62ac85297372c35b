"""Seeded data for the workloads that are larger than any public table, and for simulation loops."""

import numpy as np
import pandas as pd

REPLICATES = 200


def slopes(rows: int) -> pd.DataFrame:
    """Shuffled rows, about 20 to a group, with a random intercept and slope."""
    generator = np.random.default_rng(1)
    group = generator.integers(rows // 20, size=rows)
    intercept, slope = generator.normal(size=(2, rows // 20))
    x1, x2, x3, y = generator.normal(size=(4, rows))
    y += 1 + intercept[group] + 0.2 * x3 - 0.3 * x2
    y += x1 * (0.5 + 0.5 * slope + 0.15 * intercept)[group]
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "x3": x3, "g": group}, copy=False)


def counts(rows: int) -> pd.DataFrame:
    generator = np.random.default_rng(2)
    group = generator.integers(rows // 20, size=rows)
    x1, x2 = generator.normal(size=(2, rows))
    eta = 0.5 + 0.3 * x1 - 0.2 * x2 + generator.normal(0, 0.5, rows // 20)[group]
    return pd.DataFrame({"y": generator.poisson(np.exp(eta)), "x1": x1, "x2": x2, "g": group})


def _replicated(responses: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    drawn = {f"replicate{number}": y for number, y in enumerate(responses)}
    return pd.DataFrame({"y": responses[0], **columns, **drawn})


def slope_replicates() -> pd.DataFrame:
    generator = np.random.default_rng(3)
    group, x = np.repeat(np.arange(20), 15), generator.normal(size=300)
    intercept, slope = generator.normal(size=(2, REPLICATES, 20))[:, :, group]
    mean = 1 + intercept + x * (0.5 + 0.5 * slope + 0.15 * intercept)
    return _replicated(generator.normal(mean), x=x, g=group)


def pair_replicates() -> pd.DataFrame:
    generator = np.random.default_rng(4)
    group, x = np.repeat(np.arange(50), 2), np.tile([0.0, 1.0], 50)
    eta = 1 + 0.3 * x + generator.normal(0, 0.7, (REPLICATES, 50))[:, group]
    return _replicated(generator.poisson(np.exp(eta)), x=x, g=group)
