"""Episodes over MCP, for an agent in any language or process, and tools from an MCP server."""

from ...errors import needs_extra
from .host import Host

with needs_extra("mcp"):
    from .client import add_mcp_tools
    from .server import listen, serve_http, serve_stdio

__all__ = ["Host", "add_mcp_tools", "listen", "serve_http", "serve_stdio"]
