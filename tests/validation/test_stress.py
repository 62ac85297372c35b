"""A quick sample of the random problems."""

from validation.stress.__main__ import peer_estimates
from validation.stress.judge import judge


def test_no_fit_crashes_fails_or_falls_short():
    peers = peer_estimates()
    verdicts = [v for seed in range(60) for v in judge(seed, peers[seed], mcem=seed < 15)]
    assert [v for v in verdicts if v.is_short or v.status in ("crashed", "not_converged")] == []
    assert {v.status for v in verdicts} >= {"converged", "boundary", "separated"}
