"""The data-loss guard in the real Claude Code, in bypass mode, where nothing else would stop a call."""

import json

import pytest

from tests.support.claude import run_session
from tests.support.mock_api import make_tool_call

pytestmark = pytest.mark.slow


def test_session_discards_work_learns_of_the_snapshot_and_restores_it(machine):
    shop = machine.add_project("shop")
    machine.run_afleet("deploy", "--files-only")
    machine.write(shop / "README.md", "edited")
    machine.write(shop / "draft.py", "draft")
    thesis = machine.write("Documents/thesis.txt", "thesis")
    commands = [
        "git reset --hard && git clean -fd && ls && cat README.md",
        "rm -rf ~/Documents",
        "rm -rf .git",  # the client would approve this question by itself
        "afleet snapshot restore latest --yes",
    ]
    done = run_session(machine, shop, *(make_tool_call("Bash", command=command) for command in commands))
    discarded, refused, denied, restored = (result["content"] for result in done.results("main")[:4])
    assert "# shop" in discarded
    assert "thesis.txt" in refused
    assert "commits, branches and stashes" in denied
    assert "Restored 2 files" in restored
    assert [(shop / name).read_text() for name in ("README.md", "draft.py")] == ["edited", "draft"]
    assert thesis.exists()
    snapshot_id = machine.run_json("snapshot", "list")[-1]["id"]
    assert f"afleet snapshot restore {snapshot_id} --yes" in json.dumps(done.requests)
