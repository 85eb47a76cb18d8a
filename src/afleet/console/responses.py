"""The security headers of every response, and the error responses."""

import base64
import hashlib
import html
import re

from starlette.responses import HTMLResponse, JSONResponse, Response

from afleet.pack.credentials import mask_credentials

# The error page is also shown before sign-in, when the style sheet is not served.
STYLE = (
    ":root{color-scheme:light dark}body{font:1.05rem/1.6 system-ui;max-width:32rem;margin:20vh auto;"
    "padding:0 1.5rem}h1{font-size:1.3rem}input,button{font:inherit;min-height:44px;box-sizing:border-box}"
    "input{display:block;width:100%;margin-bottom:.6rem}"
)
# A pasted link signs in at this tab's host name, whose storage may have a draft.
SIGN_IN_FORM = (
    '<form action="/signin"><label>Open the link, or paste it here'
    '<input name="code" required autocomplete="off"></label><button>Sign in</button></form>'
)
STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be "null"
    "X-Content-Type-Options": "nosniff",
}


def uses_token_auth(path: str) -> bool:
    return path == "/mcp" or path.startswith("/api/")


def format_prose(text: str) -> str:
    """Return `text` as HTML, with credentials masked and each pair of backticks on a line as code."""
    return re.sub("`([^`\n]+)`", r"<code>\1</code>", html.escape(mask_credentials(text)))


def build_error_response(path: str, status_code: int, text: str) -> Response:
    """Return `text` as JSON if `path` belongs to the API, and otherwise as an HTML page."""
    if uses_token_auth(path):
        challenge = {"WWW-Authenticate": "Bearer"} if status_code == 401 else None
        return JSONResponse({"detail": text.encode(errors="replace").decode()}, status_code, challenge)
    markup = format_prose(text)
    page = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>afleet console</title><style>{STYLE}</style><h1>afleet console</h1><p>{markup}</p>"
        f"{SIGN_IN_FORM if status_code == 401 else ''}</html>"
    )
    policy = POLICY.replace("style-src 'self'", f"style-src 'sha256-{STYLE_HASH}'")
    return HTMLResponse(page.encode(errors="replace"), status_code, {"Content-Security-Policy": policy})
