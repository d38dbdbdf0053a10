"""Helpers that are no part of the public API, and that know nothing of agents or tasks."""
