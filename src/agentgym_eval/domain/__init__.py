"""A domain is tools, a policy and a seed world."""

from .domain import Domain, file_or_text, installed_domains, load_domain
from .recordings import recording
from .tool import Tool

__all__ = ["Domain", "Tool", "file_or_text", "installed_domains", "load_domain", "recording"]
