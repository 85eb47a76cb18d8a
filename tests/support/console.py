"""Run the real `afleet console` in a scratch home."""

import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2

from tests.support.machine import BIN


@contextmanager
def start_console(machine, *options, env=None):
    """Run the console, and yield its `url`, `port`, `printed` output, `process`, `log` path and `links`.

    The sign-in links share one code. The first is the one for a browser; `link` is the one on 127.0.0.1.
    """
    command = [BIN / "afleet", "console", "--port", "0", "--no-open", *options]
    log = machine.home / "console.log"
    with (
        log.open("a") as stderr,
        subprocess.Popen(
            command,
            cwd=machine.home,
            env={**machine.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        try:
            printed = ""
            while not (match := re.search(r"listening on 127.0.0.1:(\d+)", printed)):
                line = process.stdout.readline()
                assert line, f"the console did not start:\n{printed}{log.read_text()}"
                printed += line
            links = re.findall(r"http\S+/signin\S+", printed)
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{match[1]}",
                port=int(match[1]),
                link=links[-1] if links else None,
                links=links,
                printed=printed,
                process=process,
                log=log,
            )
        finally:
            process.terminate()
            process.wait(20)


def create_client(server, token=""):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60)


def sign_in(server):
    """Return an HTTP client with the operator's cookie. This redeems the one-time link."""
    browser = create_client(server)
    assert browser.get(server.link).status_code == 303
    return browser
