"""Redraw the README's picture, and each family's: a frame of it above the plot of its model."""

import io
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import ns_agents
import ns_envs

IMAGES = Path(__file__).parent / "images"
AGENTS = {"tracker": "#e8590c", "sw-ucrl2-cw": "#1971c2", "ns-nac": "#2f9e44", "random": "#999999"}
PARAMETERS = {"arrival_rate": "#495057", "job_reward": "#9c36b5", "energy_price": "#0c8599"}
SEEDS = 10
WINDOW = 500  # steps that a point of a curve averages

# The ID, and the actions that lead to the frame.
PICTURES: dict[str, tuple[str, list[int]]] = {
    "queue": ("Queue-Drift", [1] * 14),
    "inventory": ("Inventory-Piecewise", [5, 5]),
    "gridworld": ("GridWorld-Piecewise", [1]),
    "randommdp": ("RandomMDP-Piecewise", [0]),
    "routing": ("Routing-Drift", [0, 1, 2, 2, 1, 2]),
    "riverswim": ("RiverSwim-Lipschitz", [1] * 4),
    "bridge": ("Bridge", [2]),
    "crossing": ("Crossing", [0] * 18 + [3, 3, 2, 3]),
}


def picture(name: str, actions: list[int]) -> Image.Image:
    env: Any = gym.make(f"ns_envs/{name}-v0", render_mode="rgb_array")
    env.reset(seed=1)
    for action in actions:
        env.step(action)
    frame = Image.fromarray(env.render())
    plot = _image(ns_envs.plot(env.unwrapped.mdp), dpi=90)
    both = Image.new("RGB", (plot.width, frame.height + plot.height), "white")
    both.paste(frame, ((plot.width - frame.width) // 2, 0))
    both.paste(plot, (0, frame.height))
    return both


def tracking() -> Image.Image:
    """The default Queue-Drift task, and each agent's mean over the first seeds of the noise."""
    env: Any = gym.make("ns_envs/Queue-Drift-v0")
    mdp = env.unwrapped.mdp
    ends = np.arange(0, mdp.horizon + 1, WINDOW)
    middles = ends[1:] - WINDOW // 2
    plt.rcParams.update({"font.size": 11, "axes.spines.top": False, "axes.spines.right": False})
    figure, axes = plt.subplot_mosaic(
        [["task", "regret"], ["reward", "regret"]],
        figsize=(11, 5),
        width_ratios=(2.9, 1),
        height_ratios=(1, 2),
        layout="constrained",
    )
    figure.get_layout_engine().set(w_pad=0.12, h_pad=0.08)

    for name, colour in PARAMETERS.items():
        values = [mdp.parameters(t)[name] for t in middles]
        axes["task"].plot(middles, values, color=colour, label=name.replace("_", " "))
    optimum = mdp.optimal_gains().reshape(-1, WINDOW).mean(axis=1)
    axes["reward"].plot(middles, optimum, color="#212529", linewidth=3.2, label="exact optimum")
    for name, colour in AGENTS.items():
        runs = [
            ns_agents.run(ns_agents.make(name, env, seed=seed), env, seed=seed, record_every=WINDOW)
            for seed in range(SEEDS)
        ]
        earned = np.mean([run.earned for run in runs], axis=0)
        regret = np.mean([np.append(0, run.regret) for run in runs], axis=0)
        axes["reward"].plot(middles, np.diff(earned, prepend=0) / WINDOW, color=colour, label=name)
        axes["regret"].plot(ends, regret, color=colour, linewidth=2)
        axes["regret"].text(1.02 * ends[-1], regret[-1], name, color=colour, va="center")

    for key, title, quantity in [
        ("task", "A queue's traffic and prices drift", "Value"),
        ("reward", "Agents track the optimal reward", "Reward per step"),
        ("regret", "The gap adds up to regret", "Dynamic regret"),
    ]:
        axes[key].set_title(title, loc="left", fontweight="bold")
        axes[key].set(xlim=(0, mdp.horizon), ylabel=quantity, xlabel="" if key == "task" else "Step")
        axes[key].set_xticks(np.linspace(0, mdp.horizon, 3 if key == "regret" else 5))
        axes[key].xaxis.set_major_formatter("{x:,.0f}")
    axes["task"].tick_params(labelbottom=False)
    axes["regret"].set_ylim(bottom=0)
    axes["regret"].yaxis.set_major_formatter("{x:,.0f}")
    for key, headroom in [("task", 0.3), ("reward", 0.13)]:  # for the legends
        low, high = axes[key].get_ylim()
        axes[key].set_ylim(low, high + headroom * (high - low))
        axes[key].legend(
            loc="upper center", ncols=5, frameon=False, handlelength=1, columnspacing=1.2, borderaxespad=0
        )
    figure.align_ylabels()
    return _image(figure, dpi=150)


def _image(figure: Any, dpi: int) -> Image.Image:
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=dpi)
    plt.close(figure)
    return Image.open(buffer).convert("RGB")


def _save(image: Image.Image, name: str) -> None:
    few_colours = image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    few_colours.save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    for family, recipe in PICTURES.items():
        _save(picture(*recipe), family)
    _save(tracking(), "tracking")
