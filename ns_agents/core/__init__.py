"""The framework that every agent runs in: base classes, the run loop and its records."""
