"""Translate the common forms of a PowerShell command into the shell syntax and rules of the analysis."""

from __future__ import annotations

import re

TOKEN = re.compile(
    r"""@'\n.*?\n'@|@"\n.*?\n"@|'[^']*'|"(?:`.|[^"`])*"|`.|\$[\w:]+\s*=(?!=)\s*|\$\{?[\w:]+\}?|[\w.-]+|.""",
    re.DOTALL,
)
ENVIRONMENT_PREFIX = re.compile(r"(?<=[${])env:", re.IGNORECASE)
CMDLET_OR_PARAMETER = re.compile(r"[A-Z][a-z]+-[A-Z][A-Za-z]+|-[A-Z][a-z]+[A-Za-z]*")
# Lowercase token -> its replacement. A keyword or brace becomes a separator, so every branch is analyzed.
REPLACEMENTS = {
    **dict.fromkeys(("{", "}", "if", "elseif", "else", "foreach", "while", "try", "catch", "finally"), ";"),
    **dict.fromkeys(("set-location", "sl", "chdir"), "cd"),
    **dict.fromkeys(("write-output", "write-host"), "echo"),
    "push-location": "pushd",
    "pop-location": "popd",
    "$null": "/dev/null",
    "\\": "/",
    ",": " ",
    "`\n": " ",
}
_PATH = "-path -literalpath"
_OPTIONS = "values -value -encoding -itemtype -filter -include -exclude -erroraction -name; dry -whatif;"
_RULES_BY_CMDLETS = {
    "remove-item ri del erase rd": f"deep -recurse; entry {_PATH} or all",
    "set-content add-content clear-content out-file tee-object export-csv": f"""
        write {_PATH} -filepath or first""",
    "new-item ni md": f"entry {_PATH} or first or -name",
    "copy-item cpi copy": f"values {_PATH}; write -destination or last if -destination 2+",
    "move-item mi move": f"tree {_PATH} or first; write -destination or second",
    "rename-item ren": f"tree {_PATH} or first",
    "expand-archive compress-archive": f"values {_PATH}; write -destinationpath or second or .",
    "invoke-webrequest invoke-restmethod iwr irm": "write -outfile",
    "get-content gc": f"values -totalcount -tail; read {_PATH} or all",
    "get-childitem gci get-item get-location get-command get-date test-path resolve-path join-path "
    "split-path select-string select-object where-object sort-object measure-object foreach-object "
    "format-table format-list out-string out-null convertfrom-json convertto-json": "readonly",
}
RULES = {name: [_OPTIONS + rules] for names, rules in _RULES_BY_CMDLETS.items() for name in names.split()}


def translate_command(command: str) -> str:
    """Return a shell command line that names the same programs and paths as the PowerShell `command`."""
    return TOKEN.sub(_translate_token, command.replace("\r\n", "\n"))


def _translate_token(match: re.Match[str]) -> str:
    token = match[0]
    lowercase_token = token.lower()
    if token.startswith(("@'", '@"')):
        return "''"  # a here-string is data
    if token[0] == "'":
        return token.replace("\\", "/")
    neighbors = match.string[max(match.start() - 1, 0) : match.end() + 1]
    if token[0].isalnum() and ("/" in neighbors or "\\" in neighbors):
        return token  # a path component
    if lowercase_token in REPLACEMENTS:
        return REPLACEMENTS[lowercase_token]
    if token[0] in '"`$':
        token = ENVIRONMENT_PREFIX.sub("", token).replace("\\", "/").replace("`", "\\")
        is_assignment = token[0] == "$" and token.rstrip().endswith("=")
        return "".join(token[1:].split()) if is_assignment else token
    return lowercase_token if lowercase_token in RULES or CMDLET_OR_PARAMETER.fullmatch(token) else token
