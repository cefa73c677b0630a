"""Agents by name. Each module is imported on first use."""

import pkgutil
from typing import Any

import gymnasium as gym

from ns_agents.core.traits import check_supported, is_sb3
from ns_envs import checks
from ns_envs.model.task import TaskModel, model_of

AGENTS = {
    "random": "ns_agents.reference.random_play:RandomAgent",
    "tracker": "ns_agents.tracker.agent:Tracker",
    "oracle": "ns_agents.reference.oracle:Oracle",
    "ns-nac": "ns_agents.model_free.ns_nac:NSNAC",
    "linear-ns-nac": "ns_agents.model_free.linear_ns_nac:LinearNSNAC",
    "borl-ns-nac": "ns_agents.model_free.borl_ns_nac:BORLNSNAC",
    "q-learning": "ns_agents.model_free.q_learning:QLearning",
    "restart-q-ucb": "ns_agents.model_free.restart_q_ucb:RestartQUCB",
    "sw-ucrl2-cw": "ns_agents.ucrl.sw_ucrl2_cw:SWUCRL2CW",
    "borl": "ns_agents.ucrl.borl:BORL",
    "ucrl2": "ns_agents.ucrl.ucrl2:UCRL2",
    "restart-ucrl2": "ns_agents.ucrl.ucrl2:RestartUCRL2",
    "sw-ucrl": "ns_agents.ucrl.sw_ucrl:SWUCRL",
    "var-ucrl2": "ns_agents.ucrl.var_ucrl2:VarUCRL2",
    "discounted-ucrl2": "ns_agents.ucrl.discounted_ucrl2:DiscountedUCRL2",
    "psrl": "ns_agents.ucrl.psrl:PSRL",
    "rats": "ns_agents.planning.rats:RATS",
    "dp-snapshot": "ns_agents.planning.rats:DPSnapshot",
    "dp-nsmdp": "ns_agents.planning.rats:DPNSMDP",
    "mcts": "ns_agents.planning.mcts:MCTS",
    "pa-mcts": "ns_agents.planning.mcts:PAMCTS",
    "ppo": "ns_agents.deep.sb3_tuned:PPOAgent",
    "a2c": "ns_agents.deep.sb3_tuned:A2CAgent",
    "dqn": "ns_agents.deep.sb3_tuned:DQNAgent",
    "ppo-restart": "ns_agents.deep.forgetting:RestartPPOAgent",
    "dqn-window": "ns_agents.deep.forgetting:WindowDQNAgent",
    "jax-ppo": "ns_agents.deep.jax_ppo:JaxPPO",
    "jax-dqn": "ns_agents.deep.jax_dqn:JaxDQN",
    "stream-q": "ns_agents.deep.stream_q:StreamQ",
    "stream-ac": "ns_agents.deep.stream_ac:StreamAC",
}
_COLLECTIONS = {  # agents that play only the tasks of one collection
    "control": {
        "rls": "ns_agents.control.rls:RLS",
        "idle": "ns_agents.control.reference:Idle",
        "sac": "ns_agents.deep.sb3_tuned:SACAgent",
    },
    "constrained": {
        "lagrangian-q": "ns_agents.constrained.lagrangian_q:LagrangianQ",
        "triple-qa": "ns_agents.constrained.triple_qa:TripleQA",
        "sw-opt-cmdp": "ns_agents.constrained.sw_opt_cmdp:SWOptCMDP",
    },
    "performative": {
        "rr": "ns_agents.performative.retraining:RepeatedRetraining",
        "drr": "ns_agents.performative.retraining:DelayedRetraining",
        "mdrr": "ns_agents.performative.retraining:MixedRetraining",
        "toll-search": "ns_agents.performative.toll_search:TollSearch",
    },
    "games": {
        "minimax-q": "ns_agents.games.minimax_q:MinimaxQ",
        "wolf-phc": "ns_agents.games.wolf_phc:WoLFPHC",
    },
}
_NAMES = {"tabular": list(AGENTS)} | {collection: list(own) for collection, own in _COLLECTIONS.items()}
AGENTS |= {name: path for own in _COLLECTIONS.values() for name, path in own.items()}


def names(collection: str = "tabular") -> list[str]:
    """The names of the built-in agents.

    Args:
        collection: "tabular" for those that play ordinary finite tasks, the deep ones included. "control",
            "constrained", "performative" or "games" for those made for such tasks, or "all".
    """
    return list(_NAMES.get(checks.choice("collection", collection, [*_NAMES, "all"]), AGENTS))


def agent_class(name: str, mdp: TaskModel | None = None) -> Any:
    """The class of a built-in agent, or the one that "module:Class" names.

    Args:
        name: One of `names("all")`, or "module:Class".
        mdp: A task's model, which may have its own version of an agent, such as its own "oracle".
    """
    name = mdp.agents.get(name, name) if mdp else name
    return pkgutil.resolve_name(name if ":" in name else AGENTS[checks.choice("agent", name, AGENTS)])


def make(name: str | type, env: gym.Env, seed: int = 0, **params: Any) -> Any:
    """Build an agent for an environment.

    Args:
        name: One of `names("all")`, "module:Class", a class of your own, or a Stable-Baselines3 algorithm's
            class. A class of your own is called as `cls(env, seed=seed, **params)`.
        env: The environment that it will play, with any wrappers that change what it observes.
        seed: Fixes the agent's random choices. A built-in tabular or JAX agent's are independent of the
            environment's, even when the two seeds are equal.
        **params: Passed to the class. A built-in one lists them in `parameter_names()`, and refuses
            any other name, or a value that is out of range.

    Returns:
        The agent, ready for `run`.
    """
    seed = checks.integer("seed", seed)
    if isinstance(env, str | TaskModel):
        raise ValueError(
            f"env={env!r} is not an environment. Build one with gym.make(id), "
            'or from a model with gym.make("ns_envs/Tabular-v0", mdp=model).'
        )
    cls = agent_class(name, model_of(env)) if isinstance(name, str) else name
    check_supported(cls, model_of(env))
    if is_sb3(cls):
        from ns_agents.deep.sb3 import SB3Agent

        return SB3Agent(env, seed, algorithm=cls, **params)
    return cls(env, seed=seed, **params)
