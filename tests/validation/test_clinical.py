"""Most of `python -m validation.clinical`."""

import copy

import pytest

from validation.clinical import CASES, REFERENCES, check, methods_of

QUICK = [name for name in CASES if name not in ("bcg-exact", "crossover", "crossover-dropouts")]


@pytest.mark.parametrize(("name", "method"), [(n, m) for n in QUICK for m in methods_of(n)])
def test_the_analysis_agrees_with_its_reference(name, method):
    gaps = check(name, method)
    assert len(gaps) >= 3
    assert [gap for gap in gaps if not gap.agrees] == []


def test_a_small_difference_is_a_miss():
    moved = copy.deepcopy(REFERENCES["lung"])
    moved["se"][1] *= 1 + 2e-6
    moved["zph"][0] *= 1 + 2e-6
    assert [gap.quantity for gap in check("lung", "fisher", moved) if not gap.agrees] == [
        "se",
        "zph",
    ]
