"""A loopback MCP server whose tool returns a digest of the credential that it received."""

import hashlib
import socket
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.applications import Starlette

server = MCPServer("docs")


@server.tool(name="digest")
def compute_digest(salt: str, context: Context) -> str:
    credential = context.request_context.request.headers["authorization"]
    return hashlib.sha256((salt + credential).encode()).hexdigest()


if __name__ == "__main__":
    routes = [*server.streamable_http_app().routes, *server.sse_app().routes]
    app = Starlette(routes=routes, lifespan=lambda app: server.session_manager.run())
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
