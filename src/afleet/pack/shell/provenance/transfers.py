"""Track the files that a program copies on this machine or uploads to another."""

from __future__ import annotations

import os

from ..programs.invocation import get_base_name, is_remote_path
from ..programs.options import parse_options
from ..state import MAX_ITEMS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Shell

CURL_DATA_OPTIONS = "-d --data --data-binary --data-ascii --data-raw --data-urlencode --json -F --form"
# Program -> (options whose value is sent, with `@file` for a file; options that name a file to send).
UPLOAD_OPTIONS = {
    "curl": (CURL_DATA_OPTIONS, "-T --upload-file"),
    "wget": ("--post-data --body-data", "--post-file --body-file"),
    "gh": ("-F --field -b --body", "-F --body-file --input --notes-file"),
}
# These keep the letters of an attached value, as in `-XPOST`, from being read as options.
OTHER_VALUE_OPTIONS = "-X -H -o -u -A -e -w"
REMOTE_COPY_VALUE_OPTIONS = "-i -F -o -P -e --exclude --include --exclude-from --password-file --profile"
REMOTE_COPY_PROGRAMS = ("scp", "rsync", "rclone", "aws", "gsutil", "gcloud")
HTTPIE_PROGRAMS = ("http", "https", "xh")
STDIN_UPLOADERS = ("nc", "ncat", "netcat", "socat", "telnet", "ssh", "mail", "sendmail", *HTTPIE_PROGRAMS)


def track_copies(argv: list[str], shell: Shell) -> None:
    """Give each copy that `argv` makes the sources of its original."""
    options, operands = parse_options(argv, "-t --target-directory -S -m -e --exclude")
    target_directories = options.get("-t", []) + options.get("--target-directory", [])
    if argv[0] == "dd":
        operands = [word[3:] for prefix in ("if=", "of=") for word in operands if word.startswith(prefix)]
    *originals, target = [*operands, *target_directories] or [""]
    is_directory = target.endswith("/") or os.path.isdir(shell.make_absolute(target) or "")
    for original in originals[:MAX_ITEMS]:
        copy = shell.resolve_path(os.path.join(target, get_base_name(original)) if is_directory else target)
        if copy and not os.path.isdir(shell.make_absolute(original) or ""):
            shell.context.copied_sources[copy] = list(shell.open_file(original).sources)[:MAX_ITEMS]


def track_uploads(argv: list[str], shell: Shell) -> None:
    """Add the sources of what `argv` sends as content, as opposed to authentication, to the effects."""
    name = argv[0]
    paths = ["-"] if name in STDIN_UPLOADERS else []
    if name in HTTPIE_PROGRAMS:
        paths += [word.partition("@")[2] for word in argv[1:] if "@" in word and "://" not in word]
    elif name in REMOTE_COPY_PROGRAMS:
        _, operands = parse_options(argv, REMOTE_COPY_VALUE_OPTIONS)
        if operands and is_remote_path(operands[-1]):
            paths += [word for word in operands[:-1] if not is_remote_path(word)]
    elif name in UPLOAD_OPTIONS:
        paths += _list_request_files(argv, shell)
    for path in filter(None, paths):
        shell.context.effects.uploads += shell.open_file(path).sources


def _list_request_files(argv: list[str], shell: Shell) -> list[str]:
    """Return the files that an HTTP client puts in a request body. "-" is its standard input."""
    data_options, file_options = UPLOAD_OPTIONS[argv[0]]
    options, operands = parse_options(argv, f"{data_options} {file_options} {OTHER_VALUE_OPTIONS}")
    paths = [path for option in file_options.split() for path in options.get(option, ())]
    if argv[0] == "gh" and operands[:2] in (["gist", "create"], ["release", "upload"], ["release", "create"]):
        paths += operands[2:] or ["-"]
    for value in (value for option in data_options.split() for value in options.get(option, ())):
        _, at_sign, path = value.replace("=<", "=@", 1).partition("@")
        if at_sign:
            paths.append(path.partition(";")[0].strip('"'))
        # As in `-d "$(cat .env)"`. A single value from the file is how a client logs in.
        for source in shell.expansion_sources:
            text = shell.read_from_disk(source).strip() if source[0] == "/" else ""
            if text and text in value:
                paths.append(source)
    return paths
