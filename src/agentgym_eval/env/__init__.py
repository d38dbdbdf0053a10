"""Suites as Gymnasium environments."""

from .env import AgentEnv, Step, has_reward, make, register_domains

__all__ = ["AgentEnv", "Step", "has_reward", "make", "register_domains"]
