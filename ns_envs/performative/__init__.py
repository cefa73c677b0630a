"""Tasks whose world reacts to the agent."""
