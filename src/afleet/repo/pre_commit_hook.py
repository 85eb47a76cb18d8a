"""The fleet repo's pre-commit hook, which refuses plaintext secrets."""

import os
import shlex
import subprocess
import sys

from afleet.pack import commit_scan, credentials, files
from afleet.pack.credentials.files import classify_file
from afleet.pack.errors import AfleetError
from afleet.repo.secret_names import DIRECTORY
from afleet.repo.validation import ValidationErrors
lazy from afleet.repo import git, secrets, tree
lazy from afleet.repo.journal import move_file
lazy from afleet.repo.workspace import open_workspace

CHECK_COMMAND = "afleet secret check-commit"
SCRIPT = """\
#!/bin/sh
# Written by afleet. It refuses a commit that holds a plaintext secret.
python={python}
if [ -x "$python" ]; then exec "$python" -P -m afleet secret check-commit; fi
if command -v afleet >/dev/null; then exec afleet secret check-commit; fi
echo "afleet is not installed, so this commit was not checked for secrets." >&2
"""
# These contain ciphertext and digests next to secret names. `load_secrets` rejects plaintext in secrets/.
GENERATED_PATHS = (DIRECTORY + "/", "inventory/imported.json")
ADVICE = f"To refuse plaintext secrets in commits, add `{CHECK_COMMAND} || exit` to your own pre-commit hook."
TOKEN_MESSAGE = (
    "this looks like a token. Store it with `afleet secret set NAME`; mcp.json and secrets.yaml "
    "can then use ${secret:NAME}. Mark a made-up one with afleet:allow"
)
WORD_ADVICE = "For an ordinary word that is also a secret's value, run `afleet secret allow-word WORD`."
SCAN_TIMEOUT_SECONDS = 600


def _get_hook_path(root: str) -> str:
    return os.path.join(root, git.try_run_git(root, "rev-parse", "--git-path", "hooks/pre-commit") or "")


def is_hook_installed(root: str) -> bool:
    path = _get_hook_path(root)
    return os.path.isfile(path) and CHECK_COMMAND.encode() in (files.read_file(path) or b"")


def install_hook(root: str) -> bool:
    """Install the hook, and return whether commits are checked. An existing hook or hooksPath is kept."""
    path = _get_hook_path(root)
    if (
        os.path.lexists(path)
        or not os.path.isdir(root + "/.git")
        or git.try_run_git(root, "config", "core.hooksPath")
    ):
        return is_hook_installed(root)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open_workspace(root) as workspace:
        script = os.fsencode(SCRIPT.format(python=shlex.quote(sys.executable)))
        staged_path = workspace.path + "/hook"
        files.write_file(staged_path, script, 0o755)
        move_file(staged_path, path)
    return True


def check_staged_changes() -> None:
    """Raise `AfleetError` if the staged changes contain a plaintext secret."""
    problems = ValidationErrors()
    _check_tokens(problems)
    _check_credential_files(problems)
    if _run_git_in_hook("diff", "--cached", "--name-only", "--", DIRECTORY):
        secrets.load_secrets(_read_staged_secrets(), problems)
    problems.raise_if_errors()


def _check_tokens(problems: ValidationErrors) -> None:
    matches = commit_scan.scan_commit(
        os.getcwd(), confidence=credentials.DOUBTFUL, timeout=SCAN_TIMEOUT_SECONDS
    )
    for path, line, confidence in matches:
        path = os.path.relpath(path)
        if not is_generated_value(path, confidence):
            problems.add(path, f"{TOKEN_MESSAGE}, or run `git commit --no-verify`. {WORD_ADVICE}", line=line)


def list_committed_tokens(root: str, revisions: list[str]) -> list[str]:
    """Return `path:line` for each certain credential that one of the commits in `revisions` added."""
    findings = commit_scan.scan_history(root, revisions, SCAN_TIMEOUT_SECONDS)
    paths = [(os.path.relpath(path, root), line, confidence) for path, line, confidence in findings]
    return [f"{path}:{line}" for path, line, confidence in paths if not is_generated_value(path, confidence)]


def is_generated_value(path: str, confidence: int) -> bool:
    """Return whether a match of `confidence` in the repo's file `path` is ciphertext or a digest."""
    return path.startswith(GENERATED_PATHS) and (confidence < credentials.CERTAIN or path.endswith(".age"))


def _check_credential_files(problems: ValidationErrors) -> None:
    output = _run_git_in_hook("diff", "--cached", "--name-only", "-z", "--diff-filter=AR")
    for path in os.fsdecode(output).split("\0")[:-1]:
        check_credential_file(os.getcwd(), path, problems)


def check_credential_file(root: str, path: str, problems: ValidationErrors) -> None:
    kind = classify_file(f"{root}/{path}")
    if kind and not _is_allowed_file(f"{root}/{path}"):
        problems.add(
            path,
            f"this is {kind}. Store it with `afleet secret set NAME < FILE`, and list it in "
            "secrets.yaml. If it holds no secret, put afleet:allow in a comment in it.",
        )


def _is_allowed_file(path: str) -> bool:
    text = commit_scan.read_text_file(path)
    return any(marker in text for marker in credentials.ALLOW_MARKERS)


def _run_git_in_hook(*arguments: str, stdin_data: bytes = b"") -> bytes:
    """Run git with the hook's environment, whose GIT_INDEX_FILE names the index being committed."""
    completed_process = subprocess.run(["git", *arguments], input=stdin_data, capture_output=True)
    if completed_process.returncode:
        raise AfleetError(f"The commit could not be checked: {os.fsdecode(completed_process.stderr).strip()}")
    return completed_process.stdout


def _read_staged_secrets() -> tree.Tree:
    entries = [
        line.split(b"\t", 1)
        for line in _run_git_in_hook("ls-files", "-sz", "--", DIRECTORY).split(b"\0")
        if line
    ]
    object_ids = b"".join(fields.split()[1] + b"\n" for fields, _ in entries)
    blobs = _run_git_in_hook("cat-file", "--batch", stdin_data=object_ids)
    staged = {}
    for (_, name), blob in zip(entries, git.parse_batch_output(blobs), strict=True):
        data = b"a submodule" if blob is None else blob
        if data:
            staged[os.fsdecode(name)] = tree.SourceFile(data, 0o644, os.fsdecode(name))
    return staged
