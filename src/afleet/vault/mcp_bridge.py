"""Expose an HTTP MCP server on stdio, for apps that could otherwise only store its secret as plaintext.

Messages pass unchanged in both directions, so the app and the server negotiate the protocol themselves.
"""

import contextlib
import logging
import os
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from afleet.pack.errors import AfleetError
from afleet.repo import secret_names as names
from afleet.vault import runtime

CONNECT_TIMEOUT_SECONDS = 30
HTTP_TIMEOUT = httpx2.Timeout(CONNECT_TIMEOUT_SECONDS, read=None)  # the app enforces the timeout of a call
SSE_READ_TIMEOUT_SECONDS = 365 * 24 * 3600  # an event stream may be idle indefinitely


def serve_bridge(config_directory: str, transport: str, url: str) -> None:
    """Relay messages until the app closes stdin. The header templates come from the environment."""
    header_templates = [
        value for name, value in sorted(os.environ.items()) if name.startswith(names.HEADER_VARIABLE_PREFIX)
    ]
    headers = runtime.build_mcp_headers(config_directory, header_templates)
    url = os.fsdecode(
        runtime.Vault(config_directory, config_directory).fill_placeholders(
            runtime.expand_environment_variables(url)
        )
    )
    logging.disable()  # the client libraries log the URL, which can hold a secret
    try:
        anyio.run(_relay_messages, transport, url, headers)
    except* (httpx2.HTTPError, httpx2.InvalidURL) as errors:
        # The error's own text can quote a header.
        cause: BaseException = errors
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise AfleetError(
            f"The MCP server failed ({type(cause).__name__}). Check its url and headers."
        ) from None


@contextlib.asynccontextmanager
async def _connect_to_server(transport: str, url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
    if transport == "sse":
        async with sse_client(
            url, headers, timeout=CONNECT_TIMEOUT_SECONDS, sse_read_timeout=SSE_READ_TIMEOUT_SECONDS
        ) as streams:
            yield streams
    else:
        async with (
            httpx2.AsyncClient(headers=headers, timeout=HTTP_TIMEOUT) as client,
            streamable_http_client(url, http_client=client, keep_open_on_network_error=True) as streams,
        ):
            yield streams


async def _relay_messages(transport: str, url: str, headers: dict[str, str]) -> None:
    routing = RoutingHeaders()
    async with _connect_to_server(transport, url, headers) as (from_server, to_server):  # noqa: SIM117
        async with stdio_server() as (from_app, to_app), to_app, anyio.create_task_group() as tasks:

            async def forward_responses() -> None:
                async for item in from_server:
                    if isinstance(item, SessionMessage):
                        routing.observe_response(item.message)
                        await to_app.send(SessionMessage(item.message))
                # The read of stdin cannot be cancelled, and the app must see that the server is gone.
                os.write(2, b"The MCP server closed the connection.\n")
                os._exit(1)

            tasks.start_soon(forward_responses)
            async for item in from_app:
                if isinstance(item, SessionMessage):
                    metadata = ClientMessageMetadata(headers=routing.build_headers(item.message))
                    await to_server.send(SessionMessage(item.message, metadata))
            tasks.cancel_scope.cancel()


class RoutingHeaders:
    """Builds the headers that repeat parts of a message. The HTTP transport requires them; stdio has none."""

    def __init__(self) -> None:
        self.protocol_version = ""
        self.header_maps_by_tool: dict[str, dict[tuple[str, ...], str]] = {}

    def observe_response(self, message: types.JSONRPCMessage) -> None:
        """Record the protocol version and the tools' header mappings, if `message` contains them."""
        result = getattr(message, "result", {})
        if "serverInfo" in result:
            self.protocol_version = result.get("protocolVersion", "")
        for tool in result.get("tools", ()):
            self.header_maps_by_tool[tool["name"]] = inbound.x_mcp_header_map(tool.get("inputSchema"))

    def build_headers(self, message: types.JSONRPCMessage) -> dict[str, str]:
        method = getattr(message, "method", "")
        params = getattr(message, "params", None) or {}
        declared_version = (params.get("_meta") or {}).get(types.PROTOCOL_VERSION_META_KEY)
        if not declared_version:
            return (
                {inbound.MCP_PROTOCOL_VERSION_HEADER: self.protocol_version} if self.protocol_version else {}
            )
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: declared_version, inbound.MCP_METHOD_HEADER: method}
        if name := params.get(inbound.NAME_BEARING_METHODS.get(method)):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if method == "tools/call":
                headers |= inbound.mcp_param_headers(
                    self.header_maps_by_tool.get(name, {}), params.get("arguments") or {}
                )
        return headers
