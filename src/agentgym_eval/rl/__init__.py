"""What training needs beyond one environment: batches, groups, rewards, raw text and tokens."""

from .completions import parse_completion
from .curriculum import Curriculum
from .export import demonstrations
from .text import TextActions
from .tokens import Rollout, Sampler
from .vector import VectorEnv, advantages
from .wrappers import FlakyTools, MaskUnscored, Rewards, Wrapper

__all__ = [
    "Curriculum",
    "FlakyTools",
    "MaskUnscored",
    "Rewards",
    "Rollout",
    "Sampler",
    "TextActions",
    "VectorEnv",
    "Wrapper",
    "advantages",
    "demonstrations",
    "parse_completion",
]
