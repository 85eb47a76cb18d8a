"""The names that users' scripts, fleet repos and deployed files refer to."""

import dataclasses
import inspect
import json
import sys

import pytest

from tests.compat.machines import Session
from tests.compat.release import read_released_file
from tests.support.github import TOKEN, MockGitHub
from tests.support.machine import BIN

HIDDEN_COMMANDS = (
    "seal",
    "finish",
    "converge",
    "ledger relay",
    "secret launch",
    "secret headers",
    "secret bridge",
    "secret check-commit",
)


def test_enroll_keeps_its_parameters_and_result_fields(machine, tmp_path):
    from afleet.health.enroll import enroll

    shop = machine.add_project("shop")
    machine.write_repo_file("kits/mine/branch.txt", "@@branch@@")
    options = {"branch": "trunk", "fleet_repo": str(machine.repo), "state": tmp_path / "state"}
    [file] = enroll(shop, "mine", dry_run=True, **options)
    assert (file.path, file.action, type(file.note)) == ("branch.txt", "create", str)
    assert not (shop / "branch.txt").exists()
    enroll(shop, "mine", **options)
    assert (shop / "branch.txt").read_text() == "trunk"


def test_tick_keeps_its_parameters_and_result_fields():
    from afleet.health.github import client
    from afleet.health.tick import tick

    with MockGitHub() as github:
        github.repo("me/shop", private=True).pull("Faster cart", days=9)
        [report] = tick(client(TOKEN, github.url), ["me/shop"], dry_run=True, summarise=lambda _: "Summary")
    [finding] = report.findings
    assert (report.repo, report.summary, report.clean, report.failed) == ("me/shop", "Summary", False, False)
    assert {"private", "unchecked", "switched_off", "issue", "issue_url", "issue_error"} <= set(
        dataclasses.asdict(report)
    )
    assert (finding.number, finding.title) == (1, "Faster cart")
    assert {"check", "url", "detail"} <= set(dataclasses.asdict(finding))
    inspect.signature(client).bind(TOKEN)


def test_triage_is_a_summarise_callback():
    from afleet.health.triage import Triage

    inspect.signature(Triage).bind("anthropic client", "github client")
    inspect.signature(Triage.__call__).bind("self", "report")


def test_released_entry_point_has_the_hidden_commands(new_machine):
    """An `afleet` script that an installer generated for the release imports this function."""
    machine = new_machine("laptop")
    script = "import sys; from afleet.cli.main import main; sys.exit(main())"
    for command in HIDDEN_COMMANDS:
        assert command in machine.run(sys.executable, "-c", script, *command.split(), "--help").stdout


@pytest.mark.slow
def test_fleet_repo_of_the_release_deploys_through_pyinfra(create_machine):
    machine = create_machine("laptop")
    machine.run_afleet("init", machine.repo, "--machine", "laptop")
    entry_points = ("inventory/hosts.py", "deploy/site.py")
    for path in entry_points:
        assert (machine.repo / path).read_text() == read_released_file(path)
    for name in ("shop", "blog"):
        machine.run_afleet("project", "add", name, machine.create_repository(name))
    machine.write_repo_file("overlays/all/claude/note.md", "deployed\n")
    machine.upgrade()
    machine.run(BIN / "pyinfra", *entry_points, "--yes", "--data", "files_only=true", cwd=machine.repo)
    assert (machine.claude / "note.md").read_text() == "deployed\n"
    assert not Session(machine, "shop", "guarded").is_write_allowed(machine.home / "code/blog/notes.md")


@pytest.mark.slow
def test_hook_commands_of_the_release_run_the_current_pack(create_machine):
    """A session that is open during the upgrade keeps the commands that it loaded at its start."""
    machine = create_machine("laptop")
    machine.run_afleet("init", machine.repo, "--machine", "laptop")
    for name in ("shop", "blog"):
        machine.run_afleet("project", "add", name, machine.create_repository(name))
    machine.write_repo_file("layers/project/shop/rules.md", "Prices are in cents.\n")
    machine.deploy()
    registered = (machine.plugin / "hooks/hooks.json").read_text()
    machine.upgrade()
    machine.deploy()
    machine.write(machine.plugin / "hooks/hooks.json", registered)
    machine.run_git("clean", "-fdxq", cwd=machine.home / "code/shop")
    session = Session(machine, "shop", "open")
    assert "Prices are in cents." in session.start()
    assert not session.is_write_allowed(machine.home / "code/blog/notes.md")
    # Users copy this path from docs/sessions.md into their own status line.
    status = json.dumps({"session_id": session.id, "cwd": str(session.directory)})
    script = machine.plugin / "pack/hooks/status_line_run.py"
    assert "shop" in machine.run(sys.executable, "-I", "-S", script, input=status).stdout
