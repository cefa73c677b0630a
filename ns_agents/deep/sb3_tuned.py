"""SB3's algorithms with our settings. `preset="sb3"` gives the library's own."""

from ns_agents.core.agent import Tunable
from ns_agents.deep.sb3 import SB3Agent

# Searched with jax-ppo, which shares them. Both use ReLU: on small states tanh is too straight to fit a cost.
LINEAR_QUADRATIC_PPO = {
    "learning_rate": 0.0009,
    "gamma": 0.79,
    "gae_lambda": 0.74,
    "ent_coef": 0.018,
    "clip_range": 0.4,
    "n_steps": 128,
    "batch_size": 64,
    "n_epochs": 4,
    "max_grad_norm": 100.0,
}


class PPOAgent(SB3Agent):
    """SB3's PPO."""

    by_setting = {
        "linear-quadratic": LINEAR_QUADRATIC_PPO
        | {"policy_kwargs": {"log_std_init": -2.0, "activation_fn": "ReLU"}}
    }


class A2CAgent(SB3Agent):
    """SB3's A2C."""

    algorithm_name = "A2C"


class DQNAgent(SB3Agent):
    """SB3's DQN."""

    algorithm_name = "DQN"


class SACAgent(SB3Agent):
    """SB3's SAC, with a short memory and small networks."""

    algorithm_name = "SAC"
    tunable = {
        "learning_rate": Tunable(0.002, 0.0001, 0.01),
        "gamma": Tunable(0.9, 0.5, 0.99, log=False),
        "buffer_size": Tunable(2000, 200, 20_000, whole=True),
        "tau": Tunable(0.02, 0.002, 0.2),
    }
    defaults = {
        "batch_size": 64,
        "train_freq": 4,
        "ent_coef": "auto_0.1",
        "policy_kwargs": {"net_arch": [64, 64]},
    }
