"""What training needs beyond one environment: batches, groups, rewards, raw text and tokens."""

from .failures import FlakyTools
from .groups import advantages
from .masking import MaskUnscored
from .parsing import parse_completion
from .rewards import Rewards
from .text import TextActions
from .vector import VectorEnv
from .wrapper import Wrapper

__all__ = [
    "FlakyTools",
    "MaskUnscored",
    "Rewards",
    "TextActions",
    "VectorEnv",
    "Wrapper",
    "advantages",
    "parse_completion",
]
