"""Build the fleet with the documented commands, and run its routine sessions."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from soak.expectations import Expectations, create_marker
from soak.homes import Home, SshHome, mount_tmpfs
from tests.support import claude
from tests.support.mock_api import make_tool_call
from tests.support.sshd import can_separate_users, start_ssh_hosts


class Size(NamedTuple):
    syncing: int  # besides the laptop
    ssh: int
    projects: int
    sessions: int  # routine ones; each incident adds its own
    upgrade: bool


SIZES = {"quick": Size(1, 1, 3, 3, False), "full": Size(4, 3, 78, 240, True)}
SYNCING = {"desk": "Zoë's désk 家", "attic": "attic", "studio": "studio", "travel": "travel"}
SECRET = "SHOP_TOKEN"


def map_in_parallel(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


class Fleet:
    def __init__(self, base, size, minutes, stack):
        self.base = base
        self.size = size
        self.expectations = Expectations()
        self.deadline = time.monotonic() + minutes * 60
        self.random = random.Random(1)
        self.secret = create_marker("value")
        self.projects = [f"project-{number}" for number in range(size.projects)]
        self.remote = base / "remote.git"
        self.has_tmpfs = can_separate_users()
        if self.has_tmpfs:
            mount_tmpfs(base / SYNCING["desk"])
        self.laptop = Home("laptop", base / "laptop")
        self.syncing = [Home(name, base / SYNCING[name]) for name in list(SYNCING)[: size.syncing]]
        self.second_home = self.syncing[0]
        hosts = stack.enter_context(start_ssh_hosts(size.ssh, self.laptop.home))
        self.ssh = [SshHome(f"server{number}", host) for number, host in enumerate(hosts, 1)]
        self.homes = [self.laptop, *self.syncing, *self.ssh]
        self.offline_homes = []
        self.routine_session_count = 0

    def filter_online(self, homes):
        return [home for home in homes if home not in self.offline_homes]

    def write_existing_setup(self, home):
        """Write the configuration that a user had before afleet."""
        rule = create_marker("rule")
        server = create_marker("server")
        page = create_marker("page")
        home.write(".claude/settings.json", {"permissions": {"allow": [f"Bash({rule} *)"]}})
        home.write(".claude.json", {"mcpServers": {server: {"command": "true"}}})
        home.write(".claude/CLAUDE.md", f"{page}\n")
        markers_by_path = {".claude/settings.json": rule, ".claude.json": server, ".claude/CLAUDE.md": page}
        self.expectations.foreign += [(home, path, text) for path, text in markers_by_path.items()]
        home.run("mkdir", "-p", *(f"code/{name}" for name in self.projects))

    def add_permission(self, home):
        """Add a permission, as a session does when the user always allows a command."""
        rule = create_marker("rule")
        home.add_permission(f"Bash({rule} *)")
        self.expectations.foreign.append((home, ".claude/settings.json", rule))

    def set_up(self):
        laptop = self.laptop
        map_in_parallel(self.write_existing_setup, self.homes)
        laptop.run("git", "init", "-q", "--bare", self.remote)
        laptop.run_afleet("init", laptop.repo, "--machine", "laptop", "--remote", self.remote)
        laptop.run_afleet("adopt", "--yes")
        for name in self.projects:
            laptop.run_afleet("project", "add", name, laptop.home / "code" / name, "--domain", "software")
        laptop.run_afleet("sync")
        map_in_parallel(
            lambda home: home.run_afleet("join", self.remote, home.repo, "--machine", home.name), self.syncing
        )
        for home in self.syncing:
            laptop.run_afleet("machine", "approve", home.name, "--yes")
        for home in self.ssh:
            laptop.run_afleet("machine", "add", home.name, "--ssh", home.host.name)
        laptop.run_afleet("secret", "set", SECRET, "--machines", "laptop", input=self.secret)
        self.recovery_key = (laptop.home / "afleet-recovery-key.txt").rename(self.base / "recovery-key.txt")
        self.converge()

    def converge(self):
        self.laptop.run_afleet("sync")
        map_in_parallel(lambda home: home.run_afleet("sync"), self.filter_online(self.syncing))
        self.laptop.run_afleet("deploy", *(home.name for home in self.ssh))

    def send(self, home, **options):
        """A message counts from the moment that `send` says it is stored."""
        text = create_marker("mail")
        result = home.run_afleet("send", self.random.choice(self.projects), text, **options)
        if result.returncode == 0:
            self.expectations.messages.add(text)
        return result

    def session(self, home, project):
        """Real Claude Code edits a file, leaves a next step and mails another project."""
        directory = home.home / "code" / project
        note = create_marker("next")
        text = create_marker("mail")
        home.run("git", "init", "-q", cwd=directory)
        session = claude.run_session(
            home,
            directory,
            make_tool_call("Write", file_path=directory / f"{note}.md", content="Notes\n"),
            make_tool_call(
                "Bash", command=f"afleet note --next {note} && afleet send {self.projects[0]} {text}"
            ),
            "Done.",
        )
        self.expectations.sessions += 1
        self.expectations.handovers.add(note)
        self.expectations.messages.add(text)
        self.expectations.check_hooks(home, session.hooks, session.results())
        return session, note

    def work(self, count):
        """Routine sessions, several at once, until there were `count` or the time is up."""

        def run_if_time_remains(pair):
            if time.monotonic() < self.deadline:
                self.session(*pair)
                return 1
            return 0

        homes = itertools.cycle(self.filter_online(self.homes))
        self.routine_session_count += sum(
            map_in_parallel(
                run_if_time_remains, [(next(homes), self.random.choice(self.projects)) for _ in range(count)]
            )
        )
        for home in self.filter_online(self.homes):
            self.add_permission(home)
