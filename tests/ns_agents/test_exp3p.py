import numpy as np
import pytest

from ns_agents.parts.exp3p import TUNER_CONSTANTS, draw_arm, new_tuner, reward_arm


def tuner_for(n_arms, n_rounds, paper, seed=0):
    constants = {name: c.paper if paper else c.default for name, c in TUNER_CONSTANTS.items()}
    return new_tuner(n_arms, n_rounds, constants, paper, np.random.default_rng(seed))


def share_of_pulls(paper, means, n_rounds=46):
    pulls = np.zeros(len(means))
    for seed in range(100):
        tuner, noise = tuner_for(len(means), n_rounds, paper, seed), np.random.default_rng(seed)
        for _ in range(n_rounds):
            reward_arm(tuner, means[draw_arm(tuner)] + 0.01 * noise.normal())
        pulls += tuner.pulls
    return pulls / pulls.sum()


def test_the_paper_preset_equals_a_transcription():
    K, n = 4, 500
    alpha, beta = 0.95 * np.sqrt(np.log(K) / (n * K)), np.sqrt(np.log(K) / (n * K))
    gamma = 1.05 * np.sqrt(K * np.log(K) / n)
    tuner, q = tuner_for(K, n, paper=True), np.zeros(K)
    for rewards in np.random.default_rng(0).random((n, K)) * [1, 0.8, 0.5, 0.2]:
        u = (1 - gamma) * np.exp(alpha * q) / np.exp(alpha * q).sum() + gamma / K
        assert tuner.probabilities == pytest.approx(u)
        arm = draw_arm(tuner)
        reward_arm(tuner, rewards[arm])
        q += (beta + (np.arange(K) == arm) * rewards[arm]) / u


def test_the_default_finds_the_best_arm_where_the_paper_constants_cannot():
    means = np.array([0.50] * 7 + [0.53] + [0.50] * 4)
    assert share_of_pulls(False, means)[7] > 0.4
    assert share_of_pulls(True, means) == pytest.approx(np.full(12, 1 / 12), abs=0.02)


@pytest.mark.parametrize("n_arms", [1, 3])
def test_equal_rewards_leave_the_arms_equal(n_arms):
    tuner = tuner_for(n_arms, 10, paper=False)
    for _ in range(1000):
        draw_arm(tuner)
        reward_arm(tuner, 0.5)
    assert tuner.probabilities == pytest.approx(np.full(n_arms, 1 / n_arms))
