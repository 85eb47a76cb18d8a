"""`afleet snapshot`, after the deployed hook has saved something."""

import json
import os
import stat

import pytest

from tests.support.hooks import run_hook
from tests.support.verdicts import check_command

pytestmark = pytest.mark.slow


def run_guarded(machine, project_directory, command):
    """Run the hook and then `command`, and return the hook's line for the model."""
    [result] = run_hook(
        machine, "PreToolUse", project_directory, tool_name="Bash", tool_input={"command": command}
    )
    reply = json.loads(result.stdout)["hookSpecificOutput"]
    assert "permissionDecision" not in reply
    machine.run("sh", "-c", command, cwd=project_directory)
    return reply["additionalContext"]


def test_saved_work_is_listed_shown_and_restored(machine):
    shop, blog = machine.add_project("shop"), machine.add_project("blog")
    machine.run_afleet("deploy", "--files-only")
    assert "No snapshots" in machine.run_afleet("snapshot", "list").stdout
    readme = machine.write(shop / "README.md", "edited")
    script = machine.write(shop / "bin/run", "script", 0o750)

    prediction = machine.run_afleet("guard", "check", "--cwd", shop, "git reset --hard")
    assert "would first save 1 file" in prediction.stdout
    assert machine.run_json("snapshot", "list") == []

    note = run_guarded(machine, shop, "git reset --hard && git clean -fd -e hunter2")
    [snapshot] = machine.run_json("snapshot", "list", "--project", "shop")
    assert snapshot["id"] in note
    assert "\n" not in note
    assert (snapshot["cause"], snapshot["content"]) == ("git reset, git clean", "2 files")
    assert "750" in machine.run_afleet("snapshot", "show", snapshot["id"][:4].upper()).stdout
    store = machine.state / "snapshots"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (store, *store.rglob("*"))} == {0o600, 0o700}

    def restore(*arguments, **options):
        return machine.run_afleet("snapshot", "restore", *arguments, **{"cwd": shop, **options}).output

    assert "--yes" in restore("latest", expected_exit_code=2)
    assert "no snapshot of" in restore("latest", "--yes", cwd=blog, expected_exit_code=1)
    assert "no file at missing" in restore("latest", "missing", "--yes", expected_exit_code=1)
    assert check_command(machine, shop, "afleet snapshot restore latest --yes")[0] == "pass"
    assert check_command(machine, blog, f"afleet snapshot restore {snapshot['id']} --yes")[0] == "deny"

    script.parent.symlink_to(blog)
    assert "not a directory" in restore("latest", "--yes", expected_exit_code=1)
    assert readme.read_text() == "# shop\n"
    restore("latest", "--to", machine.home / "copy")
    assert (machine.home / "copy/bin/run").read_text() == "script"
    script.parent.unlink()

    restore("latest", "bin", "--yes")
    assert (script.read_text(), stat.S_IMODE(script.stat().st_mode)) == ("script", 0o750)
    assert readme.read_text() == "# shop\n"
    readme.write_text("newer")
    assert "To undo" in restore(snapshot["id"], "--yes")
    assert readme.read_text() == "edited"
    restore("latest", "--yes")
    assert readme.read_text() == "newer"

    for path in (store / "objects").iterdir():
        os.truncate(path, 1)
    assert "damaged" in restore(snapshot["id"], "--yes", expected_exit_code=1)
    assert readme.read_text() == "newer"
