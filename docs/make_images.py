"""Redraw docs/images/<family>.png: a frame of each family above the plot of its model."""

import io
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib.pyplot as plt
from PIL import Image

import ns_envs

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
    buffer = io.BytesIO()
    ns_envs.plot(env.unwrapped.mdp).savefig(buffer, dpi=90)
    plt.close()
    plot = Image.open(buffer).convert("RGB")
    both = Image.new("RGB", (plot.width, frame.height + plot.height), "white")
    both.paste(frame, ((plot.width - frame.width) // 2, 0))
    both.paste(plot, (0, frame.height))
    return both.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


if __name__ == "__main__":
    for family, recipe in PICTURES.items():
        picture(*recipe).save(Path(__file__).parent / "images" / f"{family}.png", optimize=True)
