"""Each entry of the Claude directory is adopted, reported, or on a documented list."""

import fnmatch
import functools
import os
import random
import re

import pytest

from afleet.adopt import files, runtime_state, service
from afleet.deploy import local
from afleet.pack.errors import AfleetError
from tests.adopt import setups
from tests.adopt.setups import make_command_hook
from tests.support.machine import CHECKOUT


@pytest.fixture
def propose(machine, monkeypatch):
    """Return a function that runs a preview in process, and returns the adopted and the skipped files."""
    monkeypatch.setenv("HOME", str(machine.home))
    # The process-wide caches would hold another test's home.
    for name in ("start_probe", "get_probe_output"):
        monkeypatch.setattr(local, name, functools.cache(getattr(local, name).__wrapped__))

    def run(path=None, key=None):
        proposal = service.propose_adoption(str(machine.repo), path, key, None, False)
        sources = (item.source for item in proposal.adopted_items if "/claude/" in item.source)
        adopted = {source.partition("/claude/")[2].removesuffix(".j2") for source in sources}
        return adopted, {
            name.removeprefix("~/.claude/"): reason for name, reason in proposal.skipped_items.items()
        }

    return run


def write_files(machine, contents):
    for name, content in contents.items():
        machine.write(f".claude/{name}", content)


def write_hooks(machine, *commands):
    machine.write(
        ".claude/settings.json", {"hooks": {"Stop": [{"hooks": list(map(make_command_hook, commands))}]}}
    )


def read_documented_patterns(heading):
    section = (CHECKOUT / "docs/adopt.md").read_text().partition(heading)[2]
    return re.search(r"```text\n(.*?)```", section, re.S)[1].split()


def test_called_scripts_are_adopted_transitively(machine, propose):
    scripts = {
        "scripts/stop.sh": '"$HOME"/.claude/scripts/ping.sh; . "$(dirname "$0")/../lib/common.sh"',
        "scripts/ping.sh": 'DIR=${0%/*}\n"${DIR}/send"\n~/.claude/scripts/stop.sh',
        "scripts/send": "#!/bin/sh\n${CLAUDE_CONFIG_DIR:-$HOME/.claude}/tools/two\\ words.sh",
        "tools/two words.sh": "for each in ~/.claude/stop.d/*.sh; do sh $each; done",
        "stop.d/first.sh": "",
        "lib/common.sh": "node ~/.claude/js/main.js",
        "js/main.js": "require('./format'); import x from '../js/parts'",
        "js/format.js": "",
        "js/parts/index.js": "",
        "py/todo.py": "import os, store\nfrom util import dates\n"
        'run(Path.home() / ".claude" / "bin" / "sync.py")',
        "py/store.py": "run(os.path.join(os.path.dirname(__file__), 'vacuum.sh'))",
        "py/vacuum.sh": "",
        "py/util/__init__.py": "",
        "py/util/dates.py": "from .zones import UTC",
        "py/util/zones.py": "",
        "bin/sync.py": "",
        "bin/status.sh": "",
        "skills/todo/SKILL.md": "Run python3 ~/.claude/py/todo.py.",
        "commands/status.md": "!`bash $HOME/.claude/bin/status.sh --short`",
    }
    write_files(machine, scripts | {"scripts/unused.sh": "", "py/unused.py": ""})
    write_hooks(machine, "$HOME/.claude/scripts/stop.sh")
    adopted, unadopted = propose()
    assert adopted == set(scripts)
    assert set(unadopted) == {"scripts/unused.sh", "py/unused.py"}
    assert {"py/todo.py", "py/util/zones.py"} < propose("skills/todo")[0]
    assert {"scripts/stop.sh", "js/format.js"} < propose("settings.json", "hooks")[0]


def test_unadopted_dependency_is_reported_with_its_referrer(machine, propose):
    machine.write("bin/notify", "#!/bin/sh\n", 0o755)
    write_files(
        machine,
        {
            "hooks/stop.sh": "~/bin/notify $(cat ~/.claude/pin); ~/.claude/plugins/cache/a/run.sh",
            "pin": "plum-tree",
            "plugins/cache/a/run.sh": "",
            "CLAUDE.md": "Never read ~/.claude/private/diary.md",
            "private/diary.md": "",
        },
    )
    adopted, unadopted = propose()
    assert adopted == {"hooks/stop.sh", "CLAUDE.md"}
    for name in ("~/bin/notify", "pin", "plugins/cache/a/run.sh"):
        assert "hooks/stop.sh" in unadopted[name]
    assert "CLAUDE.md" in unadopted["private/diary.md"]


def test_state_is_distinguished_from_configuration(machine, propose):
    configuration = {
        "statusline-cached.sh": "",
        "hooks/count.sh": 'COUNT="$HOME/.claude/hooks/count.txt"\necho 1 >> "$COUNT"\n'
        'cat ~/.claude/hooks/words.txt > "$(dirname "$0")/latest.json"',
        "hooks/seen.py": 'SEEN = Path(__file__).parent / "seen.json"\nSEEN.write_text("")\n'
        'open("rules.json").read()',
        "hooks/words.txt": "",
        "hooks/rules.json": "",
        "hooks/log.sh": "",
        "hooks/uv.lock": "",
        "commands/logs/tail.md": "",
        "skills/cache/SKILL.md": "",
        "skills/cache/schema.json": "",
        "skills/cache/examples.jsonl": "",
    }
    state_files = [
        "hooks/audit.log",
        "hooks/audit.log.1",
        "hooks/run.pid",
        "hooks/events.jsonl",
        "hooks/usage.db",
        "hooks/count.txt",
        "hooks/latest.json",
        "hooks/seen.json",
        "hooks/state/abc.json",
        "statusline-cache.json",
        "statusline.log",
    ]
    write_files(machine, configuration | dict.fromkeys([*state_files, "agent-memory/reviewer/MEMORY.md"], ""))
    write_files(machine, {"agents/reviewer.md": "@~/.claude/agent-memory/reviewer/MEMORY.md"})
    adopted, unadopted = propose()
    assert adopted == {*configuration, "agents/reviewer.md"}
    assert all("state" in unadopted[name] for name in (*state_files, "agent-memory/reviewer/MEMORY.md"))
    assert propose("hooks/usage.db")[0] == {"hooks/usage.db"}
    for name in ("agent-memory", "agent-memory/reviewer/MEMORY.md", "hooks/audit.log"):
        with pytest.raises(AfleetError, match="state"):
            propose(name)


def test_unreadable_or_oversized_directory_does_not_abort(machine, propose, monkeypatch):
    names = ["skills/locked/a.md", "skills/open/SKILL.md", "scripts/a.sh", "hooks/locked/a.sh"]
    write_files(machine, dict.fromkeys(names + [f"skills/large/{index}.md" for index in range(4)], ""))
    list_directory = os.listdir

    def deny_listing(path):  # Mode bits do not restrict root, which runs the tests in CI.
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return list_directory(path)

    monkeypatch.setattr(os, "listdir", deny_listing)
    monkeypatch.setattr(files, "MAX_FILE_COUNT", 3)
    adopted, unadopted = propose()
    assert adopted == {"skills/open/SKILL.md"}
    assert "Permission denied" in unadopted["skills/locked"]
    assert "Permission denied" in unadopted["hooks/locked"]
    assert "more than 3 files" in unadopted["skills/large"]


def test_project_servers_and_marketplaces_are_reported(machine, propose):
    def make_source(kind, **fields):
        return {"source": {"source": kind, **fields}}

    machine.write("shop/.mcp.json", {"mcpServers": {"shared": {"command": "x"}}})
    projects = {
        f"{machine.home}/shop": {"mcpServers": {"db": {"command": "db"}}, "allowedTools": ["Bash(ls)"]},
        f"{machine.home}/blog": {"mcpServers": {}, "allowedTools": []},
        "/malformed": None,
    }
    machine.write(".claude.json", {"projects": projects, "editorMode": "vim", "numStartups": 3})
    declared = {
        "mine": make_source("directory", path=f"{machine.home}/market"),
        "team": make_source("github", repo="a/b"),
    }
    machine.write(".claude/settings.json", {"extraKnownMarketplaces": declared})
    added = {"added": make_source("github", repo="a/c"), "disk": make_source("file", path="/srv/m.json")}
    machine.write(".claude/plugins/known_marketplaces.json", declared | added)
    report = "\n".join(f"{name}: {reason}" for name, reason in propose()[1].items())
    for expected in ("~/shop mcpServers.db", "allowedTools", "~/shop/.mcp.json", "editorMode"):
        assert expected in report
    for expected in ("~/market", "marketplace disk", "marketplace added"):
        assert expected in report
    assert not [word for word in ("blog", "team", "numStartups") if word in report]


def test_documented_lists_match_the_code():
    assert read_documented_patterns("### Claude Code's own state") == runtime_state.CLIENT_STATE
    assert set(read_documented_patterns("### Ignored names")) == runtime_state.IGNORED_NAMES


def test_every_entry_is_adopted_reported_or_documented(machine, propose):
    setups.write_setup(machine)
    rng = random.Random(14)
    directories = "hooks skills rules scripts fleet logs cache projects node_modules .git __pycache__ lib"
    file_names = "a.sh b.md c.log d.jsonl e.md~ .f.swp .env .DS_Store my-cache.py g.lock h .last-i"
    paths = [
        "/".join([*rng.choices(directories.split(), k=rng.randrange(4)), name])
        for name in rng.choices(file_names.split(), k=250)
    ]
    for path in paths:
        machine.write(f".claude/{path}", f"~/.claude/{rng.choice(paths)}\n")
    (machine.claude / "hooks/empty").mkdir()
    (machine.claude / "hooks/dangling").symlink_to("absent")
    os.mkfifo(machine.claude / "hooks/pipe")
    client_state = read_documented_patterns("### Claude Code's own state")
    ignored_names = set(read_documented_patterns("### Ignored names"))

    adopted, unadopted = propose()
    entries = {
        path.relative_to(machine.claude)
        for path in machine.claude.rglob("*", recurse_symlinks=True)
        if not path.is_dir() or not any(path.iterdir())
    }
    unaccounted = {
        str(entry)
        for entry in entries
        if str(entry).removesuffix(".j2") not in {name.removesuffix(".j2") for name in adopted}
        and not unadopted.keys() & map(str, (entry, *entry.parents))
        and not any(fnmatch.fnmatch(entry.parts[0], pattern) for pattern in client_state)
        and not ignored_names & set(entry.parts)
    }
    assert unaccounted == {"settings.json"}  # It is adopted key by key.


@pytest.mark.slow
def test_deployed_files_are_not_reported(machine, propose):
    write_files(machine, {"hooks/a.sh": "~/.claude/scripts/b.sh", "scripts/b.sh": ""})
    machine.run_afleet("adopt", "--yes")
    machine.run_afleet("deploy", "--files-only")
    write_files(machine, {"rules/fleet/mine.md": ""})
    adopted, unadopted = propose()
    assert adopted == set()
    assert set(unadopted) == {"rules/fleet/mine.md"}
