"""A domain is tools, a policy and a seed world."""

from .domain import Domain, file_or_text, installed_domains, load_domain
from .middleware import Invocation
from .recordings import recording
from .tool import Tool

__all__ = [
    "Domain",
    "Invocation",
    "Tool",
    "file_or_text",
    "installed_domains",
    "load_domain",
    "recording",
]
