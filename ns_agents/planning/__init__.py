"""Agents that are told the model: RATS and its two baselines. Start reading at `rats`."""
