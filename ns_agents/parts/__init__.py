"""Rules that several agents share."""
