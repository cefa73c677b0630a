"""What a family is built from: its description, its parameters and the regimes that move them."""
