"""The built-in finite tasks. Each family is a function that describes its model; `building` adds the regime.

You do not call these functions: `gym.make("ns_envs/<Family>-<Regime>-v0", ...)` does, and it takes four
kinds of keyword.

1. The options that all families share, which `build` lists.
2. The options of the regime, which `piecewise`, `drift`, `lipschitz` and `traced_rate` list.
   `Stationary` and `Custom` have none.
3. The arguments of the family's function after the first, such as its size.
4. The family's parameters, which are the rates and costs that can change. A number pins a parameter in
   any regime. Under `Custom` and `Trace` it may also be a schedule.

Each family has a table of its parameters, with these columns.

- *Allowed* holds the values that you may give.
- *Usual* is the range from which `drift_seed` draws one value under `Stationary`, `Custom` and `Trace`.
- *Swing* is the range within which `Piecewise`, `Drift` and `Lipschitz` move the parameter.
- *Group* says which parameters are high together. Each waypoint chooses one group. Its parameters are then
  in the top fifth of their swings, and those of the other groups are in the bottom fifth. Every group is
  chosen once, in a random order, and after that any group but the previous one. A parameter with no group
  takes a fresh value anywhere in its swing, at least a quarter of the swing away from its last value.

A step pays `(raw - low) / (high - low)`. Each family gives `low` and `high` in terms of the greatest value of
each parameter. That is the top of its usual range and its swing, or else the greatest value that you gave.
The range may be widened by 1e-12 of its width, so that rounding cannot carry a reward out of [0, 1].

The *level features* of a state are 1 and then, for each of its coordinates as a share x of that coordinate's
largest value: x, x², whether x is 0, and whether x is 1.
"""
