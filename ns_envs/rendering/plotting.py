"""A model over time: its parameters, its optimal value and its optimal policy."""

from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.rendering.scenes import action_name

MAX_PARAMETERS = 8
MAX_STATES = 400  # rows in the policy's panel, which has fewer pixels than that
MAX_MARKED_CHANGES = 50
_EPISODES_AT_ONCE = 16  # their plans hold every stage, and only the first is drawn
_LINE = "#0072b2"
_ACTION_COLOURS = ["#cfe8f7", "#0072b2", "#f7dca0", "#d55e00", "#b5e3d3", "#00795a", "#cc79a7", "#3e4c59"]


def plot(mdp: Any, points: int = 1000) -> Any:
    """A Matplotlib figure of the parameters that vary, the optimal gain and the optimal policy.

    In the episodic setting the panels are an episode's optimal value and first action. A model that ends but
    has no episode length, such as the bridge, shows how much it changes at each step instead. States in which
    no action is ever taken are blank. A model of another kind gives its own panels, as `curves(times)`.

    Args:
        mdp: A model, or an environment that has one.
        points: The model is solved at this many even times, and on both sides of its change points.
    """
    mdp = getattr(getattr(mdp, "unwrapped", mdp), "mdp", mdp)
    if not (isinstance(mdp, NonStationaryMDP) or hasattr(mdp, "curves")):
        raise ValueError(f"{mdp} has no model to plot. Give env.unwrapped.mdp of an ns_envs environment.")
    pyplot = checks.require("matplotlib.pyplot", "bench")
    points = checks.integer("points", points, 2, 100_000)
    jumps = mdp.change_points()
    times = _times(mdp, points, jumps if len(jumps) <= points else jumps[:0])
    curves, policy = (mdp.curves(times), None) if hasattr(mdp, "curves") else _solved(mdp, times)
    # Parameters are cheap, and a trace has detail that a few points would turn into false waves.
    fine = np.union1d(times, _times(mdp, 20 * points, jumps[:0]))
    varying = [(name, fine, y) for name, y in mdp.parameters(fine).items() if np.ptp(y) > 0]

    lines = [*varying[:MAX_PARAMETERS], *((name, times, y) for name, y in curves.items())]
    heights = [0.6] * (len(lines) - len(curves)) + [1.1] * len(curves) + [2.2] * (policy is not None)
    figure, grid = pyplot.subplots(
        len(heights),
        sharex=True,
        squeeze=False,
        height_ratios=heights,
        figsize=(8, sum(heights) + 1),
        layout="constrained",
    )
    axes = grid[:, 0]
    for axis, (name, x, y) in zip(axes, lines, strict=False):
        axis.plot(x, y, color=_LINE if y.ndim == 1 else None, linewidth=1.2)
        axis.set_ylabel(name, rotation=0, ha="right", va="center", parse_math=False)
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=8)
        axis.ticklabel_format(axis="y", useOffset=False)
        for jump in jumps if len(jumps) <= MAX_MARKED_CHANGES else ():
            axis.axvline(jump, color="0.85", linewidth=0.8, zorder=0)
    if policy is not None:
        _draw_policy(axes[-1], mdp, times, policy)
    hidden = f" ({MAX_PARAMETERS} of {len(varying)} varying parameters)" * (len(varying) > MAX_PARAMETERS)
    axes[0].set_title(f"{mdp.family or 'Model'}{hidden}", loc="left", parse_math=False)
    axes[-1].set(xlabel="step t", xlim=(0, mdp.horizon))
    figure.align_ylabels()
    return figure


def _times(mdp: NonStationaryMDP, points: int, jumps: np.ndarray) -> np.ndarray:
    even = np.linspace(0, mdp.horizon - 1, points).astype(np.int64)
    return np.unique(mdp.model_times(np.concatenate([even, jumps - 1, jumps])))


def _solved(mdp: NonStationaryMDP, times: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Named curves, and the optimal action at each time and state."""
    from ns_envs import episodic, gains, variation

    if not mdp.has_regret:
        steps = variation.changes(mdp, np.column_stack([times, times + 1]).ravel())
        return {"change in P\n(L1)": steps.transition[::2], "change in r": steps.reward[::2]}, None
    if not mdp.episode_length:
        plans = gains.optimal_plans(mdp, times)
        return {"optimal\ngain J*": plans.gain}, plans.policy
    values, policies = [], []
    for first in range(0, len(times), _EPISODES_AT_ONCE):
        stages = episodic.optimal_stages(mdp, times[first : first + _EPISODES_AT_ONCE])
        values.append(stages.values[:, 0] @ mdp.start)
        policies.append(stages.policy[:, 0].copy())
    return {"optimal\nepisode value": np.concatenate(values)}, np.concatenate(policies)


def _draw_policy(axis: Any, mdp: NonStationaryMDP, times: np.ndarray, policy: np.ndarray) -> None:
    from matplotlib import colormaps, colors, ticker

    n = mdp.n_actions
    few = n <= len(_ACTION_COLOURS)
    states = np.unique(np.linspace(0, mdp.n_states - 1, MAX_STATES).round().astype(np.int64))
    acts = mdp.reachable & ~mdp.terminal
    mesh = axis.pcolormesh(
        np.append(times, mdp.horizon),
        np.append(states, mdp.n_states) - 0.5,
        np.where(acts[states], policy[:, states], np.nan).T,
        cmap=colors.ListedColormap(_ACTION_COLOURS[:n]) if few else colormaps["viridis"].resampled(n),
        vmin=-0.5,
        vmax=n - 0.5,
        rasterized=True,
    )
    axis.set_ylabel("optimal action\nin each state", rotation=0, ha="right", va="center")
    axis.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axis.tick_params(labelsize=8)
    key = axis.figure.colorbar(mesh, ax=axis, pad=0.015)
    ticks = np.unique(np.linspace(0, n - 1, len(_ACTION_COLOURS)).round().astype(int)).tolist()
    key.set_ticks(ticks, labels=[action_name(mdp, a) for a in ticks], fontsize=8, parse_math=False)
