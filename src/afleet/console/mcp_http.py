"""MCP over HTTP. It is stateless, so each request is authorized by its own token."""

from functools import lru_cache

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send
lazy from mcp.server import MCPServer
lazy from mcp.server.transport_security import TransportSecuritySettings

from afleet.console.security import authenticate_bearer
from afleet.gateway.caller import Caller
lazy from afleet.mcp.server import build_server

# The other tools start agents, or read files and conversations, which a token must not do.
TOOL_NAMES = ("status", "inbox", "message", "done", "wait")


@lru_cache(maxsize=32)
def _get_server(caller: Caller) -> MCPServer:
    return build_server(lambda: caller, TOOL_NAMES)


class McpEndpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        caller: Caller = request.state.caller
        server = await run_in_threadpool(_get_server, caller)
        # AuthMiddleware has checked Host and Origin, and unlike the SDK it knows the proxy's.
        security = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(json_response=True, stateless_http=True, transport_security=security)
        manager = server.session_manager
        response_messages = []

        async def buffer_message(message: Message) -> None:
            response_messages.append(message)

        async with manager.run():
            await manager.handle_request(scope, receive, buffer_message)
        # The token may have been revoked during a `wait`.
        await run_in_threadpool(authenticate_bearer, request, caller.repo)
        for message in response_messages:
            await send(message)
