"""The kinds of request that retail's tasks are made of."""

from pathlib import Path

from .case import generator

# Importing adds the families, and their order decides which tasks a seed gives.
from . import account, pending, delivered  # isort: skip


def write(folder: Path, count: int, seed: int) -> int:
    return generator.write_suite(folder, count, seed, domain=generator.name)


training = generator.training

__all__ = ["account", "delivered", "generator", "pending", "training", "write"]
