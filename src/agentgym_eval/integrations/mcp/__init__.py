"""Episodes over MCP, for an agent in any language or process."""

from ...errors import needs_extra
from .host import Host

with needs_extra("mcp"):
    from .server import listen, serve_http, serve_stdio

__all__ = ["Host", "listen", "serve_http", "serve_stdio"]
