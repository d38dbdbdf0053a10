"""The kinds of request that telecom's tasks are made of."""

from pathlib import Path

from . import account, repairs
from .case import generator


def write(folder: Path, count: int, seed: int) -> int:
    return generator.write_suite(folder, count, seed, domain=generator.name)


training = generator.training

__all__ = ["account", "generator", "repairs", "training", "write"]
