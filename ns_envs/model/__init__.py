"""The description of a finite non-stationary MDP, and the ways to build one."""
