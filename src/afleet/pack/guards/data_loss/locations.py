"""Classify paths for the data-loss guard: the session's work, temporary files, caches and other data."""

from __future__ import annotations

import os

from ...projects import find_work_tree, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hook_protocol import HookRequest

TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm", "/var/folders", "/run", "/proc", "/sys")
HOME_CACHE_DIRECTORIES = """
    .cache Library/Caches Library/Developer/Xcode/DerivedData .npm .pnpm-store .yarn/cache .bun/install/cache
    .cargo/registry .cargo/git .gradle/caches .m2/repository .nuget/packages go/pkg .Trash .local/share/Trash
"""
# No one writes files in a directory with one of these names by hand.
CACHE_NAMES = frozenset(
    """
    node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .nox .hypothesis .gradle .next .nuxt
    .svelte-kit .turbo .parcel-cache .vite .angular .astro .docusaurus .expo .dart_tool .sass-cache
    .nyc_output .zig-cache .stack-work .eggs .ccache DerivedData htmlcov
    .DS_Store .coverage .eslintcache
    """.split()  # noqa: SIM905
)
CACHE_SUFFIXES = (".pyc", ".pyo", ".egg-info", ".tsbuildinfo")
CACHE_MARKERS = ("/CACHEDIR.TAG", "/pyvenv.cfg", "/CMakeCache.txt", "/conda-meta")
# These names are build output only if git ignores them.
BUILD_NAMES = frozenset(
    """
    build dist out target obj _build _site .build .output .cache .venv venv coverage vendor deps Pods zig-out
    dist-newstyle storybook-static playwright-report test-results bower_components .pnpm-store
    """.split()  # noqa: SIM905
)
BUILD_SUFFIXES = (".o", ".obj", ".a", ".so", ".dylib", ".dll", ".exe", ".class", ".rlib", ".whl")


class Workspace:
    """A directory whose files the guard saves: a project's checkout, or where the session started."""

    def __init__(self, root: str, project: str | None) -> None:
        self.root = root
        self.project = project


class Locations:
    def __init__(self, request: HookRequest) -> None:
        self._request = request
        self._home = os.path.realpath(request.paths["home"])
        start_directory = os.path.realpath(request.start_directory)
        # The session's repository may be larger than its project, as in a monorepo.
        candidates = (find_work_tree(start_directory), start_directory)
        self._session_root = next(
            (root for root in candidates if root and not is_within(self._home, root)), ""
        )
        temporary_directories = [*TEMPORARY_DIRECTORIES, *filter(None, [os.environ.get("TMPDIR")])]
        self._temporary_directories = [os.path.realpath(path) for path in temporary_directories]

    def find_workspace(self, path: str) -> Workspace | None:
        if checkout := self._request.projects.find(os.path.dirname(path) if os.path.islink(path) else path):
            return Workspace(checkout.root, checkout.name)
        for root in filter(
            None, (self._session_root, self._request.fleet_repo, *self._request.shared_directories)
        ):
            if is_within(path, root := os.path.realpath(root)):
                return Workspace(root, None)
        return None

    def is_setting(self, path: str) -> bool:
        """Return whether `path` is a hidden file of the home directory, or is in a hidden directory there."""
        return path.startswith((self._home + "/.", self._home + "/Library/"))

    def is_disposable(self, path: str) -> bool:
        """Return whether `path`, which is in no workspace, is in a temporary directory or a cache."""
        directories = [f"{self._home}/{name}" for name in HOME_CACHE_DIRECTORIES.split()]
        directories += filter(None, [os.environ.get("XDG_CACHE_HOME")])
        # A home directory or a project can itself be below a temporary directory.
        is_home = is_within(path, self._home) or is_within(self._home, path)
        for directory in self._temporary_directories:
            if not (is_home and is_within(self._home, directory)):
                directories.append(directory)
        if any(is_within(os.path.realpath(root), path) for root in self._list_roots()):
            return False
        return any(is_within(path, directory) for directory in directories) or is_in_cache(path, "/")

    def _list_roots(self) -> list[str]:
        return [*self._request.projects.directories.values(), *filter(None, [self._session_root])]


def is_cache(path: str, is_ignored: bool) -> bool:
    """Return whether the last component of `path` is a cache or build output."""
    name = os.path.basename(path)
    if name in CACHE_NAMES or name.endswith(CACHE_SUFFIXES):
        return True
    if not os.path.isdir(path):
        return is_ignored and name.endswith(BUILD_SUFFIXES)
    return (is_ignored and name in BUILD_NAMES) or any(os.path.exists(path + name) for name in CACHE_MARKERS)


def is_in_cache(path: str, root: str, is_ignored: bool = False) -> bool:
    """Return whether `path`, or a directory between it and `root`, is a cache or build output."""
    while len(path) > len(root):
        if is_cache(path, is_ignored):
            return True
        path = os.path.dirname(path)
    return False
