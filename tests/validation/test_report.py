"""The validation report and the benchmark can both fail."""

import math

import pytest

from validation import __main__ as report
from validation.benchmarks.contests import same_fit
from validation.benchmarks.table import Row
from validation.suites import Check, Gap


@pytest.mark.parametrize(("difference", "status"), [(0.5, 0), (-2, 1), (math.nan, 1)])
def test_a_miss_sets_the_exit_status(tmp_path, monkeypatch, difference, status):
    gaps = [Gap("first", 0.1, 1), Gap("second", difference, 1)]
    checks = [Check("a|b", "fisher", "R", lambda: gaps), Check("absent", "bugs", "R", None)]
    monkeypatch.setattr(report, "SUITES", {"one": lambda options: checks})
    (page := tmp_path / "page.md").write_text("<!-- one -->\nold\n<!-- end one -->\n")
    assert report.main(["--markdown", str(page), "--html", str(tmp_path / "page.html")]) == status
    assert r"| a\|b | fisher | R | second |" in page.read_text()
    assert "outside files: absent" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_benchmark_ratio_is_to_the_best_peer_with_the_same_answer():
    ours = {"estimate": [1.0], "se": [0.1], "loglik": -5.0}
    assert same_fit(ours, ours | {"estimate": [1.001]})
    assert not same_fit(ours, ours | {"estimate": [1.02]})
    assert not same_fit(ours, ours | {"loglik": -6.0})
    assert Row("fit", "ms", 4, 4, {"a": 2, "b": 40}, 2).verdict == "behind"
    assert Row("draws", "ESS/s", 120, 120, {"a": 2, "b": 40}, 5).ratio(120) == 3
