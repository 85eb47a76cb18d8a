"""The programs that are known to write no file in their working directory, except as their rules say."""

from __future__ import annotations

# A program that only prints, or that acts on processes or on a server.
PROGRAMS = """
    echo printf ls ll la dir exa eza lsd cd pwd true false test [ wc tr date cal sleep wait which whereis type
    whatis man info tldr stat file du dust df duf cmp dirname basename realpath readlink seq yes expr bc dc
    numfmt tsort look factor tput clear tty envsubst printenv env locale getconf getent id whoami who w groups
    uname arch hostname nproc uptime free vmstat iostat lscpu lsblk lsusb mount sysctl dmesg sw_vers uuidgen
    md5 md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum b3sum cksum sum
    cloc tokei scc sloccount locate mdfind mdls getfacl getfattr lsattr namei glow difft diffstat icdiff fzf
    gron dasel tomlq xq fx xsv csvlook csvcut csvstat ugrep rga zipinfo zipgrep pdfinfo pdfgrep identify
    ffprobe mediainfo nm objdump readelf otool ldd size c++filt javap pkg-config pydoc site sysconfig platform
    shellcheck hadolint actionlint yamllint jsonlint pyright basedpyright pyflakes pycodestyle pydocstyle
    vulture radon staticcheck cspell vale ps pgrep pidof pstree top htop lsof fuser ss netstat ip ifconfig
    kill pkill killall jobs fg bg disown hash alias unalias ulimit umask dirs history times setopt unsetopt
    ping dig host nslookup traceroute nc ssh ssh-add ssh-keyscan pg_isready mysql mariadb redis-cli mongosh
    systemctl journalctl launchctl nvidia-smi pbcopy pbpaste xclip xsel wl-copy open xdg-open code
    deactivate cygpath http.server afleet gh glab aws gcloud az kubectl brew apt apt-get apt-cache
    dpkg dpkg-query ethtool adb xcode-select system_profiler lspci ldconfig getcap
    """

_NODE_SUBCOMMANDS = """
    ls list ll why explain outdated view info show search audit fund doctor whoami ping root prefix bin query
    licenses config pkg/get pm/ls workspaces/list run/- run-script/-"""
_PIP_SUBCOMMANDS = "list show freeze check inspect index debug config cache"
_CONTAINER_SUBCOMMANDS = "ps ls images logs top port config events stats"

# Program -> its read-only subcommands, in the syntax of rules. A rule that finds a write still applies.
SUBCOMMANDS = {
    "git": """
        - grep ls-tree ls-remote cat-file rev-list shortlog show-ref show-branch for-each-ref merge-base
        merge-tree name-rev whatchanged cherry diff-files check-ignore check-attr check-ref-format
        count-objects fsck verify-commit verify-tag verify-pack hash-object patch-id var request-pull
        remote/- remote/show remote/get-url worktree/list reflog notes/- notes/list notes/show submodule/-
        submodule/status submodule/summary bisect/log bundle/verify bundle/list-heads sparse-checkout/list
        lfs/ls-files lfs/status lfs/env""",
    "npm pnpm yarn bun": _NODE_SUBCOMMANDS,
    "deno": "info check doc",
    "pip pipx": _PIP_SUBCOMMANDS,
    "uv": "tree pip/list pip/show pip/freeze pip/check pip/tree python/list python/find tool/list cache/dir",
    "poetry pdm pipenv hatch rye pixi": "show list info graph check env/info env/list env/show",
    "conda mamba micromamba": "list info search activate deactivate env/list",
    "cargo": "tree metadata search info locate-project pkgid verify-project audit outdated",
    "go": "list vet doc env mod/graph mod/why mod/verify",
    "bundle bundler gem composer pod": "list show info outdated check why validate search",
    "dotnet swift flutter dart": "list doctor devices analyze package/describe",
    "mise asdf nvm fnm pyenv rbenv rustup": "ls list current which where show versions tasks/- tasks/ls",
    "docker podman": f"""
        {_CONTAINER_SUBCOMMANDS} inspect info history start stop restart image container/ls
        container/inspect volume/ls network/ls network/inspect system/df compose/ps compose/ls compose/images
        compose/logs compose/top compose/port""",
    "docker-compose": _CONTAINER_SUBCOMMANDS,
    "helm": "list ls status get show lint history search",
    "terraform tofu": "show output validate providers graph state/list state/show",
    "hg svn jj": "status st log diff show cat blame annotate info ls list files root",
    "claude": "mcp/list mcp/get plugin/list doctor",
    "ruff": "rule config linter",
    "coverage": "report",
    "prisma": "validate migrate/status",
    "alembic": "history current heads show branches",
    "django-admin manage.py": "check showmigrations sqlmigrate diffsettings",
    "rails": "routes about",
    "bazel bazelisk": "query cquery info",
    "tmux": "ls list-sessions list-windows list-panes capture-pane has-session",
    "expo": "config whoami",
}
SYNTAX_CHECKS = ("node -c", "node --check", "php -l")
# The modules of Python and Node whose writes the analysis sees, or that usually make none.
MODULES = """
    __future__ abc argparse array ast base64 binascii bisect calendar codecs collections configparser
    contextlib copy csv dataclasses datetime decimal difflib email enum fileinput fnmatch fractions functools
    glob gzip hashlib heapq hmac html http importlib inspect io ipaddress itertools json keyword locale
    logging math mimetypes operator os pathlib pickle platform plistlib pprint random re secrets shlex shutil
    site socket sqlite3 ssl stat statistics string struct subprocess sys sysconfig tarfile tempfile textwrap
    time tokenize tomllib traceback typing unicodedata urllib uuid warnings xml zipfile zlib zoneinfo
    yaml toml tomli numpy pandas requests httpx bs4 lxml jsonschema PIL
    fs fs/promises path util crypto url assert readline child_process process https js-yaml semver"""
INFORMATIONAL_OPTIONS = ("--help", "--version", "--dry-run")
# With further arguments, these can mean something else, such as "verbose" or "host".
INFORMATIONAL_ARGUMENTS = ("-h", "-v", "-V", "-version", "-help", "help", "version")
MAX_SEARCHED_ARGUMENTS = 20  # for the subcommand


def is_read_only(names: list[str], arguments: list[str]) -> bool:
    """Return whether a call with `arguments` is read-only for a program with one of `names`."""
    if any(word in INFORMATIONAL_OPTIONS for word in arguments) or not set(names).isdisjoint(
        PROGRAMS.split()
    ):
        return True
    if len(arguments) == 1 and arguments[0] in INFORMATIONAL_ARGUMENTS:
        return True
    if any(" ".join([name, *arguments[:1]]) in SYNTAX_CHECKS for name in names):
        return True
    for programs, subcommands in SUBCOMMANDS.items():
        if not set(names).isdisjoint(programs.split()):
            return not _list_subcommands(arguments).isdisjoint([*subcommands.split(), "help"])
    return False


def is_known_module(name: str) -> bool:
    """Return whether inline code can load the module `name` without running a project's own code."""
    return name.endswith(".json") or name in MODULES.split()


def _list_subcommands(arguments: list[str], depth: int = 2) -> set[str]:
    """Return the subcommands that `arguments` can name, whether or not each option takes a value."""
    subcommands = set()
    previous_word = ""
    for index, word in enumerate(arguments[:MAX_SEARCHED_ARGUMENTS]):
        if word[:1] != "-":
            subcommands.add(word)
            if depth > 1:
                subcommands |= {f"{word}/{name}" for name in _list_subcommands(arguments[index + 1 :], 1)}
            if previous_word[:1] != "-" or "=" in previous_word:
                break
        previous_word = word
    return subcommands or {"-"}
