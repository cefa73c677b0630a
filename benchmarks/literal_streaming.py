"""Stream Q and Stream AC written out in NumPy, with gradients by hand. The tests hold our agents to these."""

import numpy as np

Layers = list[list[np.ndarray]]


class Network:
    """Layers of (matrix, bias) in float64, each with its trace."""

    def __init__(self, layers: Layers) -> None:
        self.layers = [[np.array(x, float) for x in layer] for layer in layers]
        self.clear()

    def clear(self) -> None:
        self.trace = [np.zeros_like(x) for layer in self.layers for x in layer]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        self.tape = []
        for matrix, bias in self.layers[:-1]:
            linear = x @ matrix + bias
            deviation = np.sqrt(linear.var() + 1e-5)
            normal = (linear - linear.mean()) / deviation
            self.tape.append((x, normal, deviation))
            x = np.where(normal > 0, normal, 0.01 * normal)
        self.top = x
        return x @ self.layers[-1][0] + self.layers[-1][1]

    def step(self, slope: np.ndarray, error: float, decay: float, kappa: float) -> None:
        """ObGD, for an objective with this slope in the outputs of the last call."""
        gradient = [np.outer(self.top, slope), slope]
        for (x, normal, deviation), (above, _) in zip(self.tape[::-1], self.layers[::-1], strict=False):
            slope = above @ slope * np.where(normal > 0, 1, 0.01)
            slope = (slope - slope.mean() - normal * (slope * normal).mean()) / deviation
            gradient = [np.outer(x, slope), slope, *gradient]
        self.trace = [decay * z + g for z, g in zip(self.trace, gradient, strict=True)]
        size = 1 / max(1, kappa * max(abs(error), 1) * sum(np.abs(z).sum() for z in self.trace))
        for weights, z in zip([x for layer in self.layers for x in layer], self.trace, strict=True):
            weights += size * error * z


class Learner:
    """Scales the data from all that it has seen, and has a method for each agent's update."""

    def __init__(self, networks: list[Layers], settings: dict[str, float]) -> None:
        self.networks, self.settings = [Network(layers) for layers in networks], settings
        self.decay = settings["gamma"] * settings["trace_decay"]
        self.seen: list[np.ndarray] = []
        self.sums: list[float] = []
        self.sum = self.mean_reward = 0.0

    def standardised(self, x: np.ndarray) -> np.ndarray:
        seen = np.array([*self.seen, x])
        return (x - seen.mean(axis=0)) / np.sqrt(seen.var(axis=0) + 1e-8)

    def observe(
        self, state: np.ndarray, action: np.ndarray, reward: float, after: np.ndarray, final: bool, last: bool
    ) -> None:
        x, gamma = self.standardised(state), self.settings["gamma"]
        self.seen.append(state)
        if self.settings["centre"]:
            self.mean_reward += max(0.001, 1 / len(self.seen)) * (reward - self.mean_reward)
        reward -= self.mean_reward
        self.sum = gamma * self.sum + reward
        self.sums.append(self.sum)
        reward /= np.sqrt((np.var(self.sums, ddof=1) if len(self.sums) > 1 else 1) + 1e-8)
        target = reward + (0 if final else gamma * self.networks[-1](self.standardised(after)).max())
        (self.stream_q if len(self.networks) == 1 else self.stream_ac)(x, action, target)
        if last:
            self.sum = 0.0
            for network in self.networks:
                network.clear()

    def stream_q(self, x: np.ndarray, action: np.ndarray, target: float) -> None:
        (q,) = self.networks
        values = q(x)
        q.step(np.eye(len(values))[action], target - values[action], self.decay, self.settings["kappa"])
        if values[action] < values.max():
            q.clear()

    def stream_ac(self, x: np.ndarray, action: np.ndarray, target: float) -> None:
        (actor, critic), settings = self.networks, self.settings
        error = target - critic(x)[0]
        critic.step(np.ones(1), error, self.decay, settings["kappa"])
        outputs, bonus = actor(x), settings["ent_coef"] * np.sign(error)
        if np.ndim(action) == 0:
            p = np.exp(outputs) / np.exp(outputs).sum()
            slope = np.eye(len(p))[action] - p - bonus * p * (np.log(p) - p @ np.log(p))
        elif settings["learn_deviation"]:
            mean, raw = np.split(outputs, 2)
            sigma = np.log(1 + np.exp(raw))
            by_sigma = (action - mean) ** 2 / sigma**3 - 1 / sigma + bonus / sigma
            slope = np.concatenate([(action - mean) / sigma**2, by_sigma / (1 + np.exp(-raw))])
        elif settings["pull_back"] and np.abs(outputs).max() > 1:
            actor.clear()
            actor.step(outputs.clip(-1, 1) - outputs, 1, self.decay, settings["actor_kappa"])
            actor.clear()
            return
        else:
            slope = (action - outputs) / settings["deviation"] ** 2
        actor.step(slope, error, self.decay, settings["actor_kappa"])
