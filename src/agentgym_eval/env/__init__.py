"""Suites as Gymnasium environments."""

from .env import AgentEnv, make, register_domains

__all__ = ["AgentEnv", "make", "register_domains"]
