import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ns_agents
from ns_envs import NonStationaryMDP, wrappers

QUICK = {
    "ppo": {"n_steps": 32, "batch_size": 32, "n_epochs": 1},
    "a2c": {},
    "dqn": {"learning_starts": 20},
    "ppo-restart": {"n_steps": 32, "batch_size": 32, "n_epochs": 1},
    "dqn-window": {"learning_starts": 20, "window": 40},
}


def bandit(horizon=101, **options):
    """Three states in a ring; only action 1 pays."""
    P = np.repeat(np.roll(np.eye(3), 1, axis=1)[None, :, None], 2, axis=2)
    mdp = NonStationaryMDP.from_snapshots(P, np.tile([0.0, 1.0], (1, 3, 1)), [0], horizon, **options)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


@pytest.mark.parametrize("name", QUICK)
def test_a_run_has_exactly_the_horizon_and_depends_only_on_the_seed(name):
    env = bandit()
    first, other, second = (ns_agents.make(name, env, seed, **QUICK[name]) for seed in (0, 1, 0))
    outside = torch.get_rng_state()
    runs = [ns_agents.run(agent, env) for agent in (first, other, second)]
    assert torch.equal(torch.get_rng_state(), outside)
    np.testing.assert_array_equal(runs[0].times, np.arange(101))
    np.testing.assert_allclose(runs[0].regret, np.cumsum(runs[0].actions == 0), atol=1e-6)
    np.testing.assert_array_equal(runs[0].actions, runs[2].actions)
    assert not np.array_equal(runs[0].actions, runs[1].actions)
    np.testing.assert_allclose(first.policy().sum(axis=1), np.ones(3))
    assert first.act(2) in (0, 1)


@pytest.mark.parametrize("name", QUICK)
def test_copies_of_a_trained_agent_go_on_alike(name):
    env = bandit(70)
    agent = ns_agents.make(name, env, **QUICK[name])
    ns_agents.run(agent, env)
    copies = [agent, pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)]
    actions = [ns_agents.run(each, env).actions.tolist() for each in copies]
    assert actions[0] == actions[1] == actions[2]


@pytest.mark.parametrize(("name", "algorithm"), [("ppo", sb3.PPO), ("dqn", sb3.DQN)])
def test_training_is_sb3s_own(name, algorithm):
    plain = algorithm("MlpPolicy", bandit(100), seed=3, device="cpu", **QUICK[name])
    plain.learn(100, callback=lambda *_: plain.num_timesteps < 100)
    by_name = ns_agents.make(name, bandit(100), 3, preset="sb3", **QUICK[name])
    by_class = ns_agents.make(algorithm, bandit(100), 3, **QUICK[name])
    ready_made = algorithm("MlpPolicy", bandit(100), seed=3, device="cpu", **QUICK[name])
    for agent in ready_made, by_name, by_class:
        ns_agents.run(agent, bandit(100), seed=3)
    for model in ready_made, by_name.model, by_class.model:
        np.testing.assert_array_equal(
            model.policy.parameters_to_vector(), plain.policy.parameters_to_vector()
        )


def test_a_restart_forgets_the_policy_but_not_the_state():
    env = bandit(320)
    agent = ns_agents.make(
        "ppo-restart", env, restarts=2, n_steps=32, batch_size=32, learning_rate=0.01, gamma=0
    )
    run = ns_agents.run(agent, env, checkpoints=[159, 161, 319])
    before, after, end = run.policies[:, :, 1].mean(axis=1)
    assert min(before, end) > 0.8
    assert after == pytest.approx(0.5, abs=0.02)
    np.testing.assert_array_equal(run.states, np.arange(320) % 3)


def test_the_window_is_the_replay_buffer():
    model = ns_agents.make("dqn-window", bandit(), window=400, gamma=0.5).model
    assert (model.replay_buffer.buffer_size, model.target_update_interval, model.gamma) == (400, 20, 0.5)


def as_dict(env):
    space = gym.spaces.Dict(state=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda state: {"state": state}, space)


@pytest.mark.parametrize("wrap", [wrappers.ObserveTime, wrappers.ObserveFeatures, as_dict])
def test_box_and_dict_observations_are_accepted(wrap):
    env = wrap(bandit(20))
    agent = ns_agents.make("a2c", env)
    assert len(ns_agents.run(agent, env).regret) == 20
    with pytest.raises(ValueError, match="Discrete"):
        agent.policy()


def test_episodic_and_foreign_environments():
    env = bandit(40, episode_length=8)
    assert len(ns_agents.run(ns_agents.make("a2c", env), env).regret) == 5
    env = gym.make("CartPole-v1")
    assert len(ns_agents.run(ns_agents.make("a2c", env, horizon=60), env).rewards) == 60
    with pytest.raises(ValueError, match="horizon"):
        ns_agents.run(ns_agents.make("a2c", env), env)


def investment(horizon, **options):
    """Action 0 pays 0.2 and leads to state 0; action 1 leads to state 1, where every action pays 0.6 more."""
    P, r = np.tile(np.eye(2), (1, 2, 1, 1)), [[[0.2, 0], [0.8, 0.6]]]
    return gym.make("ns_envs/Tabular-v0", mdp=NonStationaryMDP.from_snapshots(P, r, [0], horizon, **options))


@pytest.mark.parametrize("adopted", [False, True])
def test_ppos_targets_are_the_rewards_left_in_the_episode(adopted):
    env, options = investment(24, episode_length=3), {"n_steps": 12, "batch_size": 12, "gae_lambda": 1}
    agent = (
        sb3.PPO("MlpPolicy", env, gamma=1, **options) if adopted else ns_agents.make("ppo", env, **options)
    )
    model, targets = getattr(agent, "model", agent), []
    model.train = lambda: targets.append(model.rollout_buffer.returns.ravel().copy())
    rewards = ns_agents.run(agent, env).rewards[:12].reshape(4, 3)
    np.testing.assert_allclose(targets[0], rewards[:, ::-1].cumsum(axis=1)[:, ::-1].ravel(), atol=1e-6)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]


def replayed_ends(model):
    buffer = model.replay_buffer
    return (buffer.dones * (1 - buffer.timeouts))[: buffer.pos, 0].tolist()


@pytest.mark.parametrize("algorithm", [sb3.DQN, sb3_contrib.QRDQN])
def test_replay_ends_a_return_where_the_score_does(algorithm):
    agent = ns_agents.make(algorithm, investment(8, episode_length=2))
    agent.model.learn(8)
    assert (replayed_ends(agent.model), agent.model.gamma) == ([0, 1] * 4, 1)
    agent = ns_agents.make(algorithm, investment(4))
    agent.model.learn(8)
    assert (replayed_ends(agent.model), agent.model.gamma) == ([0] * 8, 0.99)

    P = np.tile([1.0, 0], (1, 2, 2, 1))  # the terminal state is never reached
    mdp = NonStationaryMDP.from_snapshots(
        P, np.ones((1, 2, 2)), [0], 3, terminal=[1], always_rewinds=True, discount=0.9
    )
    env = gym.make("ns_envs/Tabular-v0", mdp=mdp)
    agent = ns_agents.make(algorithm, env)
    for model, player in (agent.model, agent), [algorithm("MlpPolicy", env)] * 2:
        assert [len(ns_agents.run(player, env).rewards) for _ in range(2)] == [3, 3]
        assert replayed_ends(model) == [0, 0, 1] * 2
    assert agent.model.gamma == 0.9


def test_the_agent_invests_early_and_cashes_in_at_the_last_step():
    env = investment(1200, episode_length=2)
    agent = ns_agents.make(
        "dqn", env, learning_rate=0.003, target_update_interval=50, exploration_fraction=0.8
    )
    run = ns_agents.run(agent, env, checkpoints=[1198, 1199])
    assert (run.policies[0, 0].argmax(), run.policies[1, 0].argmax()) == (1, 0)
    agent.model.exploration_rate = 0
    assert (agent.act(0), agent.act(0, t=4), agent.act(0, t=5)) == (1, 1, 0)
    assert evaluate_policy(agent, Monitor(env), n_eval_episodes=3)[0] == pytest.approx(0.8)


def test_the_stage_is_shown_once_and_only_if_wanted():
    env = investment(8, episode_length=2)
    assert ns_agents.make("a2c", wrappers.ObserveStage(env)).model.observation_space.shape == (3,)
    assert ns_agents.make("a2c", env, observe_stage=False).model.observation_space == env.observation_space
    assert ns_agents.make("a2c", env, gamma=0.5).model.gamma == 0.5
    for wrap in wrappers.ObserveTime, as_dict:
        agent = ns_agents.make("a2c", wrap(env))
        assert len(ns_agents.run(agent, wrap(env)).regret) == 4
        assert agent.act(wrap(env).reset()[0]) in (0, 1)


ROLLOUTS = {"n_steps": 16, "batch_size": 16}


@pytest.mark.parametrize("episode_length", [None, 4])
@pytest.mark.parametrize(
    ("name", "options", "has_table"),
    [
        ("RecurrentPPO", ROLLOUTS | {"n_epochs": 1}, False),
        ("MaskablePPO", ROLLOUTS | {"n_epochs": 1}, True),
        ("TRPO", ROLLOUTS, True),
        ("QRDQN", {"learning_starts": 30}, True),
        ("ARS", {"n_delta": 2}, False),
    ],
)
def test_contributed_algorithms_play_exactly_the_horizon(name, options, has_table, episode_length):
    env = bandit(40, episode_length=episode_length)
    agent = ns_agents.make(f"sb3_contrib:{name}", env, **options)
    run = ns_agents.run(agent, env)
    assert run.regret[-1] == pytest.approx(np.sum(run.actions == 0), abs=1e-6)
    assert len(run.actions) == agent.model.num_timesteps == 40
    assert {agent.act(0, t=0), agent.act(1, t=1)} <= {0, 1}
    if has_table:
        assert agent.policy().shape == (3, 2)
    else:
        with pytest.raises(ValueError, match=f"{name} gives no table.*predict"):
            agent.policy()


def test_a_contributed_algorithm_on_continuous_actions():
    env = wrappers.DriftParameters(gym.make("Pendulum-v1"), g=5, horizon=20)
    agent = ns_agents.make("sb3_contrib:TQC", env, learning_starts=18, batch_size=4)
    assert ns_agents.run(agent, env).actions.shape == (20, 1)


def logged(folder, name):
    """For each run under the folder, the logged (step, value) pairs."""
    runs = [EventAccumulator(str(run)).Reload() for run in sorted(folder.iterdir())]
    return [[(event.step, event.value) for event in run.Scalars(name)] for run in runs]


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_folder_gets_the_regret(name, tmp_path):
    env = bandit(205)
    agent = ns_agents.make(name, env, folder=tmp_path, **QUICK[name])
    run = ns_agents.run(agent, env)
    steps = np.array([*range(2, 205, 2), 205])
    np.testing.assert_allclose(
        logged(tmp_path, "run/regret"), [np.c_[steps, run.regret[steps - 1]]], atol=1e-4
    )
    assert logged(tmp_path, "train/loss")[0]
    assert pickle.loads(pickle.dumps(agent)).model.num_timesteps == 205


def test_runs_that_share_a_tensorboard_log_never_merge(tmp_path):
    env, path = bandit(10), tmp_path / "logs"
    agents = [ns_agents.make("a2c", env, folder=tmp_path / "unused", tensorboard_log=path) for _ in range(2)]
    for agent in *agents, sb3.A2C("MlpPolicy", env, tensorboard_log=str(path)), agents[0]:
        ns_agents.run(agent, env)
    assert [len(run) for run in logged(path, "run/earned")] == [10] * 4
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("ppo", {"n_step": 8}, "'n_step'.*'n_steps'"),
        ("a2c", {"batch_size": 8}, "batch_size"),
        ("ppo", {"restarts": 2}, "restarts"),
        ("ppo-restart", {"restarts": 0}, "restarts"),
        ("dqn-window", {"window": 0}, "window"),
        ("dqn-window", {"window": 9, "buffer_size": 8}, "only one"),
    ],
)
def test_bad_parameters_are_refused_by_name(name, params, message):
    with pytest.raises(ValueError, match=message):
        ns_agents.make(name, bandit(), **params)


@pytest.mark.parametrize("name", ["ppo", "a2c"])
def test_tuned_settings_apply_to_our_tasks_and_the_librarys_to_others(name):
    def settings(env, **options):
        agent = ns_agents.make(name, env, **options)
        names = sorted({*agent.tunable, *agent.defaults} - {"clip_range", "use_rms_prop"})
        return [type(agent.model.policy.optimizer), *(getattr(agent.model, key) for key in names)]

    assert settings(gym.make("CartPole-v1")) == settings(bandit(), preset="sb3") != settings(bandit())


def test_sac_has_our_settings_unless_the_librarys_are_asked_for():
    env = gym.make("Pendulum-v1")
    agent = ns_agents.make("sac", env, learning_starts=20, policy_kwargs={"n_critics": 1})
    assert ns_agents.run(agent, env, horizon=40).actions.shape == (40, 1)
    assert (agent.model._n_updates > 0, len(agent.model.critic.q_networks)) == (True, 1)
    assert agent.model.policy.net_arch == agent.defaults["policy_kwargs"]["net_arch"]
    own = ns_agents.make("sac", env, preset="sb3").model
    assert (own.policy.net_arch, own.buffer_size) == ([256, 256], 1_000_000)


@pytest.mark.parametrize(
    ("name", "task"), [("sac", "CartPole-v1"), ("dqn", "Pendulum-v1"), ("ppo", "Blackjack-v1")]
)
def test_spaces_that_an_algorithm_cannot_take_are_refused_with_the_remedy(name, task):
    with pytest.raises(ValueError, match=r'(?s)cannot take.*"ppo" for either'):
        ns_agents.make(name, gym.make(task))


@pytest.mark.parametrize("name", ["ppo", "dqn"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_loss_that_is_not_finite_fails_the_run(name):
    agent = ns_agents.make(name, bandit(), learning_rate=1e30, **QUICK[name])
    with pytest.raises(FloatingPointError, match="loss became NaN or infinite"):
        ns_agents.run(agent, bandit())


def test_models_whose_environment_run_cannot_stand_in_for_are_refused():
    with pytest.raises(ValueError, match="2 environments"):
        ns_agents.run(sb3.A2C("MlpPolicy", make_vec_env(bandit, 2), device="cpu"), bandit())
    normalised = VecNormalize(make_vec_env(bandit), norm_obs=False)
    with pytest.raises(ValueError, match="VecNormalize"):
        ns_agents.run(sb3.A2C("MlpPolicy", normalised, device="cpu"), bandit())


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(ModuleNotFoundError, match=r"ns-envs\[sb3\]"):
        ns_agents.make("ppo", bandit())


def test_describing_an_agent_loads_no_torch():
    code = "import sys, ns_agents; ns_agents.agent_class('ppo').told; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
