import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def unbalanced():
    """Groups g within `top`, crossed with h, and a response of each kind."""
    rng, rows = np.random.default_rng(5), 150
    g, h, (x, w) = (
        rng.integers(18, size=rows),
        rng.integers(6, size=rows),
        rng.normal(size=(2, rows)),
    )
    eta = 0.3 + 0.5 * x + rng.normal(size=18)[g] * (0.7 + 0.3 * x) + 0.5 * rng.normal(size=6)[h]
    return pd.DataFrame(
        {
            "g": g,
            "top": g // 3,
            "h": h,
            "x": x,
            "w": w,
            "weight": rng.uniform(0.5, 3, rows),
            "copies": rng.integers(1, 4, rows),
            "normal": eta + rng.normal(size=rows),
            "binary": (rng.logistic(size=rows) < eta) * 1,
            "count": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)) * (rng.random(rows) > 0.2),
            "positive": rng.gamma(3, np.exp(eta) / 3),
        }
    )
