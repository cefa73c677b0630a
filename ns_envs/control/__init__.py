"""Linear-quadratic tasks: continuous states and actions, with a known optimum at every step."""
