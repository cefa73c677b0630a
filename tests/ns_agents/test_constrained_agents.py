"""Play under a cost limit: the measures of violation, the oracle, and the three learners."""

import itertools
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest

import ns_agents
import ns_envs
from ns_bench.experiment.description import read
from ns_bench.experiment.fingerprints import model_digest
from ns_envs import Logic, NonStationaryMDP, Sinusoid, analysis
from ns_envs.wrappers import RecordRegret

LEARNERS = ns_agents.names("constrained")
WAVE = Sinusoid(mean=0.35, amplitude=0.15, period=3000)


def task(name="Queue-Drift", **options):
    return gym.make(f"ns_envs/Constrained{name}-v0", **options)


def tabular(P, r, cost, limit, horizon):
    mdp = NonStationaryMDP.from_snapshots([P], [r], [0], horizon, cost=cost, cost_limit=limit)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def played(name, env, params=None, **options):
    return ns_agents.run(ns_agents.make(name, env, **params or {}), env, **options)


class Keeper:
    """A user's agent that plays one action and keeps what it is told."""

    constrained = True

    def __init__(self, env, seed=0, action=5):
        self.action, self.told = action, []

    def act(self, state):
        return self.action

    def observe(self, *step, cost, cost_limit):
        self.told.append((cost, cost_limit))

    def policy(self):
        return np.eye(6)[[self.action] * 10]


def test_violations_are_what_their_definitions_say():
    env = task(horizon=400, cost_limit=Sinusoid(mean=0.5, amplitude=0.3, period=90))
    mdp, run = env.unwrapped.mdp, played("random", env)
    excess = [
        mdp.c(t)[s, a] - mdp.cost_limit(t) for t, s, a in zip(run.times, run.states, run.actions, strict=True)
    ]
    sums = np.append(0, np.cumsum(excess))
    assert run.violation == pytest.approx(sums[1:])
    assert run.peak_violation == pytest.approx(
        [np.triu(sums[:n] - sums[:n, None]).max() for n in range(2, 402)]
    )
    assert np.array_equal(played("random", env, record_every=50).peak_violation, run.peak_violation[49::50])

    wrapped = RecordRegret(env)
    wrapped.reset(seed=0)
    infos = [wrapped.step(action)[4] for action in run.actions]
    for name in ("regret", "violation", "peak_violation"):
        assert [info[name] for info in infos] == pytest.approx(run.series[name])
    assert wrapped.reset()[1]["peak_violation"] == 0


def test_thrift_cancels_no_strong_violation():
    env = task(horizon=100, cost_limit=ns_envs.Steps([0.9, 0.3], times=[50]))
    agent = Keeper(env, action=3)  # effort 2/3
    run = ns_agents.run(agent, env, checkpoints=10)
    np.testing.assert_allclose(agent.told, [(4 / 9, 0.9)] * 50 + [(4 / 9, 0.3)] * 50)
    assert run.violation[-1] < 0
    expected = np.maximum(np.arange(1, 101) - 50, 0) * (4 / 9 - 0.3)
    assert analysis.strong_violation(env.unwrapped.mdp, run) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["Queue", "Inventory", "GridWorld"])
def test_the_oracles_policy_earns_the_optimum_within_the_limit(family):
    env = task(f"{family}-Drift", horizon=9000)
    mdp, run = env.unwrapped.mdp, played("oracle", env, checkpoints=12)
    assert analysis.regret_split(mdp, run).gap == pytest.approx(0, abs=1e-7)
    assert analysis.strong_violation(mdp, run)[-1] < 1e-3


def test_the_oracle_takes_turns_between_policies_that_share_no_state():
    stay_or_move, r, cost = np.eye(2)[[[0, 1], [1, 0]]], [[0.2, 0], [1, 0]], [[0, 1], [1, 1]]
    run = played("oracle", tabular(stay_or_move, r, cost, 0.25, 40_000))
    assert run.earned[-1] / 40_000 == pytest.approx(0.75 * 0.2 + 0.25, abs=0.005)
    assert run.peak_violation[-1] < 0.005 * 40_000


@pytest.mark.parametrize("family", ["Queue", "Inventory", "GridWorld"])
def test_the_tasks_tell_agents_apart(family):
    env = task(f"{family}-Piecewise")
    runs = {name: played(name, env) for name in ["oracle", "random", "q-learning", *LEARNERS]}
    regret, peak = (
        {name: run.series[x][-1] for name, run in runs.items()} for x in ("regret", "peak_violation")
    )
    assert regret["q-learning"] < -200 < regret["oracle"] < 200
    assert peak["q-learning"] > 10_000
    assert max(peak[name] for name in ["oracle", *LEARNERS]) < 2000
    assert min(regret[name] for name in LEARNERS) > 200
    assert max(regret["lagrangian-q"], regret["sw-opt-cmdp"]) < regret["random"] / 2
    # By duality, no agent gains more from its violation than the prices charge for it.
    prices = env.unwrapped.mdp.cost_prices()
    assert min(run.regret[-1] + prices @ np.diff(run.violation, prepend=0) for run in runs.values()) > -100


@pytest.mark.parametrize("name", [*LEARNERS, "oracle"])
def test_the_compiled_run_equals_a_hand_written_loop_that_is_pickled_on_the_way(name):
    env = task(horizon=9000, cost_limit=WAVE)
    run = played(name, env, checkpoints=3)
    agent, (state, _), actions = ns_agents.make(name, env), env.reset(seed=0), []
    for t in range(9000):
        if t == 700:
            agent, env = pickle.loads(pickle.dumps((agent, env)))
        actions.append(agent.act(state))
        after, reward, *ends, info = env.step(actions[-1])
        agent.observe(
            state, actions[-1], reward, after, *ends, cost=info["cost"], cost_limit=info["cost_limit"]
        )
        state = after
    assert actions == list(run.actions)
    assert run.policies.sum(axis=2) == pytest.approx(1)


def test_lagrangian_q_is_q_learning_on_priced_rewards():
    env = task(horizon=3000, cost_limit=WAVE)
    mdp, agent = env.unwrapped.mdp, ns_agents.make("lagrangian-q", env)
    run, constants = ns_agents.run(agent, env), dict(agent.constants)
    price, step = 0.0, constants.pop("price_lr")
    plain = ns_agents.make("q-learning", env, reward_range=(-99, 99), first_gain=1, **constants)
    excess = mdp.excess_costs(run.times, run.states, run.actions)
    for t, after in enumerate([*run.states[1:], env.unwrapped.state]):
        plain.observe(run.states[t], run.actions[t], run.rewards[t] - price * excess[t], after)
        price = max(0, price + step * excess[t])
    assert (agent.price, agent.q) == (pytest.approx(price), pytest.approx(plain.q))
    assert run.diagnostics["price"].max() > 0


def test_triple_qa_follows_a_transcription_of_its_rules():
    T, env = 1000, task(horizon=1000)
    agent = ns_agents.make("triple-qa", env, kappa=0.002, tightening=0.01, frame_scale=1)
    run, c = ns_agents.run(agent, env), env.unwrapped.mdp.c(0)
    H, chi, Z, steps = T ** (1 / 6), T ** (1 / 3), 0, itertools.pairwise([*run.states, env.unwrapped.state])
    for frame in np.arange(T).reshape(10, 100):
        (Q, C, Q_hat, C_hat), (V, W), n, total = np.full((4, 10, 6), H), np.full((2, 10), H), 0 * c, 0
        for t, (s, after) in zip(frame, steps, strict=False):
            a = run.actions[t]
            assert (Q_hat + Z / H * C_hat)[s, a] == pytest.approx((Q_hat + Z / H * C_hat)[s].max())
            n[s, a] += 1
            alpha = (chi + 1) / (chi + n[s, a])
            bonus = 0.002 * math.sqrt(8 * alpha * math.log(math.sqrt(2) * T))
            Q[s, a] = (1 - alpha) * Q[s, a] + alpha * (run.rewards[t] + (1 - 1 / H) * V[after] + bonus)
            C[s, a] = (1 - alpha) * C[s, a] + alpha * (1 - c[s, a] + (1 - 1 / H) * W[after] + bonus)
            if Q[s, a] <= Q_hat[s, a] and C[s, a] <= C_hat[s, a]:
                Q_hat[s, a], C_hat[s, a] = Q[s, a], C[s, a]
            best = np.argmax(Q_hat[s] + Z / H * C_hat[s])
            V[s], W[s], total = Q_hat[s, best], C_hat[s, best], total + C_hat[s, a]
        Z = max(0, Z + 1 - 0.3 + 0.01 - total / 100 / H)
    assert agent.diagnostics()["price"] == pytest.approx(Z / H)


def test_sw_opt_cmdp_finds_a_bandits_best_mix():
    env = tabular(np.ones((1, 3, 1)), [[0, 0.8, 1]], [[0, 0.5, 1]], 0.2, 5000)
    agent = ns_agents.make("sw-opt-cmdp", env, bonus=0.01)
    ns_agents.run(agent, env)
    assert agent.policy()[0] == pytest.approx([0.6, 0.4, 0], abs=1e-6)


@pytest.mark.parametrize("name", [n for n in ns_agents.names() if ns_agents.agent_class(n).kind == "learner"])
def test_a_blind_learner_plays_as_on_the_parent_task(name):
    run, parent = (
        played(name, gym.make(f"ns_envs/{x}Queue-Drift-v0", horizon=300)) for x in ("Constrained", "")
    )
    assert np.array_equal(run.actions, parent.actions)
    assert len(run.violation) == 300
    assert not hasattr(parent, "violation")


def test_a_users_family_takes_a_cost():
    def describe(parameters):
        pay = parameters.add("pay", (1, 2))
        step = lambda state, action, event: (state, pay * action)  # noqa: E731
        return Logic([0], [0, 1], {"day": 1}, step, cost=lambda state, action: action == 1, cost_limit=0.5)

    ids = ns_envs.register_family("lab/Shifts", describe)
    mdp = gym.make(ids[2], horizon=50, cost_limit=0.25).unwrapped.mdp
    for env_id in ids:
        del gym.registry[env_id]
    assert mdp.raw_reward(mdp.optimal_gains()) == pytest.approx(0.25 * mdp.parameters(np.arange(50))["pay"])


def test_the_cost_and_the_limit_are_part_of_a_models_key():
    cases = [([[0, 1]], 0.3), ([[0, 1]], 0.3), ([[0, 0.9]], 0.3), ([[0, 1]], [0.3] * 8 + [0.4])]
    keys = [model_digest(tabular(np.ones((1, 2, 1)), [[0, 1]], *case, 9).unwrapped.mdp) for case in cases]
    assert (keys[0], len(set(keys))) == (keys[1], 3)


def test_wildcards_keep_their_meaning():
    usual = read(envs="*-Drift", agents="*")
    assert not any("Constrained" in env.label for env in usual.envs)
    assert not {agent.label for agent in usual.agents} & {*LEARNERS}
    assert len(read(envs="Constrained*-Drift", agents="lagrangian*").envs) == 3


def test_what_cannot_work_is_refused():
    plain, limited = gym.make("ns_envs/Queue-Drift-v0", horizon=20), task(horizon=20)
    with pytest.raises(ValueError, match="TripleQA needs a cost"):
        ns_agents.make("triple-qa", plain)
    with pytest.raises(ValueError, match="LagrangianQ needs a cost"):
        ns_agents.run(ns_agents.make("lagrangian-q", limited), plain)
    with pytest.raises(ValueError, match="info has no 'cost'"):
        ns_agents.run(Keeper(None, action=0), gym.make("FrozenLake-v1"), horizon=5)
    with pytest.raises(ValueError, match=r"cost=info\["):
        ns_agents.make("lagrangian-q", limited).observe(0, 0, 0.5, 0)
    with pytest.raises(ValueError, match="has no cost"):
        plain.unwrapped.mdp.cost_prices()
    with pytest.raises(ValueError, match="knows no cost limit"):
        analysis.clairvoyant_optimum(limited.unwrapped.mdp)
    with pytest.raises(ValueError, match="drop episode_length"):
        task(episode_length=10)
