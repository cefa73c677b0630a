"""SB3's algorithms with our settings. `preset="sb3"` gives the library's own.

The values were tuned on small continuing tasks. An ordinary Gymnasium task, which has no model, gets others.
"""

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
    "normalize_advantage": True,
}
LIBRARY_PPO = {
    "learning_rate": 3e-4,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "ent_coef": 0.0,
    "clip_range": 0.2,
    "n_epochs": 10,
    "n_steps": 2048,
    "batch_size": 64,
    "normalize_advantage": True,
}
# With gamma 0.99, a short memory and a quick target can leave DQN worse than random play on CartPole.
STEADY_DQN = {
    "learning_rate": 0.001,
    "buffer_size": 20_000,
    "target_update_interval": 250,
    "exploration_final_eps": 0.05,
}


class PPOAgent(SB3Agent):
    """SB3's PPO, with short rollouts and advantages that are not normalised.

    It takes the parameters of `SB3Agent`. Its settings come from about 400 runs of a compiled copy of the
    update rule. Linear-quadratic tasks have their own, and a task with no model keeps SB3's.
    """

    tunable = {
        "learning_rate": Tunable(0.0016, 0.0001, 0.02),
        "gamma": Tunable(0.97, 0.5, 0.99, log=False),
        "gae_lambda": Tunable(0.35, 0.0, 0.95, log=False),
        "ent_coef": Tunable(0.012, 0.001, 0.2),
        "clip_range": Tunable(0.14, 0.03, 0.5),
        "n_epochs": Tunable(3, 1, 8, whole=True),
    }
    defaults = {"n_steps": 32, "batch_size": 32, "normalize_advantage": False}
    by_setting = {
        "no model": LIBRARY_PPO,
        "linear-quadratic": LINEAR_QUADRATIC_PPO
        | {"policy_kwargs": {"log_std_init": -2.0, "activation_fn": "ReLU"}},
    }


class A2CAgent(SB3Agent):
    """SB3's A2C, with longer rollouts and Adam.

    It takes the parameters of `SB3Agent`. With Adam it is PPO with one epoch, and its settings are the best
    of three trials as that. A task with no model keeps SB3's settings.
    """

    algorithm_name = "A2C"
    tunable = {
        "learning_rate": Tunable(0.003, 0.0001, 0.02),
        "gamma": Tunable(0.9, 0.5, 0.99, log=False),
        "gae_lambda": Tunable(0.35, 0.0, 1.0, log=False),
        "ent_coef": Tunable(0.025, 0.001, 0.2),
    }
    defaults = {"n_steps": 32, "use_rms_prop": False}
    by_setting = {
        "no model": {
            "learning_rate": 7e-4,
            "gae_lambda": 1.0,
            "ent_coef": 0.0,
            "n_steps": 5,
            "use_rms_prop": True,
        }
    }


class DQNAgent(SB3Agent):
    """SB3's DQN, with a short memory and a target network that is refreshed often.

    It takes the parameters of `SB3Agent`. Its settings come from about 400 runs of a compiled copy of the
    update rule. A task that terminates or has no model gets a longer memory and a slower target, without
    which DQN can play CartPole worse than random play does.
    """

    algorithm_name = "DQN"
    tunable = {
        "learning_rate": Tunable(0.003, 0.00005, 0.01),
        "gamma": Tunable(0.9, 0.5, 0.99, log=False),
        "buffer_size": Tunable(500, 64, 8000, whole=True),
        "target_update_interval": Tunable(80, 4, 600, whole=True),
        "exploration_final_eps": Tunable(0.015, 0.005, 0.25),
    }
    defaults = {"exploration_fraction": 0.001}
    by_setting = {"no model": STEADY_DQN, "terminating": STEADY_DQN}


class SACAgent(SB3Agent):
    """SB3's SAC, with a short memory and small networks.

    It needs `Box` actions, and takes the parameters of `SB3Agent`.
    """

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
