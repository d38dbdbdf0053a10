"""The kinds of request that airline's tasks are made of."""

from pathlib import Path

from . import booking, cancelling, changing, service
from .case import generator


def write(folder: Path, count: int, seed: int) -> int:
    return generator.write_suite(folder, count, seed, domain=generator.name)


training = generator.training

__all__ = ["booking", "cancelling", "changing", "generator", "service", "training", "write"]
