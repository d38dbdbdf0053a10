"""The tap: a loopback relay that reads an app's calls, results and cost from its model traffic.

`server` takes the app's requests, and `relay` sends each one on. `contents` reads a copy with the
parsers in `models`, and `traffic` keeps what one trial showed.
"""

from .server import Tap
from .traffic import Traffic

__all__ = ["Tap", "Traffic"]
