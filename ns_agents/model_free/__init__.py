"""Learners that keep values or a policy, and no model."""
