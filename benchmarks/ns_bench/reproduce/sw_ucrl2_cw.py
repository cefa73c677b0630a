"""Cheung, Simchi-Levi and Zhu: the two-state sinusoidal task, and the diameter of estimated models."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

import ns_agents
from ns_agents.ucrl.evi import best_expectation
from ns_agents.ucrl.sw_ucrl2_cw import start_epoch
from ns_bench.output import terminal
from ns_bench.reproduce.claims import Claim, mean_of, plot, show_claims
from ns_bench.results.stats import Estimate

HORIZON, RUNS, RECORD_EVERY = 5000, 50, 50
EXPONENTS = {"slow": 0.2, "fast": 0.5}  # a variation is T to this power
PRESETS = {"paper": "paper", "default": None}
METHODS = ("sw-ucrl2-cw", "borl")
BASELINES: dict[str, dict[str, int]] = {"ucrl2": {}, "restart-ucrl2": {"period": int(HORIZON ** (2 / 3))}}
ABOUT = 0.75  # "about 20% more" is taken to hold from this share of it upwards
WINDOWS = 4000 * 2 ** np.arange(7)
WIDENING = 0.2

Drift = tuple[str, str]  # the speeds of the rewards and of the kernel
Curves = dict[tuple[str, str], np.ndarray]  # (preset, agent) -> (runs, times) cumulative raw mean rewards


class Diameters(NamedTuple):
    empirical: float
    unwidened: float  # the least of any model in the confidence set
    widened: float


def reproduce(out: Path) -> None:
    drifts = list(itertools.product(EXPONENTS, EXPONENTS))
    earned = {drift: _earnings(drift) for drift in terminal.progress(drifts, len(drifts), "Drifts")}
    totals = [
        {"Preset": preset, "Agent": name}
        | {_title(drift): _with_margin(mean_of(earned[drift][preset, name][:, -1])) for drift in drifts}
        for preset, name in earned[drifts[0]]
    ]
    terminal.show(pd.DataFrame(totals), f"Raw reward in {HORIZON:,} steps, over {RUNS} runs")
    for preset in PRESETS:
        claims = [advantage(earned[drift], drift, preset, name) for name in METHODS for drift in drifts]
        show_claims(f"Per cent more reward than the better baseline, with {preset} constants", claims)
    diameters = [estimated_diameters(int(window)) for window in WINDOWS]
    show_claims("Why widening is needed (proposition 3)", _diameter_claims(diameters))

    with plot(out / "sw-ucrl2-cw.png", 2, 3) as axes:
        for drift, panel in zip(drifts, axes[:, :2].flat, strict=True):
            _draw_earnings(panel, earned[drift], _title(drift))
        _draw_diameters(axes[1, 2], diameters)
        axes[0, 2].legend(*axes[0, 0].get_legend_handles_labels(), loc="center left")
        axes[0, 2].set_axis_off()


def estimated_diameters(window: int) -> Diameters:
    """Feed the agent the paper's scripted window, in which every true kernel has diameter 1."""
    env = gym.make("ns_envs/TwoState-v0", horizon=window)
    agent = ns_agents.make("sw-ucrl2-cw", env, preset="paper", window=window, widening=0, budget=0)
    state = 0
    for t in range(window):
        quarter = 4 * t // window
        action = state if quarter < 2 else 1 - state
        crosses = action != quarter % 2
        agent.observe(state, action, 0.0, state ^ crosses)
        state ^= crosses
    start_epoch(agent.memory)
    rows, radius = agent.memory.learner.counts.rows, agent.memory.learner.evi.radius

    def least_diameter(radii: np.ndarray) -> float:
        other_state = np.eye(2)[[1, 1, 0, 0]]
        crossing = [best_expectation(rows, pair, radii[pair], other_state[pair], 1.0) for pair in range(4)]
        return 1 / np.reshape(crossing, (2, 2)).max(axis=1).min()

    return Diameters(least_diameter(0 * radius), least_diameter(radius), least_diameter(radius + WIDENING))


def _earnings(drift: Drift) -> Curves:
    V_r, V_p = (HORIZON ** EXPONENTS[speed] for speed in drift)
    env = gym.make("ns_envs/TwoState-v0", horizon=HORIZON, reward_variation=V_r, transition_variation=V_p)
    core: Any = env.unwrapped

    def curve(name: str, seed: int, **params: Any) -> np.ndarray:
        agent = ns_agents.make(name, env, seed, **BASELINES.get(name, {}), **params)
        run = ns_agents.run(agent, env, seed, record_every=RECORD_EVERY, regret=False)
        steps = run.times + 1
        return steps * core.mdp.raw_reward(run.earned / steps)

    curves = {
        (label, name): np.array([curve(name, seed, preset=preset) for seed in range(RUNS)])
        for label, preset in PRESETS.items()
        for name in (*METHODS, *BASELINES)
    }
    return curves | {("", "random"): np.array([curve("random", seed) for seed in range(RUNS)])}


def advantage(earned: Curves, drift: Drift, preset: str, name: str) -> Claim:
    ours = earned[preset, name][:, -1]
    baseline = max((earned[preset, rival][:, -1] for rival in BASELINES), key=np.mean)
    ratio = ours.mean() / baseline.mean()
    gain = mean_of(100 * (ratio - 1 + (ours - ratio * baseline) / baseline.mean()))  # the delta method
    claimed = 12 if drift == ("slow", "fast") else 20
    holds = None if gain.low < ABOUT * claimed <= gain.high else gain.low >= ABOUT * claimed
    return Claim(f"{name}: {_title(drift)}", f"about {claimed}", gain, holds)


def _diameter_claims(diameters: list[Diameters]) -> list[Claim]:
    last, window = diameters[-1], int(WINDOWS[-1])
    growth = [found.unwidened for found in diameters] / np.sqrt(WINDOWS / np.log(WINDOWS))
    return [
        Claim(
            f"Diameter of the estimate, W = {window:,}",
            f"W/4 + 1 = {window // 4 + 1:,}",
            last.empirical,
            math.isclose(last.empirical, window / 4 + 1),
        ),
        Claim(
            f"Least unwidened diameter / sqrt(W / ln W): at W = {window:,} over at W = {WINDOWS[0]:,}",
            "does not fall",
            growth[-1] / growth[0],
            growth[-1] >= growth[0],
        ),
        Claim(
            f"Least diameter with a widening of {WIDENING}, W = {window:,}",
            f"bounded (by 2 / widening = {2 / WIDENING:g})",
            last.widened,
            last.widened <= 2 / WIDENING,
        ),
    ]


def _draw_earnings(axes: Any, earned: Curves, title: str) -> None:
    colours = dict(zip((*METHODS, *BASELINES, "random"), ("C0", "C1", "C2", "C3", "0.5"), strict=True))
    for (preset, name), curves in earned.items():
        steps = np.linspace(0, HORIZON, curves.shape[1] + 1)[1:]
        dash = {"paper": "-", "default": "--", "": ":"}[preset]
        label = f"{name}, {preset} constants" if preset else name
        axes.plot(steps, curves.mean(axis=0), dash, color=colours[name], label=label, linewidth=1)
    axes.set(title=title, xlabel="step", ylabel="cumulative raw reward")


def _draw_diameters(axes: Any, diameters: list[Diameters]) -> None:
    labels = ("the estimate", "least, unwidened", f"least, widened by {WIDENING}")
    for label, marker, values in zip(labels, "os^", zip(*diameters, strict=True), strict=True):
        axes.loglog(WINDOWS, values, marker=marker, markersize=3, color="0.2", label=label)
    axes.set(title="Diameters where the true one is 1", xlabel="window W", ylabel="diameter")
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="center right")


def _title(drift: Drift) -> str:
    return "{} rewards, {} kernel".format(*drift)


def _with_margin(estimate: Estimate) -> str:
    return f"{estimate.value:,.0f} ± {estimate.high - estimate.value:,.0f}"
