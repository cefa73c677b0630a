import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ns_agents
from ns_envs import NonStationaryMDP, Ramp
from ns_envs.wrappers import DriftParameters, RecordRegret

FIELDS = ["times", "states", "actions", "rewards", "earned", "regret", "regret_times", "returns"]


def make_env(horizon=300, **options):
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(4), (2, 4, 3)), rng.random((2, 4, 3))
    mdp = NonStationaryMDP.from_snapshots(P, r, [0, horizon], horizon, interpolate=True, **options)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def random_run(env, **options):
    return ns_agents.run(ns_agents.make("random", env, seed=1), env, seed=1, **options)


class FirstAction:
    def __init__(self, env, seed):
        self.seen = []

    def act(self, state):
        return 0

    def observe(self, state, action, reward, next_state, terminated=False, truncated=False):
        self.seen.append(reward)


def test_regret_is_the_summed_gap_in_mean_rewards():
    env = make_env(reward_noise="bernoulli")
    mdp, run = env.unwrapped.mdp, random_run(env)
    means = [mdp.r(t)[s, a] for t, (s, a) in enumerate(zip(run.states, run.actions, strict=True))]
    np.testing.assert_allclose(run.regret, np.cumsum(mdp.optimal_gains() - means), atol=1e-10)
    np.testing.assert_allclose(run.earned, np.cumsum(means), atol=1e-10)
    assert set(run.rewards) == {0, 1}


def test_episodic_regret_has_an_entry_for_each_episode_even_one_that_ends_early():
    env = make_env(60, episode_length=4, terminal=[3], start=[0.5, 0.5, 0, 0])
    mdp, run = env.unwrapped.mdp, random_run(env)
    gaps = []
    for first in range(0, 60, 4):
        value = np.zeros(4)
        for _ in range(4):
            value = (mdp.r(first) + mdp.P(first) @ value).max(axis=1) * ~mdp.terminal
        steps = run.times // 4 == first // 4
        gaps.append(value[run.states[steps][0]] - run.rewards[steps].sum())
    assert len(run.times) < 60
    np.testing.assert_allclose(run.regret, np.cumsum(gaps), atol=1e-10)


@pytest.mark.parametrize(
    "options",
    [{}, {"episode_length": 5}, {"episode_length": 5, "terminal": [3]}, {"terminal": [3], "discount": 0.9}],
)
def test_the_python_loop_gives_the_same_run_across_blocks(options):
    env = make_env(9000, **options)
    compiled, wrapped = random_run(env, record_every=7), random_run(gym.Wrapper(env), record_every=7)
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(compiled, field), getattr(wrapped, field), field)


def test_run_and_the_wrapper_agree():
    env = RecordRegret(make_env(9000))
    assert random_run(env).regret[-1] == env.regret


@given(st.integers(1, 400))
def test_thinning_keeps_every_nth_step_and_the_last(n):
    env = make_env()
    whole, thin = random_run(env), random_run(env, record_every=n)
    kept = sorted({*range(n - 1, 300, n), 299})
    for field in FIELDS[:-1]:
        np.testing.assert_array_equal(getattr(thin, field), getattr(whole, field)[kept], field)


def test_a_switch_reaches_the_compiled_loop_on_its_step():
    stay = np.eye(2)[:, None, :]
    mdp = NonStationaryMDP.from_snapshots([stay, stay[::-1]], np.zeros((2, 2, 1)), [0, 3], 7)
    run = random_run(gym.make("ns_envs/Tabular-v0", mdp=mdp), regret=False)
    assert run.states.tolist() == [0, 0, 0, 0, 1, 0, 1]


def test_wrappers_and_overrides_are_never_skipped():
    class Stubborn(ns_agents.RandomAgent):
        def act(self, state):
            return 2

    env = make_env()
    assert set(random_run(gym.wrappers.TransformAction(env, lambda a: 1, None)).actions) == {1}
    assert set(ns_agents.run(Stubborn(env), env).actions) == {2}


def test_a_users_agent_needs_only_two_methods():
    env = make_env()
    agent = ns_agents.make(FirstAction, env, seed=np.int64(0))
    assert ns_agents.run(agent, env, seed=np.int64(0)).rewards.tolist() == agent.seen


def test_equal_seeds_do_not_tie_the_agent_to_the_noise():
    coin = NonStationaryMDP.from_snapshots(np.full((1, 2, 2, 2), 0.5), np.zeros((1, 2, 2)), [0], 4000)
    run = random_run(gym.make("ns_envs/Tabular-v0", mdp=coin))
    for lag in range(3):
        assert abs(np.corrcoef(run.actions[:-3], run.states[lag : lag - 3])[0, 1]) < 0.06


def test_policies_are_read_at_checkpoints():
    run = random_run(make_env(), checkpoints=3)
    assert run.checkpoints.tolist() == [0, 100, 200]
    np.testing.assert_array_equal(run.policies, np.full((3, 4, 3), 1 / 3))


def test_what_would_give_a_wrong_number_is_refused():
    class Impatient(gym.Wrapper):
        def step(self, action):
            observation, reward, terminated, _, info = self.env.step(action)
            return observation, reward, terminated, info["t"] == 5, info

    env = make_env()
    with pytest.raises(ValueError, match="TimeLimit"):
        random_run(gym.wrappers.TimeLimit(env, 10))
    with pytest.raises(ValueError, match="ended the episode at t=5"):
        random_run(Impatient(env))
    with pytest.raises(ValueError, match="made for the spaces"):
        ns_agents.run(ns_agents.make("random", gym.make("FrozenLake-v1")), env)
    with pytest.raises(ValueError, match="record_every"):
        random_run(make_env(10**9))
    with pytest.raises(ValueError, match="Did you mean 'random'"):
        ns_agents.make("randon", env)


class Pusher:
    """Pushes with a force that counts its steps, from one array that it keeps changing."""

    def __init__(self):
        self.force, self.seen = np.zeros(1, np.float32), []

    def act(self, state):
        self.seen.append(state.copy())
        self.force += 0.001
        return self.force

    def observe(self, *step):
        pass


def test_continuous_play_is_recorded_up_to_the_wrappers_horizon():
    env = DriftParameters(gym.make("Pendulum-v1"), g=Ramp(10, 2), horizon=300)
    run = ns_agents.run(agent := Pusher(), env)
    np.testing.assert_array_equal(run.states, agent.seen)
    np.testing.assert_allclose(run.actions[:, 0], 0.001 * np.arange(1, 301), rtol=1e-4)
    assert run.regret is None and run.episode_ends.tolist() == [199, 299]
    np.testing.assert_allclose(run.returns, [run.rewards[:200].sum(), run.rewards[200:].sum()])


def test_play_is_scored_beneath_the_agents_own_wrappers():
    env, agent = make_env(), FirstAction(None, 0)
    run = ns_agents.run(agent, env, wrap=lambda env: gym.wrappers.TransformReward(env, lambda r: 100 * r))
    np.testing.assert_allclose(agent.seen, 100 * run.rewards)
    np.testing.assert_array_equal(run.regret, ns_agents.run(FirstAction(None, 0), env).regret)
    with pytest.raises(ValueError, match="called reset"):
        ns_agents.run(agent, env, wrap=lambda env: gym.wrappers.TimeLimit(env, 10))


def test_an_agent_with_its_own_loop_is_scored_like_any_other():
    class Trainer:
        def train_on(self, env, steps, proceed):
            env.reset(seed=99)
            while proceed():
                env.step(0)
                self.totals = env.totals()

    env = make_env()
    run = ns_agents.run(agent := Trainer(), env)
    np.testing.assert_array_equal(run.regret, ns_agents.run(FirstAction(None, 0), env).regret)
    assert agent.totals == {"earned": run.earned[-1], "regret": run.regret[-1]}


@pytest.mark.parametrize("wrapper", [lambda env: env, gym.Wrapper])
def test_diagnostics_are_read_along_the_run_and_change_nothing(wrapper):
    class Watched(ns_agents.QLearning):
        def diagnostics(self):
            return {"clock": env.unwrapped.t} | ({"gain": self.gain} if env.unwrapped.t > 100 else {})

    env = wrapper(make_env(310))
    run = ns_agents.run(agent := Watched(env), env, record_every=10, diagnostics=3)
    assert run.diagnostic_steps.tolist() == run.diagnostics["clock"].tolist() == [100, 200, 300, 310]
    assert np.isnan(run.diagnostics["gain"][0]) and run.diagnostics["gain"][-1] == agent.gain
    assert run.regret[-1] == ns_agents.run(ns_agents.QLearning(env), env).regret[-1]


def test_bad_diagnostics_are_refused():
    agent = FirstAction(None, 0)
    agent.diagnostics = lambda: {"q": [1, 2]}
    with pytest.raises(ValueError, match="single numbers"):
        ns_agents.run(agent, make_env())


def test_no_episode_is_cut_short_on_a_task_with_no_model():
    class Restarter:
        def __init__(self, length):
            self.length = length

        def train_on(self, env, steps, proceed):
            while proceed():
                env.reset()
                env.reset()  # with no step between them, nothing is cut
                for _ in range(self.length):
                    env.step(np.zeros(1, np.float32))

    env = gym.make("Pendulum-v1")
    assert ns_agents.run(Restarter(200), env, horizon=400).episode_ends.tolist() == [199, 399]
    with pytest.raises(ValueError, match=r"reset\(\) at t=50"):
        ns_agents.run(Restarter(50), env, horizon=400)
    with pytest.raises(gym.error.ResetNeeded, match="ended at t=200"):
        ns_agents.run(Restarter(400), env, horizon=400)
    with pytest.raises(ValueError, match=r"reset\(\) at t=10"):
        ns_agents.run(Pusher(), env, horizon=400, wrap=lambda env: gym.wrappers.TimeLimit(env, 10))


def test_an_agent_is_refused_a_setting_that_it_does_not_support():
    class Episodic(FirstAction):
        supports = ["episodic"]

    assert ns_agents.make(Episodic, make_env(episode_length=5)).act(0) == 0
    with pytest.raises(ValueError, match="this task's is 'continuing'"):
        ns_agents.make(Episodic, make_env())
