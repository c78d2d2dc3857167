"""An MCP server on the official SDK."""

import io
import os

from mcp.server import MCPServer
from mcp.server.mcpserver import Image

server = MCPServer("calculator")
told = []


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def remember(text: str) -> str:
    """Returns all that it has been told."""
    told.append(text)
    return " ".join(told)


@server.tool()
def picture() -> Image:
    from PIL.Image import new

    new("RGB", (2100, 900)).save(saved := io.BytesIO(), "PNG")
    return Image(data=saved.getvalue(), format="png")


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run()
