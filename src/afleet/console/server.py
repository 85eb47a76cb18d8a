"""Run the console on loopback until it is stopped."""

import gc
import html
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

lazy import uvicorn

from afleet.console import signin
from afleet.pack import files, session
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths
from afleet.repo.machine_config import find_repo
lazy from afleet.console.app import build_app
lazy from afleet.console.demo import enter_demo_fleet
lazy from afleet.console.http_server import ConsoleServer
lazy from afleet.ledger.live_delivery import keep_loop_running

DEFAULT_PORT = 7411
ORIGIN_PATTERN = re.compile(r"https://[a-z0-9.-]+(:\d{1,5})?")


def run_console(
    repo: str | None, port: int | None, origin: str, *, is_demo: bool, open_browser: bool
) -> None:
    origin = origin.lower().removesuffix("/").removesuffix(":443")
    if origin and not ORIGIN_PATTERN.fullmatch(origin):
        raise UsageError("--origin takes https:// and a host, with no path: https://fleet.example.org.")
    sys.argv[0] = os.path.abspath(sys.argv[0])  # exchange processes are started by this path, after a chdir
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: sys.exit())  # so that the demo's directory is removed
    if port is None:
        port = 0 if is_demo else DEFAULT_PORT
    # Copied before the demo replaces the environment: the browser needs the real HOME.
    browser_environment = dict(os.environ) if open_browser and _has_desktop() else None
    with _create_listener(port) as listener:
        if not is_demo:
            _serve_app(listener, os.path.abspath(find_repo(repo)), origin, browser_environment)
            return
        with tempfile.TemporaryDirectory(prefix="afleet-demo-") as directory:
            enter_demo_fleet(directory)
            os.chdir(directory)
            print("This is a sample fleet in a temporary directory. Nothing real is touched.")
            _serve_app(listener, find_repo(None), origin, browser_environment, is_demo=True)


def _create_listener(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError("--port takes a number from 1 to 65535, or 0 for any free port.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise AfleetError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Choose another with --port. "
            "If a console is running there, `afleet console link` signs you in."
        ) from None
    # Connections inherit this. Without it, a body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _serve_app(
    listener: socket.socket,
    repo: str,
    origin: str,
    browser_environment: dict[str, str] | None,
    *,
    is_demo: bool = False,
) -> None:
    """Serve until a signal arrives. With `browser_environment`, first open a browser that is signed in."""
    is_link_withheld = not is_demo and session.is_in_agent_session()  # the demo's link gives no real access
    # Requests act as the operator or as a token, whichever session or project the console was started in.
    for name in (*session.CLIENT_VARIABLES, session.AGENT_ID_VARIABLE):
        os.environ.pop(name, None)
    os.chdir("/")
    # A form must time out, not wait for the answer to a prompt that git shows in this terminal.
    sys.stdin = open(os.devnull)  # noqa: SIM115
    port = listener.getsockname()[1]
    # A browser sends a host's cookies to all of its ports. A unique host name keeps them from other servers.
    loopback_origins = [f"http://afleet-{secrets.token_hex(8)}.localhost:{port}", f"http://127.0.0.1:{port}"]
    origins = [origin] if origin else loopback_origins
    config = uvicorn.Config(
        build_app(repo, is_demo, origin),
        access_log=False,  # it would contain the sign-in code
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,  # an open page's event stream never ends
    )
    gc.freeze()  # a full collection of the imported modules' objects would stall a page
    signin.register_console(port, origins)
    if is_link_withheld:
        print(signin.LINK_WITHHELD_MESSAGE)
    else:
        print(signin.format_instructions(signin.create_links(origins)))
    print(f"The console is listening on 127.0.0.1:{port}. Ctrl-C stops it.", flush=True)
    if browser_environment and not is_link_withheld:
        _open_browser(signin.create_links(origins)[0], browser_environment)
    try:
        with keep_loop_running():
            ConsoleServer(config).run_until_signal(listener, None if is_demo else repo)
    except KeyboardInterrupt:
        pass


def _has_desktop() -> bool:
    display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(display) and sys.stdout.isatty()


def _open_browser(link: str, environment: dict[str, str]) -> None:
    """Open `link` through a private file that redirects to it, since other users can read arguments."""
    page = Path(get_local_paths().state, "console/open.html")
    files.write_private(str(page), f'<meta http-equiv="refresh" content="0;{html.escape(link)}">'.encode())
    subprocess.Popen(
        [sys.executable, "-m", "webbrowser", "-t", page.as_uri()],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
