import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ns_agents.parts.greedy import greedy_action, greedy_policy
from ns_agents.parts.softmax import exponentiate


@given(st.lists(st.integers(-1, 1), min_size=1, max_size=6))
def test_ties_are_equally_likely(values):
    values = np.array(values, float)
    chosen = [greedy_action(values, level) for level in (np.arange(60) + 0.5) / 60]
    assert set(chosen) == set(np.flatnonzero(values == values.max()))
    np.testing.assert_allclose(
        np.bincount(chosen, minlength=len(values)) / 60, greedy_policy(values[None])[0]
    )


def test_softmax_weights_are_exact_to_rounding():
    logits = np.linspace(-40, 0, 100_003)
    weights = logits.copy()
    total = exponentiate(weights)
    np.testing.assert_allclose(weights, np.exp(logits), rtol=1e-15)
    np.testing.assert_allclose(total, np.exp(logits).sum())


def test_huge_logits_give_the_top_action_all_the_weight():
    weights = np.array([-1e300, 1e300, 0.0])
    assert exponentiate(weights) == weights[1] == 1
