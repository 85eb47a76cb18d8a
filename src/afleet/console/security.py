"""The middleware that authenticates every request, and denies by default.

/api/ and /mcp accept only a bearer token. Every other path accepts only the session cookie.
"""

import re
import secrets
import time
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afleet.console import drafts, signin
from afleet.console.responses import HEADERS, build_error_response, uses_token_auth
from afleet.gateway import tokens
from afleet.gateway.caller import Caller

MAX_BODY_BYTES = 2 * 1024 * 1024  # fits the longest message in any encoding
SESSION_LIFETIME_SECONDS = 7 * 86400
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|\[::1\]|([a-z0-9-]+\.)?localhost)(:\d{1,5})?")


class BrowserSession(NamedTuple):
    csrf_token: str
    expiry_time: float


def authenticate_bearer(request: Request, repo: str) -> Caller:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (caller := tokens.authenticate_token(repo, token.strip())):
        return caller
    raise HTTPException(401, "The token is missing, wrong or revoked. See `afleet console token add`.")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, repo: str, origin: str = "") -> None:
        """`origin` is the URL at which a proxy serves the console, or empty."""
        self._app = app
        self._repo = repo
        self._proxy_origin = origin
        self._uses_tls = origin.startswith("https:")
        self._sessions: dict[str, BrowserSession] = {}  # by the hash of the cookie

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler: ASGIApp
        try:
            handler, receive = await self._authenticate(Request(scope, receive))
        except HTTPException as error:
            handler = build_error_response(scope["path"], error.status_code, error.detail)
        except ClientDisconnect:
            return
        await handler(scope, receive, send_with_headers)

    async def _authenticate(self, request: Request) -> tuple[ASGIApp, Receive]:
        """Return the app or redirect that handles `request`, and its `receive`. Raise if it is denied."""
        self._check_host_and_origin(request)
        path = request.scope["path"]
        if uses_token_auth(path):
            request.state.caller = await run_in_threadpool(authenticate_bearer, request, self._repo)
            return self._app, _replay_body(await _read_body(request), request.receive)
        if request.method == "GET" and path == "/signin":
            return self._sign_in(request), request.receive
        cookie_hash = tokens.hash_secret(request.cookies.get(self._get_cookie_name(request), ""))
        session = self._sessions.get(cookie_hash)
        if session is None or session.expiry_time < time.time():
            raise HTTPException(401, "You are not signed in. To sign in, run `afleet console link`.")
        request.state.csrf = session.csrf_token
        body = await _read_body(request)
        if request.method not in ("GET", "HEAD"):
            await _check_csrf_token(request, body)
        if request.method == "POST" and path == "/signout":
            self._sessions.pop(cookie_hash, None)
            await run_in_threadpool(drafts.delete_drafts)
            return RedirectResponse("/", 303), request.receive
        return self._app, _replay_body(body, request.receive)

    def _check_host_and_origin(self, request: Request) -> None:
        """Accept a loopback Host with any port, since a tunnel can change it. Origin must then match it."""
        host = request.headers.get("host", "").lower()
        allowed_origins = [self._proxy_origin] if self._proxy_origin else []
        if LOOPBACK_HOST.fullmatch(host):
            allowed_origins.append(f"http://{host}")
        elif not allowed_origins or host != self._proxy_origin.partition("://")[2]:
            raise HTTPException(403, "The console does not serve this host name. See `--origin`.")
        origin = request.headers.get("origin")
        if origin is not None and origin not in allowed_origins:
            raise HTTPException(403, "The request came from another site, and was refused.")

    def _get_cookie_name(self, request: Request) -> str:
        """Return a name that includes the port, because browsers share cookies between ports."""
        prefix = "__Host-" if self._uses_tls else ""
        port = request.scope["server"][1]
        return f"{prefix}afleet-{port}"

    def _sign_in(self, request: Request) -> Response:
        code = request.query_params.get("code", "").strip().rpartition("=")[2]  # the form sends a whole link
        if not signin.redeem_code(code):
            raise HTTPException(
                401, "This link is used or expired. For a new one, run `afleet console link`."
            )
        cookie = secrets.token_urlsafe(32)
        self._sessions[tokens.hash_secret(cookie)] = BrowserSession(
            csrf_token=secrets.token_urlsafe(32), expiry_time=time.time() + SESSION_LIFETIME_SECONDS
        )
        response = RedirectResponse("/", 303)
        response.set_cookie(
            self._get_cookie_name(request),
            cookie,
            SESSION_LIFETIME_SECONDS,
            secure=self._uses_tls,
            httponly=True,
            samesite="lax",  # "strict" would not follow this redirect from a link on another site
        )
        return response


async def _read_body(request: Request) -> bytes:
    size_error = HTTPException(413, "The request body is over the limit of 2 MB, and nothing was done.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise size_error
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise size_error
    return bytes(body)


def _replay_body(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that first yields `body`, which the middleware has already consumed."""
    unread_messages = [{"type": "http.request", "body": body}]

    async def receive_message() -> Message:
        return unread_messages.pop() if unread_messages else await receive()

    return receive_message


async def _check_csrf_token(request: Request, body: bytes) -> None:
    async with Request(request.scope, _replay_body(body, request.receive)).form(max_files=0) as form:
        submitted_token = str(form.get("csrf", ""))
    if not secrets.compare_digest(submitted_token.encode(errors="replace"), request.state.csrf.encode()):
        raise HTTPException(403, "The form is out of date, and nothing was done. Reload its page.")
