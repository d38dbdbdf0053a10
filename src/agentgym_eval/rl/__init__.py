"""What training needs beyond one environment: batches, groups, rewards, raw text and tokens."""

from .export import demonstrations
from .failures import FlakyTools
from .groups import advantages
from .masking import MaskUnscored
from .parsing import parse_completion
from .rewards import Rewards
from .text import TextActions
from .tokens import Rollout, Sampler
from .vector import VectorEnv
from .wrapper import Wrapper

__all__ = [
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
