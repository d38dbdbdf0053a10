"""Episodes over MCP, for an agent in any language or process."""

from ...core.errors import needs_extra
from .hosting import Host

with needs_extra("mcp"):
    from .transports import listen, serve_http, serve_stdio

__all__ = ["Host", "listen", "serve_http", "serve_stdio"]
