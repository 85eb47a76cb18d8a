"""The sensitive files: those that determine what runs on this machine, or whether the guards run."""

from __future__ import annotations

import os

from ..paths import PROFILE_VARIABLE, SELECTED_PROFILE_FILE, MachinePaths, list_profile_names
from ..projects import is_within, iter_ancestors
from .path_patterns import matches_pattern, normalize_pattern
from .symlinks import get_real_path, resolve_parent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..hook_protocol import HookRequest

# Each reason completes a sentence whose subject is the path.
SETTINGS_REASON = "holds Claude Code's settings"
MCP_REASON = "configures MCP servers"
AFLEET_REASON = "is one of afleet's own files"
SERVICE_REASON = "defines one of afleet's background services"
USER_LISTED_REASON = "is listed as sensitive in hooks.yaml"
CODEX_REASON = "holds Codex's settings or hooks"
GEMINI_REASON = "holds Gemini CLI's settings or hooks"

# These are sensitive below any directory but a throwaway one.
REASONS_BY_SUFFIX = {
    "/.claude/settings.json": SETTINGS_REASON,
    "/.claude/settings.local.json": SETTINGS_REASON,
    "/.mcp.json": MCP_REASON,
    "/.codex/config.toml": CODEX_REASON,
    "/.codex/hooks.json": CODEX_REASON,
    "/.gemini/settings.json": GEMINI_REASON,
}
# App -> the reason, and the sensitive entries of its settings directory.
APP_ENTRIES = {
    "codex": (CODEX_REASON, ("config.toml", "hooks.json", "rules")),
    "gemini": (
        GEMINI_REASON,
        ("settings.json", "extensions/fleet/hooks", "extensions/fleet/gemini-extension.json"),
    ),
}
MANAGED_SETTINGS_DIRECTORIES = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
SHELL_STARTUP_FILES = (
    ".profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d "
    ".zshenv .zprofile .zshrc .zlogin .zlogout .kshrc .cshrc .tcshrc "
    ".config/fish/config.fish .config/fish/conf.d"
)
SERVICE_PREFIX = "afleet-"  # of `Service.label` in render/services.py
PLUGIN_ENTRIES = ("pack", "hooks", "projects", "machine.json", ".claude-plugin", ".mcp.json")
FLEET_REPO_ENTRIES = ("hooks", "inventory", "overlays", "deploy", "secrets")
PROJECT_LAYER_REASONS = {"settings.json": SETTINGS_REASON, "mcp.json": MCP_REASON}
MAX_SCANNED_ENTRIES = 5000  # a hook that times out blocks nothing


def find_sensitive_paths(
    request: HookRequest, writes: list[str], trees: list[str]
) -> Iterator[tuple[str, str]]:
    """Yield (path, reason) for each sensitive path that `writes` and `trees` would modify."""
    reasons_by_path = {}
    for path, reason in _iter_sensitive_roots(request):
        reasons_by_path[resolve_parent(path)] = reason
        reasons_by_path[get_real_path(path) or "/"] = reason
    # macOS ignores case, and on other systems a file such as ~/.BASHRC is too rare to exempt.
    reasons_by_lowercase_path = {path.lower(): reason for path, reason in reasons_by_path.items()}
    context_directory = get_real_path(request.paths["state"] + "/context")
    glob_patterns = [pattern for pattern in _get_user_patterns(request) if "*" in pattern]
    for path in writes + trees:
        if is_within(path, context_directory):
            continue
        if (reason := _find_reason(path, reasons_by_lowercase_path, glob_patterns)) or (
            reason := _find_settings_reason(path, request)
            or _find_service_reason(path, request)
            or _find_layer_reason(path, request)
        ):
            yield path, reason
        elif path in trees and not os.path.islink(path):
            candidates = {**dict(_iter_tree_candidates(path, request)), **reasons_by_path}
            yield from _find_in_tree(path, candidates, glob_patterns)


def _find_reason(path: str, reasons_by_lowercase_path: dict[str, str], glob_patterns: list[str]) -> str:
    """Return why `path` is sensitive by its location or by one of the user's patterns, or ""."""
    lowercase_path = path.lower()
    for ancestor in iter_ancestors(lowercase_path):
        if ancestor in reasons_by_lowercase_path:
            return reasons_by_lowercase_path[ancestor]
    return USER_LISTED_REASON if any(matches_pattern(path, pattern) for pattern in glob_patterns) else ""


def _find_settings_reason(path: str, request: HookRequest) -> str:
    """Return the reason if `path` is the settings file of a directory that is not a throwaway, or ""."""
    for suffix, reason in REASONS_BY_SUFFIX.items():
        if path.lower().endswith(suffix):
            from .throwaway import is_throwaway_directory

            return "" if is_throwaway_directory(path[: -len(suffix)] or "/", request) else reason
    return ""


def _find_layer_reason(path: str, request: HookRequest) -> str:
    """Return the reason if `path` is the source of a project's settings or servers, or ""."""
    directory, name = os.path.split(path.lower())
    reason = PROJECT_LAYER_REASONS.get(name.removesuffix(".j2"), "")
    return (
        reason
        if reason and os.path.dirname(directory) == request.fleet_repo.lower() + "/layers/project"
        else ""
    )


def _find_service_reason(path: str, request: HookRequest) -> str:
    """Return the reason if `path` is one of afleet's units or plists, or its drop-in or link, or ""."""
    lowercase_path = path.lower()
    if "/" + SERVICE_PREFIX not in lowercase_path:
        return ""
    for directory in _list_service_directories(request):
        if (
            is_within(lowercase_path, directory.lower())
            and "/" + SERVICE_PREFIX in lowercase_path[len(directory) :]
        ):
            return SERVICE_REASON
    return ""


def _list_service_directories(request: HookRequest) -> list[str]:
    paths = MachinePaths({**request.config["environment"], "HOME": request.paths["home"]})
    directories = (paths.xdg["config"] + "/systemd/user", paths.home + "/Library/LaunchAgents")
    return [get_real_path(directory) for directory in directories]


def _iter_tree_candidates(tree: str, request: HookRequest) -> Iterator[tuple[str, str]]:
    """Yield (path, reason) for the settings and service files that may exist below `tree`."""
    if not os.path.isdir(tree):
        return
    project_roots = [
        root for root in map(get_real_path, request.projects.directories.values()) if is_within(root, tree)
    ]
    # `tree` may itself be a directory such as .claude, so the suffixes are applied to its parent.
    for directory in (os.path.dirname(tree), *project_roots):
        for path in (directory + suffix for suffix in REASONS_BY_SUFFIX):
            if (
                is_within(path, tree)
                and os.path.lexists(path)
                and (reason := _find_settings_reason(path, request))
            ):
                yield path, reason
    for directory in _list_service_directories(request):
        if is_within(directory, tree) and os.path.isdir(directory) and os.access(directory, os.R_OK):
            for name in os.listdir(directory):
                if name.startswith(SERVICE_PREFIX):
                    yield f"{directory}/{name}", SERVICE_REASON


def _find_in_tree(
    tree: str, reasons_by_path: dict[str, str], glob_patterns: list[str]
) -> Iterator[tuple[str, str]]:
    """Yield (path, reason) for the existing sensitive paths below `tree`."""
    for path, reason in reasons_by_path.items():
        if is_within(path, tree) and os.path.lexists(path):
            yield path, reason
    if not glob_patterns:
        return
    queue = [tree]
    for path in queue:  # breadth-first: the loop also visits the paths that it appends
        if any(matches_pattern(path, pattern) for pattern in glob_patterns):
            yield path, USER_LISTED_REASON
        elif len(queue) < MAX_SCANNED_ENTRIES and os.path.isdir(path) and not os.path.islink(path):
            names = os.listdir(path) if os.access(path, os.R_OK) else []
            queue += [f"{path}/{name}" for name in names[:MAX_SCANNED_ENTRIES]]


def _iter_sensitive_roots(request: HookRequest) -> Iterator[tuple[str, str]]:
    """Yield (path, reason) for each sensitive file, and each directory that is sensitive as a whole."""
    home = request.paths["home"]
    yield from _iter_profile_paths(request.paths)
    yield from _iter_paths_of_all_profiles(request)
    for path in MANAGED_SETTINGS_DIRECTORIES:
        yield path, SETTINGS_REASON
    yield home + "/.claude.json", MCP_REASON
    yield "/etc/codex", CODEX_REASON
    for app, directory in request.config.get("apps", {}).items():
        yield from _iter_app_paths(app, directory)
    project_root = request.project.root if request.project else home
    for root in {request.start_directory.rstrip("/"), project_root}:
        for suffix, reason in REASONS_BY_SUFFIX.items():
            yield root + suffix, reason
    for path in _list_shell_startup_files(home):
        yield path, "runs in every new shell"
    yield home + "/.ssh", "controls SSH logins"
    if request.fleet_repo:
        for name in FLEET_REPO_ENTRIES:
            yield f"{request.fleet_repo}/{name}", "decides what runs on every machine of the fleet"
    for pattern in _get_user_patterns(request):
        if "*" not in pattern:
            yield pattern, USER_LISTED_REASON


def _iter_paths_of_all_profiles(request: HookRequest) -> Iterator[tuple[str, str]]:
    """Yield the sensitive paths of every profile, if the machine has more than one."""
    home = request.paths["home"]
    profiles = list_profile_names(home)
    if len(profiles) < 2:
        return
    for profile in profiles:
        profile_paths = MachinePaths({**request.config["environment"], PROFILE_VARIABLE: profile})
        yield from _iter_profile_paths(vars(profile_paths))
        codex_home = profile_paths.get_profile_variables().get("CODEX_HOME", home + "/.codex")
        yield from _iter_app_paths("codex", codex_home)
    yield home + SELECTED_PROFILE_FILE, AFLEET_REASON


def _iter_profile_paths(paths: dict[str, str]) -> Iterator[tuple[str, str]]:
    for name in ("settings.json", "settings.local.json"):
        yield f"{paths['claude']}/{name}", SETTINGS_REASON
    yield paths["claude"] + "/.claude.json", MCP_REASON
    for name in PLUGIN_ENTRIES:
        yield f"{paths['plugin']}/{name}", AFLEET_REASON
    for name in ("config", "data", "state", "cache"):  # the next deploy trusts its cached bundle
        yield paths[name], AFLEET_REASON


def _iter_app_paths(app: str, directory: str) -> Iterator[tuple[str, str]]:
    reason, names = APP_ENTRIES[app]
    for name in names:
        yield f"{directory}/{name}", reason


def _list_shell_startup_files(home: str) -> list[str]:
    names = SHELL_STARTUP_FILES.split()
    paths = [f"{home}/{name}" for name in names]
    if zsh_directory := os.environ.get("ZDOTDIR", "").rstrip("/"):
        paths += [f"{zsh_directory}/{name}" for name in names if name.startswith(".z")]
    return paths


def _get_user_patterns(request: HookRequest) -> list[str]:
    patterns = request.config["policy"]["clearance"].get("paths", ())
    return [normalize_pattern(pattern, request.paths["home"]) for pattern in patterns]
