"""The agents that set the scale of relative regret."""
