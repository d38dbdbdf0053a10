"""Personas and the simulated user's prompts: data only."""
