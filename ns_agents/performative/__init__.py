"""Agents for tasks whose world reacts to them."""
