"""Runs: what was planned, how its trials are played, and the ledger in which they are kept."""
