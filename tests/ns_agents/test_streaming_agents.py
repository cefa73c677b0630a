import copy
import dataclasses
import pickle
import sys
from types import SimpleNamespace

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import literal_streaming
import ns_agents
import ns_envs  # noqa: F401
from ns_agents.deep.plasticity import L2Init, Learning, Remedy
from ns_agents.deep.streaming import Step, StreamingAgent, obgd

# Few shapes, since each is compiled apart.
VECTORS, CHOICES = Box(-9, 9, (12,)), Discrete(3, start=5)
LEVERS = Box(np.float32([0, -4]), np.float32([2, 4]))
SMALL = {"network": [20, 10]}


@pytest.fixture(autouse=True, scope="module")
def quick_compiling():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def spaces(observations=VECTORS, actions=CHOICES):
    return SimpleNamespace(observation_space=observations, action_space=actions, unwrapped=None)


def make(name, actions=CHOICES, **options):
    return ns_agents.make(name, spaces(actions=actions), horizon=1000, **SMALL | options)


def layers_of(agent):
    pairs = zip(agent.plan.heads, agent.stream.nets, strict=True)
    return [head.unravel(np.array(net.weights)) for head, net in pairs]


def flat(tree):
    return np.concatenate([x.ravel() for x in jax.tree.leaves(tree)])


def play(agent, steps):
    """A contextual bandit: the first action pays if the first entry is positive, and otherwise the last."""
    states, rewards = np.random.default_rng(0).normal(size=(steps + 1, 12)), []
    for state, after in zip(states, states[1:], strict=False):
        action = agent.act(state)
        rewards.append(float(action == (5 if state[0] > 0 else 7)))
        agent.observe(state, action, rewards[-1], after)
    return rewards


@pytest.mark.parametrize(
    ("remedy", "error", "moved"),
    [
        (Remedy(), 2, [3 / 14, -2 / 7]),  # a step of 1 / (2 * 2 * 7)
        (Remedy(), 0.5, [3 / 28, -1 / 7]),  # an error under 1 counts as 1 in the bound
        (L2Init(0.5), 2, [5 / 28, -9 / 28]),  # the penalty's gradient is 1
    ],
)
def test_obgd_by_hand(remedy, error, moved):
    step = Step(*[None] * 6, {"gamma": 0.5, "trace_decay": 0.5, "learning_rate": 1})
    net = Learning(np.ones(2), np.array([4.0, -8]), np.zeros(2))
    net = jax.jit(lambda: obgd(remedy, net, np.array([2.0, -2]), error, 2, step))()
    np.testing.assert_allclose(net.optimiser, [3, -4])
    np.testing.assert_allclose(net.weights - 1, moved, rtol=1e-5)


def test_nine_in_ten_of_each_units_weights_start_at_zero():
    (layers,) = layers_of(make("stream-q"))
    for (matrix, bias), kept in zip(layers, [1, 2, 1], strict=True):
        assert ((matrix != 0).sum(axis=0) == kept).all()
        assert np.abs(matrix).max() <= len(matrix) ** -0.5
        assert not bias.any()
    assert len(set(np.abs(layers[0][0]).argmax(axis=0))) > 5


@pytest.mark.parametrize(
    ("name", "actions", "options"),
    [
        ("stream-q", CHOICES, {"epsilon": 0.1, "trace_decay": 0.7}),
        ("stream-q", CHOICES, {"preset": "paper"}),
        ("stream-ac", CHOICES, {"ent_coef": 0.3, "trace_decay": 0.7, "actor_kappa": 1}),
        ("stream-ac", LEVERS, {"actor_kappa": 0.3, "deviation": 0.5}),
        ("stream-ac", LEVERS, {"preset": "paper", "ent_coef": 0.3}),
    ],
)
def test_the_updates_are_those_of_the_literal_transcription(name, actions, options):
    agent, generator = make(name, actions, **options), np.random.default_rng(1)
    first = layers_of(agent)
    literal, twin = literal_streaming.Learner(first, agent.settings), copy.deepcopy(agent.generator)
    state, strayed = generator.normal(2, 3, 12), 0
    for t in range(1, 61):
        action, outputs = agent.act(state), literal.networks[0](literal.standardised(state))
        np.testing.assert_allclose(agent.outputs(state), outputs, atol=2e-3)
        if actions is LEVERS:
            noise = np.log1p(np.exp(outputs[2:])) if len(outputs) > 2 else 0.5
            drawn = outputs[:2] + noise * twin.standard_normal(2)
            np.testing.assert_allclose(action, [1, 0] + [1, 4] * drawn.clip(-1, 1), atol=1e-2)
            assert action in LEVERS
            strayed += np.abs(outputs[:2]).max() > 1
        reward, after = 3 * np.sum(action) + generator.normal(), generator.normal(2, 3, 12)
        final, last = t % 26 == 0 and not agent.settings["centre"], t % 13 == 0
        agent.observe(state, action, reward, after, final, last and not final)
        literal.observe(state, drawn if actions is LEVERS else action - 5, reward, after, final, last)
        state = generator.normal(2, 3, 12) if last else after
    expected = flat([network.layers for network in literal.networks])
    np.testing.assert_allclose(flat(layers_of(agent)), expected, atol=2e-4)
    assert np.abs(expected - flat(first)).max() > 0.02
    assert strayed or "deviation" not in options


@pytest.mark.parametrize(("centre", "value"), [(False, 10), (True, 0)])
def test_a_constant_reward_is_worth_its_discounted_sum_or_nothing_once_centred(centre, value):
    agent, state = make("stream-q", gamma=0.9, epsilon=0, centre=centre, scale_rewards=False), np.ones(12)
    for _ in range(3000):
        agent.observe(state, agent.act(state), 1.0, state)
    assert max(agent.outputs(state)) == pytest.approx(value, abs=0.01)


@pytest.mark.parametrize("name", ["stream-q", "stream-ac"])
def test_it_learns_in_constant_memory_and_copies_go_on_alike(name):
    agent = make(name)
    assert np.mean(play(agent, 1500)[-500:]) > 0.65  # chance gets a third
    size = len(pickle.dumps(agent))
    twin = pickle.loads(pickle.dumps(agent))
    twin.predict(np.ones((4, 12)))
    assert 0 <= twin.diagnostics()["dead_units"] < 0.5
    assert play(agent, 1000) == play(twin, 1000)
    assert len(pickle.dumps(agent)) < size + 100


def test_a_random_action_is_held_for_as_long_as_its_law_says(monkeypatch):
    agent = make("stream-q", epsilon=1, longest_hold=4)
    monkeypatch.setattr(StreamingAgent, "learn", lambda *step: None)
    monkeypatch.setattr(agent, "outputs", lambda *state: [0, 0, 0])

    def repeats(truncated):
        actions = []
        for _ in range(20_000):
            actions.append(agent.act(0))
            agent.observe(0, actions[-1], 0.0, 0, False, truncated)
        return np.mean(np.diff(actions) == 0)

    mean_hold = 1 + 1 / 2 + 1 / 3 + 1 / 4  # and two in three new draws differ from the last
    assert repeats(truncated=False) == pytest.approx(1 - 2 / 3 / mean_hold, abs=0.015)
    assert repeats(truncated=True) == pytest.approx(1 / 3, abs=0.015)


@pytest.mark.parametrize("name", ["stream-q", "stream-ac"])
def test_a_nan_fails_the_run_and_a_wrong_action_is_refused(name):
    with pytest.raises(FloatingPointError, match="became NaN or infinite within 1 steps"):
        make(name).observe(np.ones(12), 5, 1.0, np.full(12, np.nan))
    with pytest.raises(ValueError, match="action=8"):
        make(name).observe(np.ones(12), 8, 1.0, np.ones(12))


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("stream-q", spaces(actions=LEVERS), {}, "needs Discrete actions.*stream-ac"),
        ("stream-ac", spaces(actions=Box(0, np.inf)), {}, "bounded Box.*TransformAction"),
        ("stream-ac", spaces(gym.spaces.Sequence(CHOICES)), {}, "fixed size"),
        ("stream-q", spaces(), {"preset": "paper"}, "horizon=100_000"),
        ("stream-q", spaces(), {"kappa": 0}, "kappa=0"),
        ("stream-q", spaces(), {"network": {"activation": "tanh"}}, "network field 'activation'"),
    ],
)
def test_what_it_cannot_take_is_refused_even_without_jax(monkeypatch, name, env, options, message):
    if "preset" not in options:
        monkeypatch.setitem(sys.modules, "jax", None)
        with pytest.raises(ModuleNotFoundError, match=r"ns-envs\[jax\]"):
            make(name)
    with pytest.raises(ValueError, match=message):
        ns_agents.make(name, env, **options)


@dataclasses.dataclass(frozen=True)
class Linear:
    def init(self, key, inputs, outputs):
        return {"w": jax.numpy.zeros((inputs, outputs))}

    def apply(self, weights, x):
        return x @ weights["w"]


def test_a_network_of_ones_own_learns_a_task_and_gives_its_policy():
    env = gym.make("ns_envs/RandomMDP-Stationary-v0", horizon=4000)
    agent = ns_agents.make("stream-ac", env, network=Linear())
    ours, chance = (ns_agents.run(x, env).regret[-1] for x in (agent, ns_agents.make("random", env)))
    assert ours < 0.7 * chance
    np.testing.assert_allclose(agent.policy().sum(axis=1), 1)
    states = np.arange(env.observation_space.n)
    assert (agent.predict(states, deterministic=True)[0] == agent.policy().argmax(axis=1)).all()


def test_redo_resets_a_unit_that_is_dead_on_every_recent_step_and_no_other():
    agent = make("stream-q", plasticity={"name": "redo", "period": 70}, learning_rate=0)
    (head,), (net,) = agent.plan.heads, agent.stream.nets
    weights = np.random.default_rng(0).normal(size=head.size).astype(np.float32)
    _, (incoming, bias), (outgoing, _) = head.unravel(weights)
    incoming *= 0.01
    bias[:] = np.where(np.arange(10) == 4, -9, 1)
    agent.stream = agent.stream._replace(nets=(net._replace(weights=jax.numpy.array(weights)),))
    play(agent, 70)
    (layers,) = layers_of(agent)
    assert layers[1][0].any(axis=1).all()
    np.testing.assert_array_equal(layers[2][0], outgoing * (np.arange(10) != 4)[:, None])
