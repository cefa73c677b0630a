"""Each optimistic agent beside its paper's formulas, written out densely; then posterior sampling."""

from math import ceil, log, sqrt

import gymnasium as gym
import numpy as np
import pytest

import literal_sw_ucrl2_cw as literal
import ns_agents
from ns_agents.ucrl import counts as estimator
from ns_agents.ucrl.evi import new_value_iteration
from ns_agents.ucrl.psrl import draw_rows
from ns_envs import NonStationaryMDP

S, A, T, DELTA = 3, 2, 600, 0.05
SHRINK = 0.02  # the published radii would hide every estimate at this horizon
NAMES = ["sw-ucrl2-cw", "borl", "ucrl2", "restart-ucrl2", "sw-ucrl", "var-ucrl2", "discounted-ucrl2", "psrl"]


def tabular(mdp):
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


@pytest.fixture(scope="module")
def env():
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(S), (2, S, A)), rng.random((2, S, A))
    return tabular(NonStationaryMDP.from_snapshots(P, r, [0, T - 1], T, interpolate=True))


def shrunk(name, env, preset="paper", **params):
    params |= {"reward_radius": SHRINK, "transition_radius": SHRINK, "sweeps_per_step": 1000}
    return ns_agents.make(name, env, preset=preset, delta=DELTA, **params)


def check_plan(agent, regions, accuracy):
    """The agent has the same regions, and a policy that is good enough in them."""
    assert agent.memory.learner.evi.reward == pytest.approx(regions.reward.ravel())
    assert agent.memory.learner.evi.radius == pytest.approx(regions.radius.ravel())
    only_its_own = regions._replace(reward=np.where(agent.policy() > 0, regions.reward, -np.inf))
    attained, best = (literal.extended_value_iteration(each, 1e-4)[0] for each in (only_its_own, regions))
    assert attained >= best - accuracy


def follow(agent, env, radii, weights=np.ones_like, restarts=(), must_stop=lambda tau, began: False):
    """Play, and check that the agent plans when the paper does, and finds a policy good enough for it.

    `radii(N, tau, t0)` is for step tau of the phase that began after t0 steps. `weights` takes ages.
    """
    state, _ = env.reset(seed=0)
    history, t0, began, epochs, played, N = [], 0, 0, 0, np.zeros((S, A)), np.zeros((S, A))
    policy = agent.policy()
    for t in range(T):
        if t in restarts:
            history, t0 = [], t
        tau, action = t - t0 + 1, policy[state].argmax()
        if tau == 1 or played[state, action] >= max(1, N[state, action]) or must_stop(tau, began):
            assert agent.epochs > epochs
            began, epochs, played, policy = tau, agent.epochs, np.zeros((S, A)), agent.policy()
            N, r_hat, p_hat = literal.estimates(history, weights(np.arange(len(history)))[::-1], (S, A))
            rad_r, rad_p = radii(np.where(N > 0, N, 1), tau, t0)
            check_plan(agent, literal.confidence_regions(N, r_hat, p_hat, rad_r, rad_p), tau**-0.5)
        assert agent.epochs == epochs
        action = agent.act(state)
        assert policy[state, action] == 1
        next_state, reward, *_ = env.step(action)
        agent.observe(state, action, reward, next_state)
        history.append((state, action, reward, next_state))
        played[state, action] += 1
        state = next_state


def ucrl2_radii(N, tau, t0, delta=DELTA):
    return (
        SHRINK * np.sqrt(7 * log(2 * S * A * tau / delta) / (2 * N)),
        SHRINK * np.sqrt(14 * S * log(2 * A * tau / delta) / N),
    )


def widened_radii(N, eta):
    rad_r, rad_p = literal.confidence_radii(N, T, DELTA)
    return SHRINK * rad_r, SHRINK * rad_p + eta


def test_ucrl2(env):
    follow(shrunk("ucrl2", env), env, ucrl2_radii)


@pytest.mark.parametrize("given", [{"changes": 3}, {"budget": 8}])
def test_restart_ucrl2(env, given):
    restarts = {ceil(i**3 / 16) - 1 for i in range(1, 30)}
    agent = shrunk("restart-ucrl2", env, **given)
    follow(agent, env, lambda *at: ucrl2_radii(*at, DELTA / 16), restarts=restarts)


def test_restart_ucrl2_with_a_period(env):
    follow(shrunk("restart-ucrl2", env, period=250), env, ucrl2_radii, restarts={250, 500})


def test_sw_ucrl(env):
    W = int((16.53 * T * 2 * S * sqrt(A * log(T / DELTA)) / 900) ** (2 / 3))
    agent = shrunk("sw-ucrl", env, changes=900, diameter=2)
    follow(agent, env, ucrl2_radii, lambda age: age < W, must_stop=lambda tau, began: tau - began >= W)


def test_discounted_ucrl2(env):
    agent = shrunk("discounted-ucrl2", env, preset=None, memory=50, reward_range=(0, 1))
    follow(
        agent, env, ucrl2_radii, lambda age: np.exp(-age / 50), must_stop=lambda tau, began: tau - began >= 50
    )


def test_sw_ucrl2_cw(env):
    budget = env.unwrapped.mdp.variation_budget()
    W = int(3 * S ** (2 / 3) * sqrt(A * T) / sqrt(budget.reward + budget.transition + 1))
    eta = sqrt((budget.transition + 1) * W / T)
    agent, accuracies = shrunk("sw-ucrl2-cw", env), []

    def plan(regions, accuracy):  # many policies are good enough, so the loop is given the agent's
        check_plan(agent, regions, accuracy)
        accuracies.append(accuracy)
        return None, agent.policy().argmax(axis=1)

    def step(state, action):
        assert (agent.act(state), agent.epochs) == (action, len(accuracies))
        next_state, reward, *_ = env.step(action)
        agent.observe(state, action, reward, next_state)
        return next_state, reward

    settings = {"window": W, "widening": eta, "delta": DELTA, "radius_factor": SHRINK}
    assert len(literal.literal_sw_ucrl2_cw(step, env.reset(seed=0)[0], (S, A), T, **settings, plan=plan)) == T


def test_the_literal_loop_earns_what_the_agent_earns(env):
    agent = shrunk("sw-ucrl2-cw", env, window=200, widening=0.01)
    settings = {"window": 200, "widening": 0.01, "delta": DELTA, "radius_factor": SHRINK}
    start, _ = env.reset(seed=0)
    steps = literal.literal_sw_ucrl2_cw(lambda _, action: env.step(action)[:2], start, (S, A), T, **settings)
    ours, random = (ns_agents.run(each, env).rewards.sum() for each in (agent, ns_agents.make("random", env)))
    assert abs(sum(reward for _, _, reward, _ in steps) - ours) < 0.2 * (ours - random)


def test_var_ucrl2(env):
    mdp = env.unwrapped.mdp
    starts = np.cumsum([ceil(i**2 / mdp.variation_budget().total ** 2) for i in range(40)]).tolist()

    def radii(N, tau, t0):
        last = min(starts[starts.index(t0) + 1], T) - 1  # the drift is linear, so two ends give its length
        V_r, V_p = abs(mdp.r(last) - mdp.r(t0)).max(), abs(mdp.P(last) - mdp.P(t0)).sum(axis=-1).max()
        L = log(8 * S * A * tau**3 / (DELTA / (2 * (t0 + 1) ** 2)))
        return V_r + SHRINK * np.sqrt(8 * L / N), V_p + SHRINK * np.sqrt(8 * S * L / N)

    follow(shrunk("var-ucrl2", env), env, radii, restarts=starts)


def test_borl_runs_sw_ucrl2_cw_in_blocks(env):
    agent, H = shrunk("borl", env), int(3 * S ** (2 / 3) * sqrt(A * T))

    def arm():
        return agent.arms[agent.tuner.now["arm"][0]]

    follow(
        agent,
        env,
        lambda N, *_: widened_radii(N, arm()[1]),
        lambda age: age < arm()[0],
        range(0, T, H),
        lambda tau, _: tau % arm()[0] == 0,
    )
    assert agent.tuner.pulls.sum() == ceil(T / H)


def test_borl_has_the_published_grid():
    two_states = NonStationaryMDP.from_snapshots(np.full((1, 2, 2, 2), 0.5), np.zeros((1, 2, 2)), [0], 5000)
    agent = ns_agents.make("borl", tabular(two_states), preset="paper")
    assert (agent.block_length, len(agent.arms), agent.tuner.gamma) == (476, 35, 1)
    assert agent.arms[0] == pytest.approx((1, 2 ** (7 / 12)))
    assert agent.arms[-1] == pytest.approx((476, 2 ** (7 / 12) / (2 * sqrt(5000))))


def test_borl_learns_which_window_is_best():
    pulls = np.zeros(2)
    for seed in range(5):
        env = gym.make("ns_envs/RandomMDP-Stationary-v0", horizon=40_000, drift_seed=seed)
        agent = ns_agents.make("borl", env, seed, block_length=1000, windows=[50, 1000], widenings=[0])
        ns_agents.run(agent, env, seed, regret=False)
        pulls += agent.tuner.pulls
    assert pulls[1] > 3 * pulls[0]


@pytest.mark.parametrize("name", NAMES)
def test_regret_per_step_falls_on_a_stationary_task(name):
    early = late = 0.0
    for seed in range(3):
        env = gym.make("ns_envs/RandomMDP-Stationary-v0", drift_seed=seed)
        regret = ns_agents.run(ns_agents.make(name, env, seed), env, seed).regret
        early, late = early + regret[999] / 1000, late + (regret[-1] - regret[49_999]) / 50_000
    assert late < early / 2


@pytest.mark.parametrize("name", NAMES)
def test_a_deadline_is_met_in_the_episodic_setting(name):
    # Waiting pays 0.1 a step; cashing in pays 0.9 and terminates. The best return waits four steps.
    P, r = np.array([[[[1, 0], [0, 1]], [[0, 1], [0, 1]]]]), np.array([[[0.1, 0.9], [0, 0]]])
    env = tabular(NonStationaryMDP.from_snapshots(P, r, [0], 20_000, episode_length=5, terminal=[1]))
    assert np.median(ns_agents.run(ns_agents.make(name, env), env).returns) == pytest.approx(1.3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("limit", [20, -1])
def test_a_foreign_task_that_terminates_is_solved(name, limit):
    env = gym.make("FrozenLake-v1", desc=["SFH", "FFG"], is_slippery=False, max_episode_steps=limit)
    told = {} if ns_agents.agent_class(name).told == "nothing" else {"budget": 0}
    told |= {"block_length": 6000} if name == "borl" else {}  # each block would explore afresh
    agent = ns_agents.make(name, env, horizon=6000, reward_range=(0, 1), **told)
    assert np.mean(ns_agents.run(agent, env).returns[-20:]) > 0.7


def test_counts_outgrow_their_first_arrays_and_lose_nothing():
    n = 400
    P, r = np.full((1, n, 4, n), 1 / n), np.zeros((1, n, 4))
    env = tabular(NonStationaryMDP.from_snapshots(P, r, [0], 600_000))
    agent = ns_agents.make("ucrl2", env, preset="paper")
    size = len(agent.memory.learner.counts.rows.mass)
    run = ns_agents.run(agent, env, regret=False)
    rows = agent.memory.learner.counts.rows
    assert len(rows.mass) > size
    sums = [
        rows.mass[first : first + width].sum() for first, width in zip(rows.first, rows.width, strict=True)
    ]
    assert sums == np.bincount(run.states * 4 + run.actions).tolist()


@pytest.mark.parametrize("spread", [1.0, 0.5])
def test_psrl_draws_rows_with_the_posterior_moments(spread):
    counts = estimator.new_counts(1, 4)
    for outcome in [0] * 6 + [1] * 2:
        estimator.count_step(counts, 0, 0.0, outcome)
    noise = new_value_iteration(1, 1, 1, 0.0, np.random.default_rng(0)).now[0]
    draws = [draw_rows(counts, 0.3, spread, noise) for _ in range(8000)]
    p = np.array([np.bincount(rows.successor, rows.mass / rows.total[0], 3) for rows in draws])
    mean = np.array([6.1, 2.1, 0.1]) / 8.3
    assert p.mean(axis=0) == pytest.approx(mean, abs=0.005)
    assert p.var(axis=0)[:2] == pytest.approx((mean * (1 - mean) / (8.3 / spread**2 + 1))[:2], rel=0.06)


def test_psrl_draws_rewards_from_the_discounted_posterior():
    env = tabular(NonStationaryMDP.from_snapshots(np.ones((1, 1, 1, 1)), [[[0.25]]], [0], 9))
    prior = {"prior_weight": 2, "prior_reward": 1, "reward_spread": 0.5, "reward_range": (0, 1)}
    agent, draws = ns_agents.make("psrl", env, memory=3, epoch_scale=0.1, sweeps_per_step=100, **prior), []
    for _ in range(10_000):
        agent.observe(0, 0, 0.25, 0)
        draws.append(agent.memory.learner.evi.reward[0])
    N = 1 / (1 - np.exp(-1 / 3))
    assert np.mean(draws) == pytest.approx((0.25 * N + 2) / (N + 2), abs=0.01)
    assert np.std(draws) == pytest.approx(0.5 / sqrt(N + 2), rel=0.03)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("sw-ucrl2-cw", "window", 0),
        ("sw-ucrl2-cw", "widening", -0.1),
        ("ucrl2", "delta", 0),
        ("ucrl2", "reward_radius", float("nan")),
        ("ucrl2", "sweeps_per_step", 0),
        ("ucrl2", "budget", 3),
        ("restart-ucrl2", "changes", 1.5),
        ("restart-ucrl2", "period", 0),
        ("sw-ucrl", "diameter", 0.5),
        ("var-ucrl2", "budget", -1),
        ("discounted-ucrl2", "memory", 0),
        ("discounted-ucrl2", "preset", "paper"),
        ("borl", "windows", []),
        ("borl", "widenings", 0.1),
        ("borl", "block_length", 0),
        ("psrl", "prior_weight", 0),
    ],
)
def test_a_bad_parameter_is_refused_by_name(env, name, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        ns_agents.make(name, env, **{parameter: value})


@pytest.mark.parametrize("name", ["sw-ucrl2-cw", "restart-ucrl2", "sw-ucrl", "var-ucrl2"])
@pytest.mark.parametrize("budget", [0, 1e-200, 1e100])
def test_extreme_budgets_give_a_working_agent(env, name, budget):
    agent = ns_agents.make(name, env, preset="paper", budget=budget)
    assert len(ns_agents.run(agent, env, regret=False).actions) == T
