"""The toolkit for compiled code: decorators, random numbers and the environment's step."""
