"""Helpers for tests that deploy to SSH hosts."""

import json

import testinfra

from tests.support.machine import BIN

NOTE_PATH = ".claude/note.md"
# A template that passes validation, which knows only this machine's facts.
FAILS_ON_SSH_HOSTS = "{% if 'afleet-sshd' in home %}{{ 1 // 0 }}{% endif %}"


def write_machine_inventory(machine, **entries):
    """List the laptop and `entries` in machines.yaml, and add the note. A string is the `ssh:` value."""
    machines = {name: {"ssh": entry} if isinstance(entry, str) else entry for name, entry in entries.items()}
    machine.write_repo_file(
        "inventory/machines.yaml", json.dumps({"machines": {"laptop": {}, **machines}}, indent=1)
    )
    machine.write_repo_file("overlays/all/claude/note.md", "first\n")


def add_operations(machine, code):
    """Append the pyinfra operations in `code` to deploy/site.py."""
    site_file = machine.repo / "deploy/site.py"
    imports = "from pyinfra import host\nfrom pyinfra.operations import files, server"
    site_file.write_text(f"{site_file.read_text()}\n{imports}\n{code}\n")


def run_stock_pyinfra(machine, *flags, repo=None, **options):
    repo = repo or machine.repo
    return machine.run(
        BIN / "pyinfra", repo / "inventory/hosts.py", repo / "deploy/site.py", *flags, **options
    )


def get_testinfra_host(host):
    """Return a testinfra host that reaches `host` through OpenSSH."""
    return testinfra.get_host(f"ssh://{host.name}", ssh_config=str(host.config), controlpersist=0)


def snapshot_mtimes(host):
    return {path: path.lstat().st_mtime_ns for path in (host.home, *host.home.rglob("*"))}
