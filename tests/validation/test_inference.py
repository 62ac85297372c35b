"""A quick sample of `python -m validation.inference`."""

import copy

import pytest

from validation.cases import read_json
from validation.inference import CASES, TOLERANCE, gaps

REFERENCES = read_json("reference/inference.json")


def test_every_case_has_its_figures():
    assert set(REFERENCES) == set(CASES)


@pytest.mark.parametrize(
    "name", ["Oats", "RatPupWeight", "ChickWeight", "Early", "ham", "warpbreaks", "bacteria"]
)
def test_the_tables_agree_with_r(name):
    assert [found for found in gaps(name, REFERENCES[name]) if not found[2] <= TOLERANCE] == []


def test_a_small_difference_is_a_miss():
    moved = copy.deepcopy(REFERENCES["ergoStool"])
    moved["kenward-roger"]["type3"]["den_df"][0] *= 1.001
    assert [table for _, table, gap in gaps("ergoStool", moved) if gap > TOLERANCE] == ["type3"]
