"""Agents for linear-quadratic tasks."""
