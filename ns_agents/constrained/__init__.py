"""Learners that are told each step's cost, and keep its long-run mean within a limit."""
