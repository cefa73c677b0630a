import gymnasium as gym
import numpy as np
import pytest

import ns_agents
import ns_bench
from ns_envs import MarkovGame, NonStationaryMDP, analysis, solve_average_reward
from ns_envs.wrappers import RecordRegret

GAMES = ["RockPaperScissors-Stationary", "JammedRouting-Stationary", "Soccer"]
LEARNERS = [name for name in ns_agents.names() if ns_agents.agent_class(name).kind == "learner"]


def make(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options)


def play(agent, env, **options):
    return ns_agents.run(ns_agents.make(agent, env), env, **options)


class Copycat:
    """Answers the last action that it saw. It has no policy()."""

    sees_opponent = True

    def __init__(self, env, seed, shift=0):
        self.last, self.shift, self.heard = 0, shift, []

    def act(self, state):
        return (self.last + self.shift) % 3

    def observe(self, state, action, reward, next_state, terminated, truncated, opponent_action):
        self.last = opponent_action
        self.heard.append((state, action, reward, next_state))


@pytest.mark.parametrize("opponent", ["best-response", "q-learning", "minimax-q"])
@pytest.mark.parametrize("agent", ["minimax-q", "wolf-phc"])
def test_the_compiled_loop_plays_as_step_does(agent, opponent):
    env = make(
        "JammedRouting-Piecewise", horizon=20_000 if opponent == "q-learning" else 1500, opponent=opponent
    )
    assert ns_agents.make(agent, env).compiles_on(env.unwrapped)
    compiled, stepped = play(agent, env), play(agent, env, wrap=lambda env: env)
    for name in ("states", "actions", "rewards", "regret", "snapshot_regret"):
        np.testing.assert_array_equal(getattr(compiled, name), getattr(stepped, name))
    np.testing.assert_array_equal(play(agent, env, regret=False).rewards, compiled.rewards)


def test_both_regrets_agree_with_the_ordinary_oracle_step_by_step():
    env = make("JammedRouting-Piecewise", horizon=120, period=7, opponent="q-learning")
    run, game, best = play("wolf-phc", env), env.unwrapped.game, []
    env = RecordRegret(env)
    env.reset(seed=0)
    for t, action in enumerate(run.actions):
        env.step(action)
        (P, r), policy = game.arrays(t), env.unwrapped.opponent_policy
        faced = np.einsum("sb,sabn->san", policy, P), np.einsum("sb,sab->sa", policy, r)
        best.append(solve_average_reward(*faced).gain[0])
    assert run.snapshot_regret == pytest.approx(np.cumsum(best) - run.earned, abs=1e-6)
    assert run.regret == pytest.approx(np.cumsum(game.values()) - run.earned)
    assert env.regret == pytest.approx(run.regret[-1])


def test_a_fixed_opponent_leaves_an_ordinary_task():
    env = make("Soccer", horizon=200, opponent="random")
    run, (P, r) = play("wolf-phc", env), env.unwrapped.game.arrays()
    gains = NonStationaryMDP.from_snapshots([P.mean(axis=2)], [r.mean(axis=2)], [0], 200).optimal_gains()
    means = r.mean(axis=2)[run.states, run.actions]
    assert run.snapshot_regret == pytest.approx(np.cumsum(gains - means), abs=2e-6)


@pytest.mark.parametrize("wrap", [None, lambda env: env], ids=["compiled", "stepped"])
def test_an_opponent_that_cuts_the_states_apart_is_scored_from_the_present_state(wrap):
    P = np.broadcast_to(np.eye(2), (2, 2, 2, 2))  # the opponent's action is the next state
    r = np.broadcast_to([[[0.2], [0.4]], [[0.9], [0.7]]], (2, 2, 2))
    env = make("Game", mdp=MarkovGame.from_snapshots([P], [r], [0], 50, start=1), opponent=[0, 1])
    run = play("wolf-phc", env, wrap=wrap)
    assert run.snapshot_regret[-1] + run.earned[-1] == pytest.approx(50 * 0.9)
    assert run.regret[-1] + run.earned[-1] == pytest.approx(50 * 0.4)


@pytest.mark.parametrize("name", GAMES)
def test_a_frozen_learner_beats_a_fixed_opponent_and_loses_to_one_that_learns(name):
    def regret(policy, opponent):
        env, draws = make(name, horizon=20_000, opponent=opponent), np.random.default_rng(0).random(20_000)
        (state, _), edges, earned = env.reset(seed=0), policy.cumsum(axis=1), 0
        for draw in draws:
            state, *_, info = env.step(int(edges[state].searchsorted(draw)))
            earned += info["expected_reward"]
        return env.unwrapped.game.values()[0] - earned / 20_000

    env = make(name, horizon=50_000, opponent="random")
    learner = ns_agents.make("wolf-phc", env, step_size=0.05, epsilon=0.1)
    ns_agents.run(learner, env)
    assert regret(learner.policy(), "random") < -0.02
    assert min(regret(learner.policy(), opponent) for opponent in ("q-learning", "best-response")) > 0.005
    assert regret(env.unwrapped.game.equilibrium().agent, "best-response") < 0.005


@pytest.mark.parametrize("name", GAMES[:2])
def test_minimax_q_ends_far_less_exploitable_than_a_greedy_learner(name):
    def exploitability(name, **params):
        agent = ns_agents.make(name, env, **params)
        ns_agents.run(agent, env)
        return analysis.exploitability(env.unwrapped.game, agent.policy())

    env = make(name)
    assert exploitability("minimax-q") < exploitability("wolf-phc", winning_step=1) / 3


def test_the_oracle_follows_the_switches():
    env = make("RockPaperScissors-Piecewise", horizon=80_000)
    run = play("oracle", env)
    for t in range(0, 80_000, 10_000):
        shares = np.bincount(run.actions[t : t + 10_000]) / 10_000
        assert shares == pytest.approx(env.unwrapped.game.equilibrium(t).agent[0], abs=0.02)
    assert abs(run.regret[-1]) < 400 and run.snapshot_regret[-1] / 80_000 == pytest.approx(0.29, abs=0.02)


def test_minimax_q_follows_its_rule_written_out():
    game = MarkovGame.from_snapshots([np.full((2, 2, 2, 2), 0.5)], [np.zeros((2, 2, 2))], [0], 10)
    agent = ns_agents.make(
        "minimax-q", make("Game", mdp=game), decay=0.7, least_step=0.2, discount=0.9, epsilon=0
    )
    q, plays, rng = np.zeros((2, 2, 2)), np.zeros((2, 2, 2)), np.random.default_rng(0)

    def value(m):
        pure, across = m.min(axis=1).max(), m[0, 0] + m[1, 1] - m[0, 1] - m[1, 0]
        return pure if pure == m.max(axis=0).min() else np.linalg.det(m) / across

    assert (agent.policy() == 0.5).all()
    for s, a, b, after in rng.integers(2, size=(300, 4)):
        reward = 0.5 * rng.random() + 0.5 * (a == b)
        agent.observe(s, a, reward, after, opponent_action=b)
        plays[s, a, b] += 1
        q[s, a, b] += max(plays[s, a, b] ** -0.7, 0.2) * (2 * reward - 1 + 0.9 * value(q[after]) - q[s, a, b])
    assert agent.q == pytest.approx(q)
    assert (agent.policy()[0] @ q[0]).min() == pytest.approx(value(q[0]))
    with pytest.raises(ValueError, match="opponent_action"):
        agent.observe(0, 0, 0.5, 0)


def test_wolf_phc_follows_its_rule_written_out():
    constants = {"step_size": 0.1, "winning_step": 0.01, "losing_ratio": 4, "discount": 0.9, "epsilon": 0}
    agent, rng = ns_agents.make("wolf-phc", make(GAMES[0]), **constants), np.random.default_rng(0)
    q, policy, seen = np.zeros(3), np.full(3, 1 / 3), []
    for action, reward in [(0, 1.0), *zip(rng.integers(3, size=500), rng.random(500), strict=True)]:
        agent.observe(0, action, reward, 0)
        q[action] += 0.1 * (2 * reward - 1 + 0.9 * q.max() - q[action])
        seen.append(policy)
        given = np.minimum(policy, (0.01 if policy @ q > np.mean(seen, axis=0) @ q else 0.04) / 2)
        policy = policy - given + given.sum() * (q == q.max())
        assert agent.policy()[0] == pytest.approx(policy)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_tabular_learner_plays_in_either_seat(name):
    env = make("JammedRouting-Piecewise", horizon=300, opponent=name, period=10)
    run = play(name, env)
    assert len(run.regret) == 300 and (np.diff(run.snapshot_regret - run.regret) > -1e-8).all()


def test_a_stable_baselines3_agent_plays_but_cannot_be_the_opponent():
    assert len(play("a2c", make("Soccer", horizon=20)).snapshot_regret) == 20
    with pytest.raises(ValueError, match="parallel_env"):
        make("Soccer", opponent="a2c")


def test_a_user_s_opponent_hears_each_step_from_its_own_side():
    env = make("JammedRouting-Stationary", opponent=Copycat, opponent_params={"shift": 1}, period=1)
    (state, _), last, steps = env.reset(seed=0), 0, []
    for action in np.random.default_rng(0).integers(3, size=50):
        after, reward, _, _, info = env.step(action)
        assert info["opponent_action"] == (last + 1) % 3
        steps.append((state, info["opponent_action"], 1 - reward, after))
        state, last = after, action
    assert env.unwrapped._seated.agent.heard == steps[:-1]


def test_what_cannot_play_is_refused_with_the_cause():
    with pytest.raises(ValueError, match=r"P\(t\) and r\(t\) are known before a run.*MarkovGame"):
        ns_agents.make("rats", make("Soccer"))
    with pytest.raises(ValueError, match=r"P\(t\)"):
        make("Soccer", opponent="dp-snapshot")
    with pytest.raises(ValueError, match="already built"):
        make("Soccer", opponent=Copycat(None, 0))
    with pytest.raises(ValueError, match="supports the settings"):
        ns_agents.make("minimax-q", make("Queue-Stationary"))


def test_the_benchmark_ranks_games_by_regret_a_step(tmp_path):
    task = {"id": GAMES[0], "group": "Hands", "sweep": {"opponent": ["random", "q-learning"]}}
    runs = ns_bench.run(
        envs=task, agents=["wolf-phc", "random"], horizon=500, seeds=1, out=tmp_path, workers=1
    )
    assert runs["relative_regret"].isna().all()
    assert list(runs["regret_a_step"]) == pytest.approx(list(runs["regret"] / 500))
    board = ns_bench.leaderboard(runs).set_index("agent")
    assert board["iqm"]["wolf-phc"] == pytest.approx(runs.query("agent == 'wolf-phc'")["regret"].mean() / 500)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "IQM of regret a step" in page and "Relative regret is" not in page


class Stubborn:
    def __init__(self, env, seed, chances):
        self.policy = lambda: [chances]
        self.act = self.observe = lambda *_: None


@pytest.mark.parametrize("chances", [[0.2, 0.3, 0.5], np.float32([0.1, 0.2, 0.7]), [-1e-13, 0.5, 0.5]])
def test_an_opponent_s_policy_loses_only_its_rounding(chances):
    env = make(GAMES[0], opponent=Stubborn, opponent_params={"chances": chances})
    env.reset(seed=0)
    env.step(0)
    kept = np.maximum(chances, 0, dtype=float)
    assert env.unwrapped.opponent_policy.tolist() == [(kept / kept.sum()).tolist()]


@pytest.mark.parametrize("chances", [[0.2, 0.3, 0.6], [-0.5, 1, 0.5], [np.nan, 1, 0], [0, 0, 0], [0.5, 0.5]])
def test_an_opponent_s_policy_must_be_one(chances):
    env = make(GAMES[0], opponent=Stubborn, opponent_params={"chances": chances})
    with pytest.raises(ValueError, match="The opponent's policy"):
        env.reset(seed=0)
        env.step(0)
