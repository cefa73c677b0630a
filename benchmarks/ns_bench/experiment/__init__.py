"""What to run: descriptions, the things that they name, and their plan as keyed jobs."""
