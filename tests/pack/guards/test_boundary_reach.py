"""The boundary guard beyond Write and Edit: shell commands, MCP tools, whole trees and deployed copies."""

import os
import re

import pytest

from afleet.pack.projects import restore_case
from tests.support.hooks import read_registrations, run_hook
from tests.support.verdicts import check_command, check_tool_call, check_write


@pytest.mark.slow
def test_every_writing_tool_is_denied_only_outside_the_session_project(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.run_afleet("deploy", "--files-only")
    blog_file = str(blog / "README.md")
    shop_file = str(shop / "README.md")
    denied_calls = [
        ("Bash", {"command": "echo hi | tee ../blog/a"}),
        ("PowerShell", {"command": "Remove-Item ..\\blog\\README.md"}),
        ("Monitor", {"command": "touch ../blog/a"}),
        ("mcp__filesystem__write_file", {"path": blog_file, "content": ""}),
        ("mcp__filesystem__move_file", {"source": blog_file, "destination": str(machine.home / "a")}),
        ("mcp__files__deleteFiles", {"paths": [f"file://{blog_file}"]}),
        ("mcp__editor__edit_text_file_contents", {"files": [{"file_path": blog_file}]}),
        ("mcp__ide__create_new_file", {"projectPath": str(blog), "pathInProject": "a"}),
        ("mcp__git__git_commit", {"repo_path": str(blog), "message": "m"}),
        ("mcp__desktop__start_process", {"command": f"rm {blog_file}"}),
    ]
    allowed_calls = [
        ("mcp__filesystem__read_text_file", {"path": blog_file}),
        ("mcp__filesystem__edit_file", {"path": blog_file, "edits": [], "dryRun": True}),
        ("mcp__filesystem__write_file", {"path": shop_file, "content": blog_file}),
        ("mcp__files__copy_file", {"source": blog_file, "destination": shop_file}),
        ("mcp__github__create_or_update_file", {"owner": "me", "repo": "x", "path": ".mcp.json"}),
    ]
    matcher = read_registrations(machine)["PreToolUse"][0]["matcher"]
    for tool, arguments in denied_calls:
        verdict, reason = check_tool_call(machine, shop, tool, **arguments)
        assert re.search(matcher, tool), tool
        assert verdict == "deny", tool
        assert 'project "blog"' in reason, tool
        suggested_directory = re.search(r"started in (\S+) can", reason)[1]
        assert check_tool_call(machine, suggested_directory, tool, **arguments)[0] == "pass"
    for tool, arguments in allowed_calls:
        assert check_tool_call(machine, shop, tool, **arguments) == ("pass", ""), tool
    unguarded_tools = (
        "Glob",
        "TodoWrite",
        "WebFetch",
        "Agent",
        "mcp__filesystem__list_directory",
        "mcp__db__query",
    )
    assert [tool for tool in unguarded_tools if re.search(matcher, tool)] == []


@pytest.mark.slow
def test_only_recursive_changes_affect_nested_projects(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.add_project("lib", path="code/shop/vendor/lib")
    machine.run_git("worktree", "add", "-q", "--detach", machine.home / "trees/blog", cwd=blog)
    (shop / "link").symlink_to(blog)
    machine.run_afleet("deploy", "--files-only")
    assert 'contains project "lib"' in check_command(machine, shop, "rm -rf vendor")[1]
    assert 'contains project "blog"' in check_command(machine, shop, "mv ~/trees ~/old")[1]
    for command in ("rm -rf vendor/other", "git commit -am x", "npm install", "rm link", "rm -rf link"):
        assert check_command(machine, shop, command) == ("pass", ""), command


@pytest.mark.slow
def test_unknown_program_asks_unless_the_project_is_writable(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.run_git("config", "alias.mark", "tag -a", cwd=blog)
    machine.run_git("config", "--global", "alias.last", '!git log -1 --format="%h # %s"')
    machine.write(blog / "bin/test", "#!/usr/bin/env ruby\n").chmod(0o755)
    projects = {"shop": {"path": str(shop)}, "blog": {"path": str(blog), "may_write": ["shop"]}}
    machine.write_repo_file("inventory/projects.yaml", {"projects": projects})
    machine.run_afleet("deploy", "--files-only")
    verdict, reason = check_command(machine, shop, "../blog/bin/test")
    assert verdict == "ask"
    assert 'project "blog"' in reason
    assert check_command(machine, shop, "git -C ../blog mark v1")[0] == "deny"
    assert check_command(machine, shop, "git -C ../blog last")[0] == "pass"
    assert check_command(machine, blog, "cd ../shop && unheard-of")[0] == "pass"


def test_path_gets_the_letter_case_that_it_has_on_disk(tmp_path, monkeypatch):
    (tmp_path / "work/Shop").mkdir(parents=True)
    (tmp_path / "wORK").mkdir(exist_ok=True)
    is_case_sensitive = len(os.listdir(tmp_path)) == 2
    if is_case_sensitive:
        assert restore_case(f"{tmp_path}/Work") == f"{tmp_path}/Work"
        (tmp_path / "wORK").rmdir()
        existing_paths = {str(path).lower() for path in tmp_path.rglob("*")}
        monkeypatch.setattr(os.path, "lexists", lambda path: path.lower() in existing_paths)
    assert restore_case(f"{tmp_path}/Work/shop/New") == f"{tmp_path}/work/Shop/New"


@pytest.mark.slow
def test_denial_for_a_deployed_file_names_its_source(machine):
    shop = machine.add_project("shop")
    (machine.home / "dotfiles/claude").mkdir(parents=True)
    machine.claude.symlink_to("dotfiles/claude")
    sources = {
        machine.claude / "agents/é.md": machine.write_repo_file("overlays/all/claude/agents/é.md", "text\n"),
        machine.claude / "rules/fleet/mine.md": machine.write_repo_file("layers/global/mine.md", "text\n"),
        machine.claude / "rules/fleet/conduct.md": machine.repo / "layers/global/conduct.md",
        shop / ".claude/rules/fleet/a.md": machine.write_repo_file("layers/project/shop/a.md", "text\n"),
    }
    machine.run_afleet("deploy", "--files-only")
    for deployed_path, source in sources.items():
        verdict, reason = check_write(machine, shop, deployed_path)
        assert verdict == "deny"
        assert f" {source}, then run `afleet deploy`" in reason
        assert check_write(machine, shop, source)[0] == "ask"
        assert check_write(machine, shop, deployed_path.with_name("unmanaged.md"))[0] == "pass"
    assert check_command(machine, shop, "afleet deploy")[0] == "pass"
    assert "deployed copy" in check_command(machine, shop, "rm -r ~/.claude/agents")[1]


@pytest.mark.slow
def test_denial_gives_a_relative_source_path_without_a_local_fleet_repo(machine):
    machine.run_afleet("deploy", "--files-only")
    (machine.home / ".config/afleet/machine.json").unlink()
    reason = check_write(machine, machine.home, machine.claude / "rules/fleet/conduct.md")[1]
    assert "layers/global/conduct.md in the fleet repo" in reason


def test_guards_still_run_when_the_shell_analysis_crashes(machine):
    machine.run_afleet("deploy", "--files-only")
    machine.write(machine.plugin / "pack/shell/analyze.py", "raise ValueError\n")
    [result] = run_hook(
        machine, "PreToolUse", machine.home, tool_name="Bash", tool_input={"command": "afleet clear a"}
    )
    assert "failed in the shell analysis" in result.stdout
    assert '"deny"' in result.stdout
    assert check_write(machine, machine.home, "~/.bashrc")[0] == "ask"
