"""What the real Claude Code sends to the model from a deployed home."""

import json

import pytest

from tests.support.claude import run_session
from tests.support.mock_api import make_tool_call

pytestmark = pytest.mark.slow

DELEGATE = make_tool_call("Agent", description="Help", prompt="RUN:helper", run_in_background=False)


def find_first_request(requests, marker):
    return next((index for index, request in enumerate(requests) if marker in request), None)


def test_each_layer_arrives_only_once_it_is_needed(machine):
    shop = machine.add_project("shop")
    machine.write_repo_file("layers/global/mine.md", "GLOBAL_TEXT\n")
    machine.write_repo_file("layers/global/profile.md", "PROFILE_TEXT\n")
    machine.write_repo_file("layers/foundation/mine.md", "FOUNDATION_TEXT\n")
    machine.write_repo_file(
        "layers/domains/data/a.md", "\ufeff# Tables: large\r\nDOMAIN_TEXT `references/db.md`\r\n"
    )
    machine.write_repo_file(
        "layers/domains/data/sql.md", '\ufeff---\r\npaths: ["**/*.sql"]\r\n---\r\nPATH_TEXT\r\n'
    )
    machine.write_repo_file("layers/references/db.md", "# Databases\nREFERENCE_TEXT\n")
    machine.run_afleet("deploy", "--files-only")
    reference = machine.plugin / "references/db.md"

    # Manual mode, where a read that needs permission is denied.
    sent = run_session(
        machine,
        shop,
        make_tool_call("Skill", skill="fleet:data"),
        make_tool_call("Read", file_path=reference),
        make_tool_call("Read", file_path=machine.write(shop / "a.sql", "select 1")),
        make_tool_call("Skill", skill="fleet:references"),
        make_tool_call("Skill", skill="fleet:setup"),
        mode="manual",
    ).sent()
    expected = {
        "GLOBAL_TEXT": 0,
        "PROFILE_TEXT": 0,
        "FOUNDATION_TEXT": 0,
        "machine laptop": 0,
        "Tables: large": 0,
        f"DOMAIN_TEXT `{reference}`": 1,
        "REFERENCE_TEXT": 2,
        "PATH_TEXT": 3,
        "db.md`: Databases": 4,
        "afleet deploy --dry-run --diff": 5,
        "no profile yet": None,
    }
    assert {marker: find_first_request(sent, marker) for marker in expected} == expected


def test_a_projects_layer_arrives_once_in_that_project_and_nowhere_else(machine):
    shop = machine.add_project("shop", "--domain", "writing")
    outer = machine.add_project("outer")
    inner = machine.add_project("inner", path="code/outer/inner")
    machine.write_repo_file("layers/project/shop/own.md", "SHOP_TEXT\n")
    machine.write_repo_file(
        "layers/project/outer/own.md", "OUTER_TEXT\n" + "A long line.\n" * 1000 + "OUTER_END\n"
    )
    machine.run_afleet("deploy", "--files-only")
    trees = [machine.home / "tree", shop / ".claude/worktrees/a", shop / "beside"]
    for tree in trees:
        machine.run_git("worktree", "add", "-q", "--detach", tree, cwd=shop)
    (shop / "src").mkdir()

    def counts(request):
        return [
            request.count(text) for text in ("SHOP_TEXT", "One idea a paragraph", "OUTER_TEXT", "OUTER_END")
        ]

    expected = {directory: [1, 1, 0, 0] for directory in (shop / "src", *trees)} | {
        outer: [0, 0, 1, 1],
        inner: [0, 0, 0, 0],
    }
    sessions = {directory: run_session(machine, directory, DELEGATE) for directory in expected}
    for agent in ("main", "helper"):
        assert {directory: counts(run.sent(agent)[0]) for directory, run in sessions.items()} == expected

    resume = ["--resume", sessions[trees[0]].id]
    assert counts(run_session(machine, trees[0], flags=resume).sent()[0]) == [1, 1, 0, 0]
    run_session(machine, trees[0], flags=resume, prompt="/compact")
    assert counts(run_session(machine, trees[0], flags=resume).sent()[0]) == [1, 1, 0, 0]


def test_the_starter_offers_a_profile_and_adds_at_most_4000_bytes(machine):
    shop = machine.add_project("shop")
    bare = run_session(machine, shop).sent()[0]
    machine.run_afleet("deploy", "--files-only")
    deployed = run_session(machine, shop).sent()[0]
    assert "no profile yet" in deployed
    assert "fleet:software" in deployed
    # The scratch home's path is much longer than a real one.
    sizes = [len(text.replace(str(machine.home), "/home/someone").encode()) for text in (deployed, bare)]
    print(f"afleet adds {sizes[0] - sizes[1]} bytes")
    assert sizes[0] - sizes[1] <= 4000


def test_a_write_into_another_project_is_refused_and_a_broken_hook_blocks_nothing(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.write_repo_file("hooks/broken.sh", "#!/bin/sh\nexit 2\n")
    handlers = {event: [{"script": "broken.sh"}] for event in ("UserPromptSubmit", "PreToolUse")}
    machine.write_repo_file("hooks/hooks.yaml", {"handlers": handlers})
    machine.run_afleet("deploy", "--files-only")
    machine.write(machine.claude / "settings.json", "{ corrupt")
    (shop / "door").symlink_to(blog)

    run = run_session(
        machine,
        shop,
        make_tool_call("Write", file_path=shop / "own.txt", content="x"),
        make_tool_call("Write", file_path=blog / "new.txt", content="x"),
        make_tool_call("Read", file_path=blog / "README.md"),
        make_tool_call("Edit", file_path=blog / "README.md", old_string="blog", new_string="mine"),
        DELEGATE,
        helper=[make_tool_call("Write", file_path=shop / "door/new.txt", content="x")],
    )
    results = run.results()[:4] + run.results("helper")
    assert ['in project \\"blog' in json.dumps(result) for result in results] == [
        False,
        True,
        False,
        True,
        True,
    ]
    assert (shop / "own.txt").exists()
    assert machine.run_git("status", "--porcelain", cwd=blog) == ""
    assert any("broken.sh hook ended with exit status 2" in hook["stderr"] for hook in run.hooks)
