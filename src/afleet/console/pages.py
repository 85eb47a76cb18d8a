"""The routes of the HTML pages. A form posts to the page that it is on."""

import secrets
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from afleet.agents import backends
from afleet.console import drafts, events, forms
from afleet.console.actions.base import Form
from afleet.console.markdown import render_markdown
from afleet.console.responses import format_prose
from afleet.console.submissions import SubmissionStore
from afleet.console.views import agents as agent_views
from afleet.console.views import machines as machine_views
from afleet.console.views import mail as mail_views
from afleet.console.views import projects as project_views
from afleet.console.views import snapshots as snapshot_views
from afleet.console.views.context_cost import get_context_cost
from afleet.console.views.rules import get_rules_page
from afleet.formatting import format_age, format_clock_time
from afleet.guards.service import list_audit_entries
from afleet.overview import sources
from afleet.overview.pending_actions import get_pending_actions
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.mail.queries import PAGE_SIZE, format_timestamp
from afleet.pack.mail.topic import APPROVAL_PREFIX, PRIORITIES
from afleet.pack.memory import topic as memory_topic
from afleet.pack.memory.markdown import describe_marks
from afleet.repo import machine_config

Parameters = dict[str, str]  # of the query string and the path
PACKAGE_DIRECTORY = Path(__file__).parent


class Page(NamedTuple):
    template: str
    title: str
    load_data: Callable[[str, Parameters], object]  # takes the repo first


def _load_form_options(repo: str) -> dict[str, object]:
    return {
        "projects": sorted(project["name"] for project in project_views.list_projects(repo)),
        "machines": machine_views.list_machine_names(repo),
    }


def _load_agents_page(repo: str, parameters: Parameters) -> dict[str, object]:
    agents = agent_views.list_agents(parameters.get("label", ""))
    return {"agents": agents, "labels": agent_views.list_labels(), **_load_form_options(repo)}


def _load_squads_page(repo: str, parameters: Parameters) -> dict[str, object]:
    return {"squads": agent_views.list_squads(repo), **_load_form_options(repo)}


def _load_guard_log_page(repo: str, parameters: Parameters) -> object:
    limit = _parse_offset(parameters) + PAGE_SIZE + 1  # the extra entry shows a next page
    return list_audit_entries(limit)[::-1]


def _load_project_page(repo: str, query: Parameters) -> object:
    return project_views.get_project(repo, query["name"], query.get("q", ""), _parse_offset(query, "skip"))


def _load_entry_list(kind: str, repo: str, query: Parameters) -> object:
    is_closed = bool(query.get("closed"))
    return project_views.list_entries(repo, query["name"], kind, _parse_offset(query), closed=is_closed)


PAGES = {
    "/": Page("needs", "Needs you", lambda repo, _: get_pending_actions(repo)),
    "/machines": Page("machines", "Machines", lambda repo, _: machine_views.get_machines_page(repo)),
    "/projects": Page("projects", "Projects", lambda repo, _: project_views.list_projects(repo)),
    "/projects/{name}": Page("project", "Project", _load_project_page),
    **{
        f"/projects/{{name}}/{kind}s": Page(f"project_{kind}s", "Project", partial(_load_entry_list, kind))
        for kind in memory_topic.KINDS
    },
    "/projects/{name}/entries/{id}": Page(
        "project_entry",
        "Entry",
        lambda repo, query: project_views.get_entry(repo, query["name"], query["id"], query.get("q", "")),
    ),
    "/projects/{name}/entries/{id}/forget": Page(
        "project_forget",
        "Forget",
        lambda repo, query: project_views.get_forget_details(repo, query["name"], query["id"]),
    ),
    "/projects/{name}/snapshots": Page(
        "project_snapshots",
        "Snapshots",
        lambda repo, query: snapshot_views.list_snapshots(repo, query["name"]),
    ),
    "/projects/{name}/snapshots/{id}": Page(
        "project_snapshot",
        "Snapshot",
        lambda repo, query: snapshot_views.get_snapshot(repo, query["name"], query["id"]),
    ),
    "/projects/{name}/snapshots/{id}/restore": Page(
        "project_restore",
        "Restore",
        lambda repo, query: snapshot_views.get_restore_page(
            repo, query["name"], query["id"], query.get("item", "")
        ),
    ),
    "/agents": Page("agents", "Agents", _load_agents_page),
    "/agents/{name}": Page(
        "agent", "Agent", lambda _, query: agent_views.get_agent(query["name"], query.get("after", ""))
    ),
    "/squads": Page("squads", "Squads", _load_squads_page),
    "/mail": Page("mail", "Mail", mail_views.get_mail_page),
    "/mail/{id}": Page(
        "thread",
        "Thread",
        lambda repo, query: mail_views.get_thread(repo, query["id"], query.get("after", "")),
    ),
    "/compose": Page("compose", "Compose", lambda repo, _: mail_views.get_address_book(repo)),
    "/guards": Page("guards", "Guard log", _load_guard_log_page),
    "/rules": Page(
        "rules",
        "Message rules",
        lambda repo, query: get_rules_page(
            repo, query.get("sender", ""), _parse_offset(query), query.get("after", "")
        ),
    ),
    "/context": Page("context", "Context cost", lambda repo, _: get_context_cost(repo)),
}


class _PageState(NamedTuple):
    """What a page shows of the form that was submitted before it."""

    submitted: Form  # empty unless the form failed
    error_message: str = ""
    confirmation: forms.FormResult | None = None


def build_routes(repo: str, is_demo: bool = False) -> list[BaseRoute]:
    submissions = SubmissionStore(partial(forms.submit_form, repo, is_demo=is_demo))
    page_routes = [
        Route(path, partial(_handle_request, repo, is_demo, submissions, page), methods=["GET", "POST"])
        for path, page in PAGES.items()
    ]
    return [
        *page_routes,
        Route("/events", lambda request: events.stream_changes(repo)),
        Route("/drafts", _save_draft, methods=["POST"]),
        Mount("/static", StaticFiles(directory=PACKAGE_DIRECTORY / "static")),
    ]


async def _handle_request(
    repo: str, is_demo: bool, submissions: SubmissionStore, page: Page, request: Request
) -> Response:
    """Redirect after a form that succeeded. Otherwise render `page`, with the form's values and its error."""
    if request.method == "POST":
        submitted = await _read_form(request)
        try:
            result = await submissions.submit_once(submitted)
        except AfleetError as error:
            state = _PageState(submitted, mask_credentials(str(error)))
        else:
            url = URL(result.next_path or _build_page_url(request))
            return RedirectResponse(url.include_query_params(done=submissions.add_confirmation(result)), 303)
    else:
        confirmation = submissions.pop_confirmation(request.query_params.get("done", ""))
        state = _PageState({}, confirmation=confirmation)
    return await run_in_threadpool(_render_page, repo, is_demo, page, request, state)


async def _save_draft(request: Request) -> Response:
    is_saved = await run_in_threadpool(drafts.save_draft, await _read_form(request))
    return Response(status_code=204 if is_saved else 409)


async def _read_form(request: Request) -> Form:
    async with request.form(max_files=0) as form:
        # A browser sends every line break as CRLF.
        return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


def render_not_found_page(repo: str, is_demo: bool, request: Request) -> Response:
    page = Page(
        "problem", "Page not found", lambda *_: "The console has no such page. Choose one from the menu."
    )
    response = _render_page(repo, is_demo, page, request, _PageState({}))
    response.status_code = 404
    return response


@sources.share_signatures()
def _render_page(repo: str, is_demo: bool, page: Page, request: Request, state: _PageState) -> Response:
    query = dict(request.query_params)
    template = page.template
    status_code = 400 if state.error_message else 200
    try:
        data = page.load_data(repo, query | request.path_params)
    except AfleetError as error:
        template = "problem"
        data = mask_credentials(str(error))
        status_code = 400
    title = page.title
    if template.partition("_")[0] in ("agent", "project") and isinstance(data, dict):
        title = data["name"]
    html = TEMPLATES.get_template(template + ".html").render(
        title=title,
        section=request.scope["path"].split("/")[1],
        data=data,
        is_demo=is_demo,
        repo_errors=sources.list_inventory_errors(machine_config.find_repo(repo)),
        query=query,
        submitted=state.submitted,
        error_message=state.error_message,
        confirmation=state.confirmation,
        drafts=drafts.load_drafts(),
        csrf=request.state.csrf,
        nonce=secrets.token_hex(8),
        build_page_url=partial(_build_page_url, request),
        paginate=partial(_paginate_rows, _parse_offset(query)),
    )
    # A file name can contain bytes that are not UTF-8.
    return HTMLResponse(html.encode(errors="replace"), status_code)


def _build_page_url(request: Request, **changes: object) -> str:
    """Return the current URL without the last form's outcome, and with `changes` to its query string."""
    query = {**request.query_params, "done": "", **changes}
    query_string = urlencode({name: value for name, value in query.items() if value})
    path = "/" + quote(request.scope["path"].lstrip("/"))  # "//name" would be another host
    return f"{path}?{query_string}" if query_string else path


def _parse_offset(query: Parameters, name: str = "start") -> int:
    text = query.get(name, "")
    return int(text[:9]) if text.isdecimal() else 0


def _paginate_rows[Row](offset: int, rows: list[Row]) -> tuple[list[Row], int]:
    """Return the page of `rows` at `offset`, and the offset of the next page, or 0 if there is none."""
    end = offset + PAGE_SIZE
    next_offset = end if len(rows) > end else 0
    return rows[offset:end], next_offset


def _to_unix_time(time: float | str) -> float:
    return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(PACKAGE_DIRECTORY / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"PAGE_SIZE": PAGE_SIZE, "PRIORITIES": PRIORITIES, "BACKENDS": backends.NAMES}
TEMPLATES.globals["TASK_PRIORITIES"] = memory_topic.PRIORITIES
TEMPLATES.globals["APPROVAL_PREFIX"] = APPROVAL_PREFIX
TEMPLATES.filters |= {
    "ago": lambda time: format_age(_to_unix_time(time)),
    "iso": lambda time: format_timestamp(_to_unix_time(time)),
    "prose": format_prose,
    "clock": format_clock_time,
    "marks": describe_marks,
    "markdown": render_markdown,
    "bytes": lambda count: f"{count:,} B",
}
