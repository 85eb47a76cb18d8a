"""The whole console as one ASGI app, and its error boundary."""

import sys
import traceback
from functools import partial

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from afleet.console import api, mcp_http, pages
from afleet.console.responses import build_error_response, uses_token_auth
from afleet.console.security import AuthMiddleware
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError


def build_app(repo: str, is_demo: bool = False, origin: str = "") -> FastAPI:
    app = FastAPI(
        title="afleet",
        version="1",
        openapi_url=f"{api.PREFIX}/openapi.json",
        docs_url=None,  # these two pages load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={
            HTTPException: partial(_handle_http_error, repo, is_demo),
            AfleetError: _handle_afleet_error,
            RequestValidationError: _handle_validation_error,
            Exception: _handle_unexpected_error,
        },
    )
    api.add_routes(app)
    app.router.routes.append(Route("/mcp", mcp_http.McpEndpoint(), methods=["POST"]))
    app.router.routes += pages.build_routes(repo, is_demo)
    app.add_middleware(AuthMiddleware, repo=repo, origin=origin)
    return app


async def _handle_http_error(repo: str, is_demo: bool, request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if error.status_code == 404 and not uses_token_auth(path):
        return await run_in_threadpool(pages.render_not_found_page, repo, is_demo, request)
    response = build_error_response(path, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _handle_afleet_error(request: Request, error: AfleetError) -> Response:
    return build_error_response(request.scope["path"], 400, mask_credentials(str(error)))


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Return the errors without the invalid values, which FastAPI's default handler would echo."""
    messages = []
    for detail in error.errors()[:10]:
        location = ".".join(map(str, detail["loc"]))
        messages.append(f"{location}: {detail['msg']}.")
    return build_error_response(request.scope["path"], 422, " ".join(messages))


async def _handle_unexpected_error(request: Request, error: Exception) -> Response:
    print(mask_credentials("".join(traceback.format_exception(error))), file=sys.stderr)
    text = "afleet hit a bug. The details are in the console's terminal."
    return build_error_response(request.scope["path"], 500, text)
