"""A domain's tools from an OpenAPI document."""

from .tools import add_openapi_tools

__all__ = ["add_openapi_tools"]
