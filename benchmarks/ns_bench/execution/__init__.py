"""Doing jobs, in worker processes here or on a cluster."""
