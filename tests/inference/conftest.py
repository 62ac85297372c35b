import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def trial():
    """24 subjects in three arms, seen at up to six visits, by one of five raters."""
    rng = np.random.default_rng(1)
    rows = [(f"s{i}", "ABC"[i % 3], f"V{v + 1}") for i in range(24) for v in range(6)]
    frame = pd.DataFrame(rows, columns=["id", "arm", "visit"])
    n, own = len(frame), np.repeat(rng.normal(size=24), 6)
    frame = frame.assign(x=rng.normal(size=n), w=rng.uniform(0.5, 2, n), k=rng.integers(1, 4, n))
    frame["rater"] = rng.choice(list("pqrst"), n)
    frame["y"] = own + frame.x + 0.7 * (frame.rater == "p") + rng.normal(size=n)
    frame["count"] = rng.poisson(np.exp(1 + 0.5 * own + 0.2 * frame.x))
    frame["inflated"] = frame["count"] * (rng.random(n) > 0.3)
    frame["event"] = (frame.y > 0).astype(int)
    return frame[rng.random(n) > 0.12]


@pytest.fixture(scope="session")
def dense():
    """The derivatives of V in each variance of a model of random intercepts, and V itself."""

    def matrices(fit):
        design = fit.model.design
        parts = [np.equal.outer(g.codes, g.codes) * 1.0 for g in design.groupings]
        parts.append(np.diag(1 / design.size))
        return parts, np.tensordot(fit.table.estimate.to_numpy()[-len(parts) :] ** 2, parts, 1)

    return matrices
