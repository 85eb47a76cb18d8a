"""Add notes to a proposal about what may not work after the adoption, here or on another machine."""

import glob
import json
import os
import re
from collections.abc import Iterator

from afleet.adopt.proposal import Proposal
from afleet.pack import files
from afleet.pack.paths import MachinePaths

# For each overlay, the programs and paths that only its platform has.
PLATFORM_PATTERNS = {
    "overlays/macos": r"\b(?:afplay|osascript|pbcopy|pbpaste|terminal-notifier|caffeinate) "
    r"|/Library/|/opt/homebrew/",
    "overlays/wsl": r"\b(?:powershell\.exe|cmd\.exe|wslview)\b|/mnt/c/",
    "the overlay of its Linux platform": r"\b(?:notify-send|paplay|aplay|xdg-open|xclip|wl-copy) ",
}


def _find_mentioned_files(paths: MachinePaths, value: object) -> Iterator[str]:
    """Yield the paths below the Claude directory that `value` mentions, relative to that directory."""
    short_claude_directory = paths.shorten_path(paths.claude)
    spellings = {paths.claude, "$CLAUDE_CONFIG_DIR", "${CLAUDE_CONFIG_DIR}"}
    spellings |= {
        short_claude_directory.replace("~", home, 1) for home in ("~", "$HOME", "${HOME}", '$HOME\\"')
    }
    text = json.dumps(value, ensure_ascii=False)
    prefixes = "|".join(map(re.escape, spellings))
    for match in re.finditer(rf"""(?:{prefixes})/([^"'\\;|&)<>*]+)""", text):
        # A file name may contain spaces, so the longest run of words that names a file is the path.
        words = match[1].split(" ")
        candidates = (" ".join(words[:count]) for count in range(min(len(words), 8), 0, -1))
        yield next((name for name in candidates if os.path.isfile(f"{paths.claude}/{name}")), words[0])


def note_platform_specific_value(proposal: Proposal, key: str, value: object, source: str) -> None:
    """Add a note if `value`, which every machine gets from `source`, works on only one platform."""
    if key.startswith("permissions") or not source.startswith("overlays/all/"):
        return
    for overlay, pattern in PLATFORM_PATTERNS.items():
        if match := re.search(pattern, json.dumps(value)):
            proposal.add_note(
                f"{key} uses {match[0].strip()}, which not every system has. Consider moving it to {overlay}."
            )


def note_missing_command_files(proposal: Proposal, commands: list[object]) -> None:
    """Add a note if `commands` mention files in the Claude directory that the fleet repo lacks."""
    repo_files = proposal.build_stack().files
    names = dict.fromkeys(map(os.path.normpath, _find_mentioned_files(proposal.paths, commands)))
    missing_names = [
        name for name in names if f"claude/{name}" not in repo_files and not name.startswith("skills/fleet/")
    ]
    if missing_names:
        proposal.add_note(f"Commands name files that other machines will lack: {', '.join(missing_names)}.")


def note_machine_conflicts(proposal: Proposal) -> None:
    """Add a note if chezmoi manages the Claude directory, or a client backup contains an adopted token."""
    paths = proposal.paths
    if glob.glob(glob.escape(paths.home) + "/.local/share/chezmoi/*dot_claude*"):
        proposal.add_note(
            "chezmoi also manages the Claude directory, and may undo a deploy. "
            "Run `chezmoi forget ~/.claude`."
        )
    patterns = (glob.escape(paths.claude_json) + ".*", glob.escape(paths.claude) + "/backups/.claude.json*")
    backup_paths = [path for pattern in patterns for path in glob.glob(pattern) if os.path.isfile(path)]
    for path in sorted(backup_paths):
        if any(secret.value in (files.read_file(path) or b"") for secret in proposal.secrets.values()):
            proposal.add_note(
                f"Claude Code's own backup {paths.shorten_path(path)} also holds a token. Delete it."
            )
