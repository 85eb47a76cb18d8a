"""Version 1 of the REST API. Every call acts as the token's address.

Model names, handler parameters and handler docstrings are published in the OpenAPI document.
"""

from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Path, Query, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from afleet.gateway import agents, mail
from afleet.gateway.caller import Caller
from afleet.overview.machines import MachineSummary

PREFIX = "/api/v1"


class Problem(BaseModel):
    detail: str


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: str = Field(min_length=1, description="Up to 256 KB.")
    priority: Literal["urgent", "high", "normal", "low"] = "normal"
    key: str = Field("", max_length=200, description="A request that repeats a key sends nothing more.")


class Draft(Answer):
    to: str = Field(min_length=1, max_length=200, examples=["operator"])


class Message(BaseModel):
    id: str
    sender: str = Field(alias="from")
    to: str
    from_address: str
    to_address: str
    text: str
    state: str
    priority: str
    time: str
    thread: str
    reply_to: str | None


class Agent(BaseModel):
    id: str
    name: str
    state: str = ""
    machine: str = ""
    project: str = ""
    role: str = ""
    labels: list[str] = []


class Status(BaseModel):
    you: str
    machines: list[str]
    machine_status: list[MachineSummary]
    projects: list[str]
    agents: list[Agent]


# AuthMiddleware has checked the token. HTTPBearer only adds the scheme to the OpenAPI document.
async def _get_caller(request: Request, _: Annotated[object, Depends(HTTPBearer())]) -> Caller:
    caller: Caller = request.state.caller
    return caller


AuthenticatedCaller = Annotated[Caller, Depends(_get_caller)]
MessageId = Annotated[
    str, Path(pattern="^[0-9a-zA-Z]{4,64}$", description="A message's id, or the start of it.")
]
Limit = Annotated[int, Query(ge=1, le=200)]


def get_status(caller: AuthenticatedCaller) -> object:
    """Your address, and the machines, projects and agents of the fleet."""
    return agents.get_fleet_status(caller)


def list_inbox(caller: AuthenticatedCaller, limit: Limit = 50) -> object:
    """Your open mail: what waits comes first, by priority and then by age."""
    return mail.list_inbox(caller, limit)


def list_sent(caller: AuthenticatedCaller, limit: Limit = 50) -> object:
    """What you sent, newest first."""
    return mail.list_sent(caller, limit)


def send_message(caller: AuthenticatedCaller, draft: Draft) -> object:
    """Send to an agent, a project, a machine, `role:R`, `label:L` or `operator`, as the rules allow."""
    return mail.send_message(caller, draft.text, to=draft.to, key=draft.key, priority=draft.priority)


def get_message(caller: AuthenticatedCaller, id: MessageId) -> object:  # noqa: A002
    """One message that is from you or for you."""
    return mail.get_message(caller, id)


def send_reply(caller: AuthenticatedCaller, id: MessageId, answer: Answer) -> object:  # noqa: A002
    """Answer a message in its thread, which acknowledges it."""
    return mail.send_message(caller, answer.text, reply_to=id, key=answer.key, priority=answer.priority)


def acknowledge_message(caller: AuthenticatedCaller, id: MessageId) -> object:  # noqa: A002
    """Acknowledge a message, to say that you are working on it."""
    return mail.acknowledge_message(caller, id)


def close_message(caller: AuthenticatedCaller, id: MessageId) -> object:  # noqa: A002
    """Close a message that you have dealt with."""
    message = mail.get_message(caller, id)  # raises for a message that the caller may not see
    return mail.close_message(caller, message["id"])


ROUTES = (  # the operation id, the method, the path, the handler and the response model
    ("status", "GET", "/status", get_status, Status),
    ("inbox", "GET", "/inbox", list_inbox, list[Message]),
    ("sent", "GET", "/sent", list_sent, list[Message]),
    ("send", "POST", "/messages", send_message, Message),
    ("show", "GET", "/messages/{id}", get_message, Message),
    ("reply", "POST", "/messages/{id}/reply", send_reply, Message),
    ("acknowledge", "POST", "/messages/{id}/ack", acknowledge_message, Message),
    ("done", "POST", "/messages/{id}/done", close_message, Message),
)


def add_routes(app: FastAPI) -> None:
    for operation_id, method, path, handler, response_model in ROUTES:
        app.add_api_route(
            PREFIX + path,
            handler,
            methods=[method],
            response_model=response_model,
            name=operation_id,
            operation_id=operation_id,
            responses={"4XX": {"model": Problem, "description": "Refused; `detail` says why."}},
        )
