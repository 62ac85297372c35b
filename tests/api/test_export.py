"""Exported files, read back as JAGS' dialect. validation/export_to_jags.py runs them in JAGS."""

import numpy as np
import pytest

import glmmkit as gk


@pytest.mark.parametrize(
    ("data", "formula", "options"),
    [
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", {}),
        ("hearts", "count ~ phase", {"family": "negbin", "zi": "~ 1"}),
    ],
)
def test_the_files_give_the_posterior_of_the_fit(data, formula, options, tmp_path):
    data = f"example:{data}"
    ours = gk.fit(formula, data, method="gibbs", draws=2000, seed=1, **options).table
    gk.export_bugs(formula, data, folder=tmp_path, **options)
    files = tmp_path / "model.bug", tmp_path / "data.R", sorted(tmp_path.glob("inits*"))
    again = gk.bugs(*files, "parameter", dialect="jags", draws=4000, seed=2).table[:-1]
    errors = np.hypot(ours.mc_error.to_numpy(), again.mc_error.to_numpy())
    assert np.all(np.abs(ours.estimate.to_numpy() - again.estimate.to_numpy()) < 4 * errors)
    np.testing.assert_allclose(ours.q75 - ours.q25, again.q75 - again.q25, rtol=0.15)
