"""The commands whose output is a stored credential."""

from __future__ import annotations

from ...effects import COMMAND_OUTPUT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Shell

# Program -> forms, separated by ";". A form applies if the arguments include each of its words, and none of
# those after "!". "|" separates alternatives, and a leading "*" matches any prefix.
TOKEN_COMMANDS = {
    "gh": "auth token; auth status -t|--show-token; auth git-credential get; config get oauth_token",
    "glab": "auth status -t|--show-token; config get token",
    "git": "credential fill; credential-store|credential-cache|credential-osxkeychain get",
    "security": "find-generic-password|find-internet-password -w|-g|-gw|-wa|-ws|-ga|-gs; dump-keychain -d",
    "secret-tool": "lookup|search",
    "keyring": "get",
    "aws": "configure get *secret_access_key|*session_token; configure export-credentials;"
    "ecr|ecr-public get-login-password|get-authorization-token; eks get-token;"
    "sts get-session-token|assume-role|get-federation-token; secretsmanager get-secret-value;"
    "ssm --with-decryption; codeartifact get-authorization-token; iam create-access-key",
    "gcloud": "auth print-access-token|print-identity-token|print-refresh-token;"
    "secrets versions access ! --out-file",
    "az": "account get-access-token; keyvault secret show; storage keys list; acr credential show",
    "kubectl": "config view --raw|--flatten; create token; get secret|secrets *yaml|*json|*{.data}",
    "oc": "whoami -t|--show-token",
    "op": "read ! -o --out-file; item get --reveal",
    "bw": "get password|item|totp; list items; unlock",
    "pass": "show ! -c --clip",
    "gopass": "show ! -c --clip",
    "vault": "print token; kv get; token create",
    "heroku": "auth:token",
    "fly": "auth token; tokens create",
    "flyctl": "auth token; tokens create",
    "doppler": "secrets get|download; configure get token",
    "npm": "get *_authToken; token create",
    "sops": "-d|--decrypt|decrypt ! -i --in-place --output",
    "gpg": "--export-secret-keys|--export-secret-key|--export-secret-subkeys ! -o --output",
}


def track_token_command(argv: list[str], shell: Shell) -> None:
    """Make `argv` a source of its output if it prints a credential."""
    words = [part for word in argv[1:] for part in (word.split("=", 1) if word[:1] == "-" else [word])]
    for form in TOKEN_COMMANDS.get(argv[0], "").split(";"):
        required, _, excluded = form.partition("!")
        if not required or any(word in words for word in [*excluded.split(), "--help"]):
            continue
        matched_words = [_find_alternative(choices, words) for choices in required.split()]
        if all(matched_words):
            # `security -g` prints the password to stderr.
            stream = shell.stderr if argv[0] == "security" and matched_words[-1][1] == "g" else shell.stdout
            stream.append("", [COMMAND_OUTPUT + " ".join([argv[0], *matched_words])])
            return


def _find_alternative(choices: str, words: list[str]) -> str:
    """Return the first of the "|"-separated `choices` that is among `words`, or ""."""
    for choice in choices.split("|"):
        if choice in words or (choice[0] == "*" and any(word.endswith(choice[1:]) for word in words)):
            return choice.lstrip("*")
    return ""
