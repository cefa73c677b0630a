"""A refused number's message states the allowed range in plain words."""

import math

import pytest

from ns_envs import checks


@pytest.mark.parametrize(
    ("value", "bounds", "remedy"),
    [
        (0, {"low": 0, "above": True}, "give a finite number above 0."),
        (0, {"low": 0, "high": 1, "above": True}, "give a finite number above 0 and at most 1."),
        (-1, {"low": 0}, "give a finite number of at least 0."),
        (2, {"high": 1}, "give a finite number of at most 1."),
        (2, {"low": 0, "high": 1}, "give a finite number from 0 to 1."),
        (math.nan, {}, "give a finite number."),
    ],
)
def test_a_refused_number_is_given_its_range(value, bounds, remedy):
    with pytest.raises(ValueError) as refusal:
        checks.number("ages", value, **bounds)
    assert str(refusal.value) == f"ages={value} is not allowed: {remedy}"
