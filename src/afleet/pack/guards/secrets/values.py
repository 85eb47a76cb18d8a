"""Check the variables and command outputs that a call would print or upload."""

from __future__ import annotations

import os

from ...effects import COMMAND_OUTPUT, LISTED_VARIABLE, format_variable_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hook_protocol import HookRequest
    from .. import Verdict

UNKNOWN = "\0"  # the shell analysis's placeholder for text that is known only at run time
# The detector imports `re`, so it sees only a variable with one of these in its name, or a long value.
NAME_STEMS = ("pass", "pw", "psk", "secret", "token", "key", "auth", "cred", "cookie", "jwt", "_pat", "dsn")
MIN_UNLABELLED_LENGTH = 20


def check_printed_values(sources: list[str], request: HookRequest) -> Verdict | None:
    for source in sources:
        if source[0] == COMMAND_OUTPUT:
            return "deny", (
                f"afleet: `{source[1:]}` would print a credential into the transcript. Pass its output to "
                "the program that needs it, through a pipe or as `TOKEN=$(...) program`."
            )
        if name := _get_credential_name(source, request):
            return "deny", (
                f"afleet: this would print the value of {name}, a credential, into the transcript. "
                f"Programs can use it without that. To see whether it is set, run `echo ${{{name}:+set}}`; "
                "to list the names of all variables, `env | cut -d= -f1`."
            )
    return None


def check_process_environment(request: HookRequest) -> Verdict | None:
    """Check a read of /proc/PID/environ. The session's processes share the hook's environment."""
    sources = [format_variable_source(LISTED_VARIABLE, name, value) for name, value in os.environ.items()]
    return check_printed_values(sources, request)


def describe_uploaded_value(source: str, request: HookRequest) -> str:
    """Return what `source` discloses, or "". Sending one named variable is how a client logs in."""
    name = _get_credential_name(source, request) if source[0] == LISTED_VARIABLE else ""
    return name and f"the environment, including {name},"


def _get_credential_name(source: str, request: HookRequest) -> str:
    """Return the name of the variable in `source` if its value is a credential, or else ""."""
    name, _, value = source[1:].partition("=")
    may_be_token = len(value) >= MIN_UNLABELLED_LENGTH and value[0] != "/"
    if not may_be_token and not any(stem in name.lower() for stem in NAME_STEMS):
        return ""
    if value in str(request.payload["tool_input"].get("command")):  # already in the transcript
        return ""
    from ...credentials import find_spans
    from ...credentials.names import NONE, WEAK, classify_name
    from ...credentials.variables import extract_credential, has_random_word

    kind = classify_name(name)
    if UNKNOWN in value:  # the user's shell startup files can set variables that the hook does not inherit
        return name if kind > WEAK and name != "GOOGLE_APPLICATION_CREDENTIALS" else ""  # that one is a path
    if kind == NONE or name.upper().endswith(("_ID", "_SESSION")):  # identifiers are random too
        is_credential = bool(find_spans(value))
    elif kind == WEAK:
        is_credential = bool(find_spans(value)) or (value[0] != "/" and has_random_word(value))
    else:
        is_credential = bool(extract_credential(name, value))
    return name if is_credential else ""
