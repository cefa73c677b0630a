"""Zero-sum Markov games, in which the task drifts because an opponent learns."""
