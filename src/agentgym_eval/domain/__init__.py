"""A domain is tools, a policy and a seed world."""

from .domain import Domain, installed_domains, load_domain
from .tool import Tool

__all__ = ["Domain", "Tool", "installed_domains", "load_domain"]
