"""The stages that inject a failure, or use a feature that routine sessions do not."""

import html
import json
import re
import shutil
from contextlib import closing

from soak.expectations import create_marker
from soak.fleet import SECRET, map_in_parallel
from soak.frozen import NEXT_VERSION
from tests.support import claude, console
from tests.support.machine import require_program
from tests.support.mock_api import MockAPI, make_tool_call
from tests.support.waiting import wait_until

BLUEPRINT = """\
project: project-0
roles:
  writer: {charter: Write the plan., machine: laptop}
handoffs:
  - {from: writer, to: operator}
"""


class SkippedStageError(Exception):
    pass


def switch_off(fleet):
    """Take a machine offline whose last event is 200 days old."""
    home = fleet.syncing[min(1, len(fleet.syncing) - 1)]
    with home.shift_clock("-200d"):
        fleet.send(home)
    fleet.offline_homes.append(home)


def switch_on(fleet):
    home = fleet.offline_homes.pop()
    fleet.laptop.run_afleet("sync")
    wait_until(lambda: home.run_afleet("sync", "--unattended") and have_same_commit(home, fleet.laptop), 60)


def have_same_commit(*homes):
    return len({home.run_git("rev-parse", "HEAD") for home in homes}) == 1


def recover_lost_key(fleet):
    """Only the laptop could read the secret, so only the recovery key can bring it back."""
    laptop = fleet.laptop
    (laptop.home / ".config/afleet/keys/machine.key").unlink()
    laptop.run_afleet("secret", "get", SECRET, expected_exit_code=1)
    fleet.session(laptop, fleet.projects[1])
    laptop.run_afleet("machine", "key", "laptop")
    laptop.run_afleet("secret", "rekey", "--recovery-key", fleet.recovery_key)
    assert laptop.run_afleet("secret", "get", SECRET).stdout.strip() == fleet.secret
    laptop.run_afleet("sync")


def run_on_full_disk(fleet):
    if not fleet.has_tmpfs:
        raise SkippedStageError("mounting a tmpfs needs root")
    home = fleet.second_home
    directory = fleet.second_home.home / "code" / fleet.projects[0]
    settings = json.loads((fleet.laptop.repo / "overlays/all/settings.json").read_text())
    fleet.laptop.write_repo_file(
        "overlays/all/settings.json", settings | {"env": {"SOAK": create_marker("env")}}
    )
    fleet.laptop.commit()
    fleet.laptop.run_afleet("sync")
    with home.fill_disk():
        results = [fleet.send(home, expected_exit_code=None)]
        results += [
            home.run_afleet(*verb, expected_exit_code=None)
            for verb in (["sync"], ["deploy"], ["inbox"], ["history", "--all"])
        ]
        session = claude.run_session(
            home,
            directory,
            make_tool_call("Glob", pattern="*"),
            make_tool_call("Bash", command="ls"),
            "Done.",
        )
        fleet.expectations.sessions += 1
        fleet.expectations.check_hooks(home, session.hooks, session.results(), may_fail=True)
    for result in results:
        if "Traceback" in result.output or "hit a bug" in result.output or "repair" in result.output:
            fleet.expectations.record_fault(
                f"a full disk was taken for a bug or for damage: {result.args[4:]}: {result.output}"
            )
    home.run_afleet("sync")
    assert "SOAK" in home.settings["env"]


def run_with_wrong_clock(fleet):
    home = fleet.syncing[-1]
    for offset in ("+400d", "-400d"):
        with home.shift_clock(offset):
            fleet.session(home, fleet.projects[2])
            home.run_afleet("sync")


def upgrade_fleet(fleet):
    if not fleet.size.upgrade:
        raise SkippedStageError("only the full size installs a second afleet")
    laptop = fleet.laptop
    for home in (laptop, *fleet.syncing):
        directory = home.home / ".local/share/afleet/uv/bin"
        directory.mkdir(parents=True)
        (directory / "uv").symlink_to(require_program("uv"))
    wheel = shutil.copy(next(fleet.base.glob("next/*.whl")), laptop.repo)
    laptop.commit("Add the next afleet")
    laptop.run_afleet("upgrade", wheel)
    fleet.converge()
    for home in fleet.filter_online([laptop, *fleet.syncing]):
        assert NEXT_VERSION in home.run_afleet("--version").stdout, f"{home.name} did not upgrade"


def run_squad(fleet):
    laptop = fleet.laptop
    plan = create_marker("plan")
    laptop.write_repo_file("inventory/squads/solo.yaml", BLUEPRINT)
    laptop.commit()
    with MockAPI(
        {"write": [make_tool_call("Bash", command=f"afleet squad handoff {plan}"), "Handed on."]}
    ) as api:
        # A supervisor has none of a shell's ANTHROPIC_ variables.
        mock = claude.get_client_environment(api, fleet.base)
        laptop.edit_settings(lambda settings: settings.setdefault("env", {}).update(mock))
        try:
            laptop.run_afleet("squad", "up", "solo", "--task", "RUN:write")
            wait_until(lambda: plan in laptop.run_afleet("inbox", "--to", "operator", "--json").stdout, 120)
        finally:
            laptop.run_afleet("squad", "down", "solo")
            laptop.edit_settings(lambda settings: [settings["env"].pop(name) for name in mock])


def read_all_pages(browser, address):
    page = browser.get(address)
    more = re.search(r'href="([^"]+)" rel="next"', page.text)
    return page.text + (read_all_pages(browser, page.url.join(html.unescape(more[1]))) if more else "")


def browse_console(fleet):
    with console.start_console(fleet.laptop) as running, closing(console.sign_in(running)) as browser:
        assert browser.get("/").status_code == 200
        for page, names in (
            ("/machines", [home.name for home in fleet.homes]),
            ("/projects", fleet.projects),
        ):
            text = read_all_pages(browser, page)
            assert all(name in text for name in names), f"{page} is incomplete"


def check_boundary_guard(fleet):
    """Check that the hooks deny something: ones that do nothing would also never block a session."""
    project_directory, other_directory = (fleet.laptop.home / "code" / name for name in fleet.projects[:2])
    session = claude.run_session(
        fleet.laptop,
        project_directory,
        make_tool_call("Write", file_path=other_directory / "stray.md", content="x"),
    )
    fleet.expectations.sessions += 1
    assert session.results()[0].get("is_error")
    assert not (other_directory / "stray.md").exists()


def audit_fleet(fleet):
    """Once all have exchanged, every machine holds every message and handover."""
    _, note = fleet.session(fleet.laptop, fleet.projects[1])
    fleet.converge()
    for _ in range(2):
        map_in_parallel(lambda home: home.run_afleet("ledger", "sync"), [fleet.laptop, *fleet.syncing])
    fleet.laptop.run_afleet("deploy", *(home.name for home in fleet.ssh))
    map_in_parallel(fleet.expectations.check_mail, fleet.homes)
    map_in_parallel(fleet.expectations.check_handovers, fleet.homes)
    fleet.expectations.check_foreign()
    context = claude.run_session(
        fleet.second_home, fleet.second_home.home / "code" / fleet.projects[1], "Hello."
    ).sent()[0]
    fleet.expectations.sessions += 1
    assert note in context, "the next session, on another machine, was not given the handover"
