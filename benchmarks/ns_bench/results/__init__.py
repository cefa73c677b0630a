"""A results folder: its stored runs, their measures and their statistics."""
