import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def trial():
    """Twelve subjects in three centres, seen four times."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(12), 4)
    return pd.DataFrame(
        {
            "y": rng.normal(size=48),
            "count": rng.poisson(3, 48),
            "n": np.full(48, 20),
            "x": rng.normal(size=48),
            "age": rng.uniform(20, 60, 48),
            "arm": np.where(subject % 2, "drug", "control"),
            "visit": np.tile(["V1", "V2", "V10", "V12"], 12),
            "subject": subject + 100,
            "centre": subject // 4,
            "cured": np.tile(["no", "yes", "yes"], 16),
        }
    )
