"""The entry point of the secrets guard, which stops printing, uploading and committing a credential."""

from __future__ import annotations

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import Effects
    from ...hook_protocol import HookRequest
    from .. import Verdict
    from .files import SecretClassifier


def check_tool_call(effects: Effects, request: HookRequest) -> Verdict | None:
    if effects.printed_values:
        from .values import check_printed_values

        if verdict := check_printed_values(effects.printed_values, request):
            return verdict
    may_commit = any("commit" in command.argv and command.program == "git" for command in effects.commands)
    if not effects.reads and not effects.uploads and not may_commit:
        return None
    from .files import SecretClassifier

    classifier = SecretClassifier(request.paths, request.config["policy"]["secrets"], request.cwd)
    verdicts = [_check_reads(effects, request, classifier), _check_uploads(effects, request, classifier)]
    if may_commit:
        from .commit import check_commits

        verdicts.append(check_commits(effects, request, classifier))
    return min(filter(None, verdicts), key=lambda verdict: verdict[0] != "deny", default=None)


def _check_reads(effects: Effects, request: HookRequest, classifier: SecretClassifier) -> Verdict | None:
    directories = []
    unopened_path = ""
    for read_path in effects.reads:
        path = read_path.removesuffix("/*")  # an unknown name could be any file in its directory
        if os.path.isdir(path):
            directories.append(path)
            continue
        if path.startswith("/proc/") and path.endswith("/environ"):
            from .values import check_process_environment

            if verdict := check_process_environment(request):
                return verdict
        if time.monotonic() > request.deadline:
            unopened_path = unopened_path or path
        if description := classifier.classify_file(path, read_content=not unopened_path):
            return "deny", (
                f"afleet: {path} is {description}, and reading it would put it in the transcript. "
                "You may use it without printing it (`ssh -i`, `source`, `cp`), or see whether a name is set "
                "in it with `grep -c NAME`. If it holds no secret, the user can list it under "
                "guards.secrets.allow in the fleet repo's hooks/hooks.yaml."
            )
    for directory in directories:
        from .search import find_exposed_file

        try:
            exposed_file = find_exposed_file(directory, classifier, effects, request)
        except TimeoutError:
            return _format_timeout(directory)
        if exposed_file:
            return "deny", (
                f"afleet: this would print lines of {exposed_file}, which is "
                f"{classifier.classify_file(exposed_file)}. Search a subdirectory, or exclude the file "
                f"(`--exclude={os.path.basename(exposed_file)}`)."
            )
    return _format_timeout(unopened_path) if unopened_path else None


def _format_timeout(path: str) -> Verdict:
    return "ask", (
        f"afleet: the check of {path} for credential files timed out, so this could print one. "
        "Read fewer files, search a subdirectory, or exclude large directories (`--exclude-dir`)."
    )


def _check_uploads(effects: Effects, request: HookRequest, classifier: SecretClassifier) -> Verdict | None:
    """Ask rather than deny, because the destination may be the user's own server."""
    for source in effects.uploads:
        if source[0] != "/":
            from .values import describe_uploaded_value

            subject = describe_uploaded_value(source, request)
        elif os.path.isdir(source):
            subject = f"the credentials in {source}" if classifier.is_credential_store(source) else ""
        else:
            description = classifier.classify_file(source)
            subject = description and f"{source}, which is {description},"
        if subject:
            return "ask", f"afleet: this would send {subject} over the network."
    return None
