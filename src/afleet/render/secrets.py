"""Render one machine's secrets: the ciphertext in its scope, and the config that decrypts it on use."""

import re
import shlex
from collections.abc import Iterator

from afleet.render import merge
from afleet.render.builder import BundleBuilder
from afleet.repo import secret_names as names
from afleet.repo.inventory import SETTINGS_PATH
from afleet.repo.project_files import get_document_project, get_document_type
from afleet.repo.schema import KeyPath, WarningMessage, format_key_path, format_suggestion
lazy from afleet.pack.json_types import JsonObject

FORMAT = 1
MCP_DOCUMENT = "mcp.json"
SECRETS_DOCUMENT = "secrets.yaml"
HOOKS_DOCUMENT = "hooks/hooks.yaml"
REFERENCE_PREFIX = "${secret:"
# Such as ${secrets:A}, ${{ secrets.A }}, {secret:A} and $secret:A, but not the default in ${SECRETS:-a}.
MISSPELLED_REFERENCE = re.compile(r"(?i:\{\s*secrets?\s*[:./]\s*\w[\w.-]*\s*\})|\$\(?secrets?:\w")
UNSUPPORTED_LOCATION = (
    "names a secret where other processes could read it, or nothing would. A secret can go in the `env` "
    f"of a stdio server or the `headers` or `url` of an HTTP server in {MCP_DOCUMENT}, "
    f"or in a file of {SECRETS_DOCUMENT}."
)


def render_secrets(builder: BundleBuilder) -> None:
    """Add the ciphertext and secret files. Call it before `render_plugin`: it extends the guard's paths."""
    stack = builder.stack
    config_directory = builder.paths.config
    for name, secret in stack.secrets.items():
        path = names.get_ciphertext_path(name)
        if not secret.scope.includes_machine(builder.machine):
            continue
        if not secret.is_intact:
            stack.add_problem(
                path,
                f"this is not the file that {names.get_sidecar_path(name)} describes. Restore it from git; "
                "after a merge or an edit with age, run `afleet secret rekey`.",
            )
        elif secret.is_readable_by(builder.machine):
            builder.add_file(f"{config_directory}/{path}", secret.ciphertext, path, 0o600)
    pending = check_secret_references(builder)
    if pending:
        builder.add_json_file(
            f"{config_directory}/{names.PENDING_REKEY_FILE}", {"format": FORMAT, "pending": pending}
        )
    _render_secret_files(builder)


def resolve_server_secrets(builder: BundleBuilder, server: JsonObject) -> JsonObject:
    """Return the MCP entry `server`, rewritten so that afleet decrypts its secrets when it starts."""
    headers = server.get("headers", {})
    if list_referenced_secrets(server.get("env", {})):
        return server | _build_launcher_entry(builder, server)
    if list_referenced_secrets(server.get("url")):  # no app can get a URL from a helper command
        transport = "sse" if server.get("type") == "sse" else "http"
        return {"type": "stdio"} | build_bridge_entry(builder, transport, server["url"], headers)
    if list_referenced_secrets(headers):
        templates = [
            f"{key}:{names.replace_references_with_placeholders(value)}"
            for key, value in headers.items()
            if list_referenced_secrets(value)
        ]
        helper = [builder.facts.afleet, "secret", "headers", builder.paths.config, *templates]
        return server | {
            "headers": {key: value for key, value in headers.items() if not list_referenced_secrets(value)},
            "headersHelper": shlex.join(helper),
        }
    return server


def _build_launcher_entry(builder: BundleBuilder, server: JsonObject) -> JsonObject:
    """Return the keys that start the stdio `server` through `afleet secret launch`."""
    env = server["env"]
    # The launcher also sets the server's PYTHON* variables, which would otherwise affect the launcher.
    deferred_keys = sorted(
        key for key, value in env.items() if list_referenced_secrets(value) or key.startswith("PYTHON")
    )
    direct_env = {key: value for key, value in env.items() if key not in deferred_keys}
    deferred_env = {
        names.SET_VARIABLE_PREFIX + key: names.replace_references_with_placeholders(env[key])
        for key in deferred_keys
    }
    return {
        "command": builder.facts.afleet,
        "args": [
            "secret",
            "launch",
            builder.paths.config,
            "--",
            server.get("command"),
            *server.get("args", []),
        ],
        "env": direct_env | deferred_env,
    }


def build_bridge_entry(
    builder: BundleBuilder, transport: str, url: str, headers: dict[str, str]
) -> JsonObject:
    """Return a stdio entry that reaches the remote server at `url` through `afleet secret bridge`."""
    templates = (
        f"{key}:{names.replace_references_with_placeholders(value)}" for key, value in headers.items()
    )
    return {
        "command": builder.facts.afleet,
        "args": [
            "secret",
            "bridge",
            builder.paths.config,
            transport,
            names.replace_references_with_placeholders(url),
        ],
        "env": {f"{names.HEADER_VARIABLE_PREFIX}{number}": text for number, text in enumerate(templates, 1)},
    }


def _iter_reference_strings(value: object) -> Iterator[tuple[KeyPath, str]]:
    """Yield each string in `value` that contains the start of a secret reference."""
    return ((key_path, text) for key_path, text in _iter_strings(value) if REFERENCE_PREFIX in text.lower())


def _iter_strings(value: object, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield key_path, value
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from _iter_strings(entry, (*key_path, key))
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _iter_strings(entry, (*key_path, index))


def list_referenced_secrets(value: object) -> list[str]:
    return [name for _, text in _iter_reference_strings(value) for name in names.REFERENCE.findall(text)]


def are_secrets_readable(builder: BundleBuilder, value: object) -> bool:
    """Return whether this machine can decrypt every secret that `value` refers to."""
    return all(_is_readable(builder, name) for name in list_referenced_secrets(value))


def _is_readable(builder: BundleBuilder, name: str) -> bool:
    return f"{builder.paths.config}/{names.get_ciphertext_path(name)}" in builder.targets


def check_secret_references(builder: BundleBuilder) -> dict[str, str]:
    """Report each invalid reference. Return the reason for each server or file that awaits a rekey."""
    stack = builder.stack
    pending = {}
    for document, content in stack.documents.items():
        _warn_about_misspelled_references(builder, document, content)
        document_type, project = get_document_type(document), get_document_project(document)
        # Only a machine that is known to have a project needs that project's secrets.
        is_needed = not project or bool(builder.facts.project_layouts.get(project))
        for key_path, text in _iter_reference_strings(content):
            error = _check_reference_location(document_type, content, key_path, text) or _find_scope_error(
                builder, text, is_needed
            )
            unreadable = [name for name in list_referenced_secrets(text) if not _is_readable(builder, name)]
            if error:
                stack.add_problem(
                    stack.find_origin(document, key_path), f"{format_key_path(key_path)} {error}", key_path
                )
            elif unreadable and is_needed:
                subject = f'MCP server "{key_path[1]}"' if document_type == MCP_DOCUMENT else str(key_path[1])
                if project:
                    subject += f' of project "{project}"'
                pending[subject] = _format_pending_reason(builder, unreadable[0])
    notify = builder.fleet.settings.get("notify")
    if notify and notify.get("machine") == builder.machine.name and notify.get("url"):  # if both are valid
        if error := _find_scope_error(builder, notify["url"], True, "Name another notify.machine"):
            stack.add_problem(SETTINGS_PATH, f"notify.url {error}", ("notify", "url"))
        elif not _is_readable(builder, name := list_referenced_secrets(notify["url"])[0]):
            pending["notifications"] = _format_pending_reason(builder, name)
    return pending


def _warn_about_misspelled_references(builder: BundleBuilder, document: str, content: JsonObject) -> None:
    for key_path, text in _iter_strings(content):
        is_checked = get_document_type(document) in (MCP_DOCUMENT, SECRETS_DOCUMENT) or key_path[:1] == (
            "env",
        )
        if is_checked and MISSPELLED_REFERENCE.search(names.REFERENCE.sub("", text)):
            message = "resembles a secret reference, but is deployed as it is. Write ${secret:NAME}."
            origin = builder.stack.find_origin(document, key_path)
            builder.stack.add_problem(
                origin, WarningMessage(f"{format_key_path(key_path)} {message}"), key_path
            )


def _check_reference_location(document: str, content: JsonObject, key_path: KeyPath, text: str) -> str:
    """Return the error if the reference in `text` is malformed or not allowed at `key_path`, or else ""."""
    if REFERENCE_PREFIX in names.REFERENCE.sub("", text).lower():
        return "has a malformed reference. Write ${secret:NAME}, in letters, digits, dots and dashes."
    if document == SECRETS_DOCUMENT:
        return ""
    if document == MCP_DOCUMENT and key_path[0] == "mcpServers":
        return _check_server_reference(content["mcpServers"][key_path[1]], key_path[2:])
    if document == "settings.json" and key_path[0] == "env":
        return (
            "names a secret, which Claude Code would not decrypt. Start a command, or `claude` itself, with "
            f"`afleet secret exec {key_path[-1]}=NAME -- COMMAND`. "
            f"An MCP server takes it in its `env` in {MCP_DOCUMENT}."
        )
    return UNSUPPORTED_LOCATION


def _check_server_reference(server: JsonObject, key_path: KeyPath) -> str:
    """Return the error if a reference is not allowed at `key_path` within `server`, or else ""."""
    is_stdio = bool(server.get("command"))
    match key_path:
        case ("headers", _) if "headersHelper" in server:
            return "names a secret, which needs afleet's own headersHelper. Remove yours, or the reference."
        case ("headers", _) if not is_stdio:
            return ""
        case ("env", _) if is_stdio:
            return ""
        case ("url",) if is_stdio or server.get("type") == "ws" or server.keys() & {"headersHelper", "oauth"}:
            return (
                "names a secret, which works only for an HTTP or SSE server without headersHelper or oauth."
            )
        case ("url",):
            return ""
        case ("args", *_):
            return (
                "names a secret where other processes could read it. Pass it in the variable that the server "
                'reads, as in "env": {"API_KEY": "${secret:NAME}"}, or in a file of secrets.yaml.'
            )
    return UNSUPPORTED_LOCATION


def _find_scope_error(
    builder: BundleBuilder,
    text: str,
    is_needed: bool,
    alternative: str = "Move this to an overlay that the machine lacks",
) -> str:
    """Return the error for the first secret in `text` that is missing, or needed and out of scope."""
    secrets = builder.stack.secrets
    machine = builder.machine
    for name in list_referenced_secrets(text):
        if name not in secrets:
            hint = f"{format_suggestion(name, secrets)} `afleet secret set {name}` stores it."
            return f'needs secret "{name}", which does not exist.{hint}'
        if is_needed and not secrets[name].scope.includes_machine(machine):
            return (
                f'needs secret "{name}", which is not scoped to machine "{machine.name}". {alternative}, '
                f"or change the scope with `afleet secret rekey {name} --machines A,B`."
            )
    return ""


def _format_pending_reason(builder: BundleBuilder, name: str) -> str:
    machine = builder.machine
    advice = builder.stack.secrets[name].format_rekey_advice(builder.fleet)
    if not machine.key:
        advice = f"run `afleet machine key {machine.name}`"
    return f'secret "{name}" is not encrypted to this machine yet; {advice}'


def _render_secret_files(builder: BundleBuilder) -> None:
    """Add the manifest of the files in secrets.yaml, and protect their paths with the secrets guard."""
    stack = builder.stack
    templates: dict[str, str | None] = {}
    for path, template in stack.documents[SECRETS_DOCUMENT].get("files", {}).items():
        key_path = ("files", path)
        if REFERENCE_PREFIX not in template.lower():
            message = f"{path} names no secret. Write ${{secret:NAME}} where the value belongs."
            stack.add_problem(stack.find_origin(SECRETS_DOCUMENT, key_path), message, key_path)
        # None leaves an existing file unchanged until its secrets are readable.
        deployed_template = (
            names.replace_references_with_placeholders(template)
            if are_secrets_readable(builder, template)
            else None
        )
        templates[builder.paths.expand_path(path)] = deployed_template
    if templates:
        builder.add_json_file(
            f"{builder.paths.config}/{names.SECRET_FILES_MANIFEST}", {"format": FORMAT, "files": templates}
        )
        guard_policy = {"guards": {"secrets": {"paths": list(templates)}}}
        stack.documents[HOOKS_DOCUMENT] = merge.merge_documents(stack.documents[HOOKS_DOCUMENT], guard_policy)
