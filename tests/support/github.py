"""GitHub's REST API on loopback. Each reply is validated against githubkit's models.

with MockGitHub() as github:
    shop = github.repo("me/shop", private=True)
    shop.pull("Faster cart", days=9)
    tick(client(TOKEN, github.url), ["me/shop"], dry_run=False)
    assert github.writes == [("POST", "/repos/me/shop/issues")]
"""

import json
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from githubkit_schemas.latest import models

TOKEN = "dummy-github-token"
LOGIN = "me"


def format_days_ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%FT%TZ}"


@cache
def build_minimal_fields(model):
    """Return the required fields of `model`, each with the simplest value that it accepts."""
    schema = model.model_json_schema()

    def build_value(node):
        if "$ref" in node:
            return build_value(schema["$defs"][node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return None if {"type": "null"} in node["anyOf"] else build_value(node["anyOf"][0])
        if "enum" in node or "const" in node:
            return node.get("enum", [node.get("const")])[0]
        if node.get("type") == "object":
            return {name: build_value(node["properties"][name]) for name in node.get("required", [])}
        if node.get("format") == "date-time":
            return "2020-01-01T00:00:00Z"
        return {"string": "x", "integer": 1, "number": 1, "boolean": False, "array": []}.get(node.get("type"))

    return build_value(schema)


def build_item(model, /, **fields):
    item = {**build_minimal_fields(model), **fields}
    model.model_validate(item)
    return item


def build_error_response(status, message, headers=None):
    return status, build_item(models.BasicError, message=message), headers or {}


class MockRepo:
    """The state of one repo. `issue`, `pull`, `run` and `alert` each add an item of that type."""

    def __init__(self, name, **fields):
        self.name = name
        defaults = {"private": False, "has_issues": True, "default_branch": "main"}
        self.data = build_item(models.FullRepository, full_name=name, **{**defaults, **fields})
        self.issues = []
        self.pulls = []
        self.alerts = []
        self.workflows = []
        self.runs = []
        self.dependabot = True

    def build_url(self, path):
        return f"https://github.example/{self.name}/{path}"

    def issue(self, title, days=0, author="stranger", **fields):
        number = len(self.issues) + 1
        fields = {
            "number": number,
            "title": title,
            "state": "open",
            "created_at": format_days_ago(days),
            "updated_at": format_days_ago(days),
            "html_url": self.build_url(f"issues/{number}"),
            "user": build_item(models.SimpleUser, login=author, type="Bot" if "[bot]" in author else "User"),
            "author_association": "OWNER" if author == self.name.partition("/")[0] else "NONE",
            **fields,
        }
        self.issues.append(build_item(models.Issue, **fields))
        return self.issues[-1]

    def pull(self, title, days=0):
        """Add a pull request. As on GitHub, it is also listed among the issues."""
        issue = self.issue(title, days, pull_request=build_minimal_fields(models.IssuePropPullRequest))
        shared = {key: issue[key] for key in ("number", "title", "state", "created_at", "updated_at")}
        url = self.build_url(f"pull/{issue['number']}")
        self.pulls.append(build_item(models.PullRequestSimple, html_url=url, **shared))

    def run(self, workflow, conclusion, branch="main", event="push"):
        """Add the newest run of a workflow."""
        names = [existing["name"] for existing in self.workflows]
        if workflow not in names:
            names.append(workflow)
            self.workflows.append(build_item(models.Workflow, id=len(names), name=workflow, state="active"))
        number = len(self.runs) + 1
        run = build_item(
            models.WorkflowRun,
            id=number,
            workflow_id=names.index(workflow) + 1,
            status="completed",
            conclusion=conclusion,
            head_branch=branch,
            head_sha=f"{number:07}" + "a" * 33,
            event=event,
            html_url=self.build_url(f"actions/runs/{number}"),
        )
        self.runs.insert(0, run)

    def alert(self, package, summary, severity="high"):
        number = len(self.alerts) + 1
        defaults = build_minimal_fields(models.DependabotAlert)
        alert = build_item(
            models.DependabotAlert,
            number=number,
            state="open",
            html_url=self.build_url(f"security/dependabot/{number}"),
            security_advisory={**defaults["security_advisory"], "summary": summary, "severity": severity},
            security_vulnerability={
                **defaults["security_vulnerability"],
                "package": {"ecosystem": "pip", "name": package},
            },
        )
        self.alerts.append(alert)


class RecordedRequest(NamedTuple):
    method: str
    path: str
    query: dict
    body: dict | None
    time: float


@dataclass
class Fault:
    pattern: str
    remaining_count: int
    response: tuple


class MockGitHub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, delay=0.0, page_size=100):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"GITHUB_API_URL": self.url, "GH_TOKEN": TOKEN}
        self.delay = delay
        self.page_size = page_size
        self.login = LOGIN
        self.repos = {}
        self.log = []
        self.faults = []
        self.lock = threading.Lock()
        self.concurrent_requests = 0
        self.max_concurrent_requests = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def repo(self, name, **fields):
        self.repos[name.lower()] = MockRepo(name, **fields)
        return self.repos[name.lower()]

    def fail(self, pattern, status, message="Server Error", headers=None, times=10**6):
        """Respond with an error to the next `times` requests whose "METHOD /path" matches `pattern`."""
        self.faults.append(Fault(pattern, times, build_error_response(status, message, headers)))

    @property
    def writes(self):
        return [(request.method, request.path) for request in self.log if request.method != "GET"]

    def route_request(self, request, authorization):
        if authorization.split()[-1:] != [TOKEN]:
            return build_error_response(401, "Bad credentials")
        for fault in self.faults:
            if fault.remaining_count and re.search(fault.pattern, f"{request.method} {request.path}"):
                fault.remaining_count -= 1
                return fault.response
        match request.path.split("/")[1:]:
            case ["user"] if "[bot]" in self.login:
                return build_error_response(403, "Resource not accessible by integration")
            case ["user"]:
                return 200, build_item(models.PublicUser, login=self.login), {}
            case ["repos", owner, name, *path_parts] if repo := self.repos.get(f"{owner}/{name}".lower()):
                return self.route_repo_request(repo, request, path_parts)
        return build_error_response(404, "Not Found")

    def route_repo_request(self, repo, request, path_parts):
        query = request.query
        match request.method, *path_parts:
            case ("GET",):
                return 200, repo.data, {}
            case "GET", "pulls" | "issues" as kind:
                items = [
                    item
                    for item in getattr(repo, kind)
                    if query.get("state", "open") in (item["state"], "all")
                    and ("creator" not in query or query["creator"] == item["user"]["login"])
                ]
                items.sort(key=lambda item: (item[f"{query.get('sort', 'created')}_at"], item["number"]))
                return self.paginate(request, items if query.get("direction") == "asc" else items[::-1])
            case "GET", "issues", number:
                return 200, repo.issues[int(number) - 1], {}
            case "GET", "actions", "workflows":
                return self.paginate(request, repo.workflows, "workflows")
            case "GET", "actions", "workflows", workflow_id, "runs":
                runs = [run for run in repo.runs if run["workflow_id"] == int(workflow_id)]
                runs = [run for run in runs if query.get("branch") in (None, run["head_branch"])]
                return self.paginate(request, runs, "workflow_runs")
            case "GET", "dependabot", "alerts" if repo.dependabot:
                return self.paginate(request, repo.alerts, cursor="after")
            case "GET", "dependabot", "alerts":
                return build_error_response(403, "Dependabot alerts are disabled for this repository.")
            case "POST" | "PATCH", "issues", *_ if len(request.body.get("body", "")) > 65536:
                return build_error_response(422, "Validation Failed")
            case "POST", "issues":
                return 201, repo.issue(author=self.login, **request.body), {}
            case "PATCH", "issues", number:
                issue = repo.issues[int(number) - 1]
                issue.update(request.body)
                return 200, build_item(models.Issue, **issue), {}
        return build_error_response(404, "Not Found")

    def paginate(self, request, items, key=None, cursor="page"):
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        number = int(request.query.get(cursor, 1))
        headers = {}
        if number * size < len(items):
            query = urlencode({**request.query, cursor: number + 1})
            headers["Link"] = f'<{self.url}{request.path}?{query}>; rel="next"'
        page_items = items[(number - 1) * size : number * size]
        return 200, {"total_count": len(items), key: page_items} if key else page_items, headers


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        github = self.server
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        request = RecordedRequest(self.command, url.path, dict(parse_qsl(url.query)), body, time.monotonic())
        with github.lock:
            github.log.append(request)
            github.concurrent_requests += 1
            github.max_concurrent_requests = max(github.max_concurrent_requests, github.concurrent_requests)
        time.sleep(github.delay)
        with github.lock:
            github.concurrent_requests -= 1
            status, reply, headers = github.route_request(request, self.headers.get("Authorization", ""))
            data = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass
