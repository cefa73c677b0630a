"""Agents for zero-sum games."""
