import math

import numpy as np
import pytest

from ns_bench.reproduce import sw_ucrl2_cw


@pytest.mark.parametrize("tau", [1000, 4000])
def test_the_diameter_blows_up_without_widening(tau):
    found = sw_ucrl2_cw.estimated_diameters(4 * tau)
    # In each state one action crossed once in tau + 1 tries, and the other never in tau - 1.
    radius = 2 * math.sqrt(2 * 2 * math.log(4 * (4 * tau) ** 2))
    crossing = max(radius / 2 / math.sqrt(tau - 1), 1 / (tau + 1) + radius / 2 / math.sqrt(tau + 1))
    assert found == pytest.approx((tau + 1, 1 / crossing, 1 / (crossing + 0.1)))


@pytest.mark.parametrize(
    ("drift", "gain", "spread", "holds"),
    [
        (("slow", "slow"), 16, 0.1, True),
        (("slow", "slow"), 14, 0.1, False),
        (("slow", "slow"), 16, 1, None),
        (("slow", "fast"), 10, 0.1, True),
    ],
)
def test_a_gain_over_the_better_baseline_must_clear_three_quarters_of_the_claim(drift, gain, spread, holds):
    totals = {
        "borl": 100 + gain + spread * np.array([-1, 0, 1]),
        "ucrl2": [50] * 3,
        "restart-ucrl2": [100] * 3,
    }
    earned = {("paper", name): np.array(total)[:, None] for name, total in totals.items()}
    claim = sw_ucrl2_cw.advantage(earned, drift, "paper", "borl")
    half = 4.302653 * spread / math.sqrt(3)  # Student's t with two degrees of freedom
    assert claim.ours == pytest.approx((gain, gain - half, gain + half))
    assert claim.holds == holds


def test_the_defaults_win_under_slow_rewards_alone_and_the_diameter_claims_hold(tmp_path, monkeypatch):
    tables = []
    monkeypatch.setattr(sw_ucrl2_cw, "RUNS", 8)
    monkeypatch.setattr(sw_ucrl2_cw, "WINDOWS", sw_ucrl2_cw.WINDOWS[:2])
    monkeypatch.setattr(sw_ucrl2_cw, "show_claims", lambda title, claims: tables.append(claims))
    sw_ucrl2_cw.reproduce(tmp_path)
    paper, default, diameters = tables
    assert not any(claim.holds for claim in paper)
    assert [claim.holds for claim in default] == [True, True, False, False] * 2
    assert diameters[0].ours == pytest.approx(8000 / 4 + 1)
    assert [claim.holds for claim in diameters] == [True] * 3
    assert (tmp_path / "sw-ucrl2-cw.png").stat().st_size > 10_000
