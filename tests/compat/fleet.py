"""Two machines on the release that share a git remote."""

import yaml

PROJECTS = ("shop", "blog", "checkout", "journal", "mail-laptop", "mail-desk")
ORIGINAL_FILES = {
    ".claude/settings.json": '{\n    "model": "opus",\n\t"permissions": {"allow": ["Bash(make *)"]}\n}',
    ".claude/CLAUDE.md": "# My own rules\nPrefer café names.\n",
    ".claude/commands/review.md": "My own review command.\n",
}


def write_original_files(machine):
    for path, content in ORIGINAL_FILES.items():
        machine.write(path, content, mode=0o640)


def assert_uninstalled(machine):
    """The Claude directory holds exactly the user's original files, with their bytes and modes."""
    files = {
        str(path.relative_to(machine.home)): path for path in machine.claude.rglob("*") if path.is_file()
    }
    assert {name: path.read_text() for name, path in files.items()} == ORIGINAL_FILES
    assert {path.stat().st_mode & 0o777 for path in files.values()} == {0o640}


def append_source(machine, path, text):
    machine.write_repo_file(path, (machine.repo / path).read_text() + text)


class Fleet:
    def __init__(self, create_machine, endpoint):
        self.create_machine, self.endpoint = create_machine, endpoint
        self.laptop, self.desk = self.machines = create_machine("laptop"), create_machine("desk")
        laptop = self.laptop
        self.remote = laptop.home.parent / "remote.git"
        laptop.run("git", "init", "-q", "--bare", self.remote)
        laptop.run_afleet("init", laptop.repo, "--machine", "laptop", "--remote", self.remote)
        for machine in self.machines:
            write_original_files(machine)
            for name in PROJECTS:
                machine.create_repository(name)
        for name in PROJECTS:
            flags = ["--test-first", "--priority", "1", "--domain", "software"] if name == "checkout" else []
            laptop.run_afleet("project", "add", name, laptop.home / "code" / name, *flags)
        append_source(
            laptop, "inventory/fleet.yaml", f"agents:\n  endpoints:\n    mock: {{url: {endpoint.url}}}\n"
        )
        laptop.write_repo_file("overlays/all/claude/commands/review.md", "The fleet's review command.\n")
        laptop.write_repo_file("overlays/all/settings.json", {"model": "sonnet"})
        laptop.commit()
        laptop.sync()
        for machine in (self.desk, create_machine("archive")):
            self.request_join(machine)
            laptop.run_afleet("machine", "approve", machine.name, "--yes")
        self.create_pending_secret()
        laptop.sync()
        self.desk.sync()

    def request_join(self, machine):
        machine.run_afleet("join", self.remote, machine.repo, "--machine", machine.name)

    def create_pending_secret(self):
        """Only `archive` can decrypt PENDING, so no rekey on laptop or desk resolves it."""
        self.laptop.write_repo_file(
            "overlays/restricted/secrets.yaml", {"files": {"~/.pending": "${secret:PENDING}"}}
        )
        self.add_overlay("restricted", ["archive"])
        self.laptop.run_afleet(
            "secret", "set", "PENDING", "--overlays", "restricted", input="restricted value"
        )
        self.add_overlay("restricted", ["laptop", "desk"])

    def add_overlay(self, overlay, names):
        path = self.laptop.repo / "inventory/machines.yaml"
        inventory = yaml.safe_load(path.read_text())
        for name in names:
            inventory["machines"][name]["overlays"] = [overlay]
        path.write_text(yaml.safe_dump(inventory))
        self.laptop.commit()

    def sync_all(self):
        for machine in (self.laptop, self.desk, self.laptop):
            machine.sync()
