"""A run as one HTML file, which needs no server and makes no request."""

from .page import write_html
from .scoreboard import write_scoreboard

__all__ = ["write_html", "write_scoreboard"]
