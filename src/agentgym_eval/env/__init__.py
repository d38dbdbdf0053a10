"""Suites as Gymnasium environments."""

from .env import AgentEnv, Step, make, register_domains

__all__ = ["AgentEnv", "Step", "make", "register_domains"]
