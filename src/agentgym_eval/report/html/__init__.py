"""A run as one HTML file, which needs no server and makes no request."""

from .page import write_html

__all__ = ["write_html"]
