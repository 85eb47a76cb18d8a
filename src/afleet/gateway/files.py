"""Read and write files for an MCP caller, in agents' directories and in the machine's exchange directory.

An empty `agent_name` selects the exchange directory.
"""

import os
import stat
from typing import NotRequired, TypedDict

from afleet.gateway import agents
from afleet.gateway.caller import Caller
from afleet.guards import service as guard_service
from afleet.pack import files
from afleet.pack.credentials import contents
from afleet.pack.errors import AfleetError
from afleet.pack.guards.secrets.files import SecretClassifier
from afleet.pack.paths import get_local_paths
from afleet.pack.projects import is_within

MAX_COPY_BYTES = 50_000_000
MAX_TEXT_BYTES = 200_000
MAX_LISTED_ENTRIES = 500


class DirectoryEntry(TypedDict):
    name: str
    bytes: NotRequired[int]  # for a regular file
    kind: NotRequired[str]  # for any other entry: link, folder or special


class DirectoryListing(TypedDict):
    folder: str
    entries: list[DirectoryEntry]
    left_out: int  # the number of entries beyond MAX_LISTED_ENTRIES


def list_directory(caller: Caller, agent_name: str, path: str) -> DirectoryListing:
    directory = _resolve_path(caller, agent_name, path)
    with os.scandir(directory) as iterator:
        entries = sorted(iterator, key=lambda entry: entry.name)
    return {
        "folder": directory,
        "entries": [_describe_entry(entry) for entry in entries[:MAX_LISTED_ENTRIES]],
        "left_out": max(0, len(entries) - MAX_LISTED_ENTRIES),
    }


def read_text_file(caller: Caller, agent_name: str, path: str) -> str:
    real_path = _resolve_path(caller, agent_name, path)
    data = _read_file(real_path, MAX_TEXT_BYTES, "Copy it with `to_exchange`, or ask for a part.")
    if b"\0" in data:
        raise AfleetError(f"{path} is not text. Copy it with `to_exchange`.")
    return data.decode("utf-8-sig", "replace")


def copy_to_exchange(caller: Caller, agent_name: str, path: str, *, overwrite: bool) -> str:
    """Copy a file to the exchange directory, and return the path of the copy."""
    data = _read_for_copy(_resolve_path(caller, agent_name, path))
    target_path = _resolve_path(caller, "", os.path.basename(path))
    _write_file(caller, target_path, data, overwrite=overwrite)
    return target_path


def send_file(
    caller: Caller, agent_name: str, path: str, *, text: str | None, source: str, overwrite: bool
) -> str:
    """Write `text` or a copy of `source` to `path`, and return its real path.

    `source` is in the exchange directory, or in the calling agent's own directory.
    """
    if (text is None) == (not source):
        raise AfleetError("Give either `text` or `source`.")
    if text is None:
        data = _read_for_copy(_resolve_path(caller, caller.agent_id, source))
    else:
        data = text.encode(errors="replace")
        if len(data) > MAX_COPY_BYTES:
            raise AfleetError(f"`text` is over the limit of {MAX_COPY_BYTES:,} bytes. Split it.")
    target_path = _resolve_path(caller, agent_name, path)
    _write_file(caller, target_path, data, overwrite=overwrite)
    return target_path


def _ensure_exchange_directory() -> str:
    directory = get_local_paths().exchange
    os.makedirs(directory, 0o700, exist_ok=True)
    return os.path.realpath(directory)


def _resolve_path(caller: Caller, agent_name: str, path: str) -> str:
    """Return the real path of `path`. Raise unless it is in the agent's or the exchange directory."""
    if "\0" in path:
        raise AfleetError("A path cannot contain a NUL character.")
    allowed_roots = [_ensure_exchange_directory()]
    if agent_name:
        allowed_roots.insert(0, os.path.realpath(agents.get_agent_directory(caller, agent_name)))
    real_path = os.path.realpath(os.path.join(allowed_roots[0], os.path.expanduser(path)))
    root = next((root for root in allowed_roots if is_within(real_path, root)), None)
    if root is None:
        raise AfleetError(
            f"{path} resolves to a path outside {' and '.join(allowed_roots)}. Name one inside."
        )
    # A hook or a setting in .git runs commands, and a remote's URL can contain a token.
    if ".git" in os.path.relpath(real_path, root).lower().split("/"):
        raise AfleetError(
            f"{path} is one of git's own files, which cannot be transferred. Ask the agent instead."
        )
    return real_path


def _check_not_secret(path: str) -> None:
    """Raise if the secrets guard classifies `path` as a credentials file."""
    paths = get_local_paths()
    policy = files.read_json_object(paths.plugin + "/machine.json").get("policy", {}).get("secrets", {})
    if kind := SecretClassifier(vars(paths), policy, os.path.dirname(path)).classify_file(path):
        raise AfleetError(f"{path} is {kind}, which cannot be transferred. Ask the user to move it.")


def _read_file(path: str, max_bytes: int, size_advice: str) -> bytes:
    _check_not_secret(path)
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise AfleetError(f"{path} is not a regular file. Name one that `list_files` shows with a size.")
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    with open(descriptor, "rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise AfleetError(f"{path} is over the limit of {max_bytes:,} bytes. {size_advice}")
    return data


def _read_for_copy(path: str) -> bytes:
    """Return the bytes at `path`. A credential is refused, because masking would corrupt the copy."""
    data = _read_file(path, MAX_COPY_BYTES, "Split it.")
    try:
        has_credential = contents.has_credential(data)
    except contents.ScanError as error:
        raise AfleetError(
            f"{path} cannot be checked for credentials, so it was not copied: {error}. Unpack or split it."
        ) from error
    if has_credential:
        raise AfleetError(
            f"{path} holds what looks like a credential, so it was not copied. Remove the value, "
            "or read a text file masked, with `fetch_file` and no `to_exchange`."
        )
    return data


def _write_file(caller: Caller, path: str, data: bytes, *, overwrite: bool) -> None:
    _check_not_secret(path)
    if not is_within(path, _ensure_exchange_directory()):
        _check_guards(caller, path)
    if os.path.isdir(path):
        raise AfleetError(f"{path} is a directory. Add the file's name to the path.")
    mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o644
    os.makedirs(os.path.dirname(path), exist_ok=True)
    is_written = files.write_file(
        path, data, mode, durable=True, only_if=lambda: overwrite or not os.path.lexists(path)
    )
    if not is_written:
        raise AfleetError(f"{path} exists, and was not changed. Choose another name, or set `overwrite`.")


def _check_guards(caller: Caller, path: str) -> None:
    """Run the guards as for the caller's own Write tool. No user can be prompted, so "ask" also raises."""
    result = guard_service.evaluate_guards(caller.repo, "Write", {"file_path": path}, caller.directory)
    objections = [*result.reasons.values(), *result.failures]
    if objections:
        advice = (
            "Or omit `agent`, which puts the file in the exchange directory, and tell the agent its path."
        )
        raise AfleetError("\n".join([*objections, advice]))


def _describe_entry(entry: os.DirEntry[str]) -> DirectoryEntry:
    name = entry.name.encode(errors="replace").decode()
    if entry.is_file(follow_symlinks=False):
        return {"name": name, "bytes": entry.stat().st_size}
    if entry.is_symlink():
        return {"name": name, "kind": "link"}
    return {"name": name, "kind": "folder" if entry.is_dir() else "special"}
