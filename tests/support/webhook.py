"""A webhook on loopback that records what is posted to it."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPIC = "private-topic-7f3a"


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.authorization = self.headers["Authorization"]
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.may_answer.wait()
        self.send_error(self.server.status, self.path)  # the reply repeats the secret path

    def log_message(self, *arguments):
        pass


@contextmanager
def start_webhook():
    """Yield the server. Tests read `bodies`, and change `status` and the event `may_answer`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/{TOPIC}"
        server.bodies = []
        server.status = 200
        server.may_answer = threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def configure_notifications(machine, url, posting_machine, **settings):
    machine.run_afleet("secret", "set", "notify-url", input=url + "\r\n")
    section = {"machine": posting_machine, "url": "${secret:notify-url}", "format": "ntfy", **settings}
    with (machine.repo / "inventory/fleet.yaml").open("a") as file:
        file.write("notify:\n" + "".join(f"  {key}: {value}\n" for key, value in section.items()))
    machine.commit()
