"""Edits combined with uncommitted changes, unusual git configuration and write failures."""

import errno
import json
import resource
import signal
import sys

import pytest

pytestmark = pytest.mark.slow

MCP = {"mcpServers": {"docs": {"command": "docs", "env": {"TOKEN": "${secret:OLD}"}}}}


def append_line(path, line):
    path.write_text(path.read_text() + line + "\n")


def test_edit_commits_neither_staged_nor_unstaged_lines_of_its_file(fleet):
    laptop = fleet.laptop
    path = "inventory/projects.yaml"
    laptop.write_repo_file(path, "projects:\n  committed: {path: ~/a}\n")
    laptop.commit()
    append_line(laptop.repo / path, "  staged: {path: ~/b}")
    laptop.run_git("add", path)
    append_line(laptop.repo / path, "  unstaged: {path: ~/c}")
    laptop.run_afleet("project", "add", "added", "d")
    versions = [
        laptop.run_git("show", f"HEAD:{path}"),
        laptop.run_git("show", f":{path}"),
        (laptop.repo / path).read_text(),
    ]
    names = ("committed", "staged", "unstaged", "added")
    assert [[name for name in names if f" {name}:" in text] for text in versions] == [
        ["committed", "added"],
        ["committed", "staged", "added"],
        list(names),
    ]


def test_adopt_commits_only_its_own_keys_of_an_uncommitted_file(clean_machine):
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh")
    path = "overlays/all/settings.json"
    clean_machine.write_repo_file(path, {"cleanupPeriodDays": 9})
    clean_machine.write(".claude/settings.json", {"model": "opus"})
    clean_machine.run_afleet("adopt", "--yes")
    assert json.loads(clean_machine.run_git("show", f"HEAD:{path}")) == {"model": "opus"}
    assert json.loads((clean_machine.repo / path).read_text()) == {"cleanupPeriodDays": 9, "model": "opus"}


def test_edit_that_depends_on_uncommitted_work_is_left_uncommitted(fleet):
    laptop = fleet.laptop
    laptop.write_repo_file("overlays/work/claude/note.md", "draft\n")
    head = laptop.run_git("rev-parse", "HEAD")
    output = laptop.run_afleet("machine", "add", "tablet", "--overlay", "work").output
    assert "written but not committed" in output
    assert laptop.run_git("rev-parse", "HEAD") == head
    assert laptop.run_git("diff", "--cached") == ""
    assert "tablet" in laptop.run_git("diff")


def test_secret_in_use_cannot_be_removed(fleet):
    laptop = fleet.laptop
    path = laptop.write_repo_file("overlays/desktop/mcp.json", MCP)
    laptop.commit()
    before = laptop.read_repo_state()
    output = laptop.run_afleet("secret", "remove", "OLD", expected_exit_code=1).output
    assert "overlays/desktop/mcp.json" in output
    assert laptop.read_repo_state() == before
    path.unlink()
    assert "written but not committed" in laptop.run_afleet("secret", "remove", "OLD").output
    assert laptop.run_git("rev-parse", "HEAD") == before["head"]


def test_index_lock_of_another_process_blocks_the_edit(fleet):
    lock = fleet.laptop.write(fleet.laptop.repo / ".git/index.lock", "")
    before = fleet.laptop.read_repo_state()
    output = fleet.laptop.run_afleet("machine", "add", "tablet", expected_exit_code=1).output
    assert "another git process" in output
    assert fleet.laptop.list_temporary_files() == [lock]
    assert fleet.laptop.read_repo_state() == before


def test_write_that_exceeds_the_file_size_limit_changes_nothing(fleet):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    before = fleet.laptop.read_repo_state()
    fleet.laptop.run_afleet(
        "secret", "set", "OLD", input="x" * 9000, prepare=limit_file_size, expected_exit_code=1
    )
    assert fleet.laptop.read_repo_state() == before
    assert not fleet.laptop.list_temporary_files()


def test_full_disk_at_any_write_is_undone(fleet):
    laptop = fleet.laptop
    before = laptop.read_repo_state()

    def fail_after_writes(remaining_writes):
        def audit(event, arguments):
            nonlocal remaining_writes
            is_write = event == "open" and "w" in (arguments[1] or "") and isinstance(arguments[0], str)
            if is_write or event in ("os.rename", "os.link"):
                remaining_writes -= 1
                if remaining_writes < 0:
                    raise OSError(errno.ENOSPC, "No space left on device")

        return lambda: sys.addaudithook(audit)

    index = 0
    while laptop.run_afleet(
        "secret", "set", "OLD", input="new", prepare=fail_after_writes(index), expected_exit_code=None
    ).returncode:
        laptop.run_afleet("machine", "list")
        assert laptop.read_repo_state() == before, index
        assert not laptop.list_temporary_files(), index
        index += 1
    assert index > 8
    assert laptop.run_afleet("secret", "get", "OLD").output.strip() == "new"


@pytest.mark.parametrize("hook", ["exit 1", "! git rev-parse --quiet --verify HEAD"])
def test_failed_commit_of_init_leaves_nothing(clean_machine, hook):
    path = clean_machine.write("hooks/pre-commit", f"#!/bin/sh\n{hook}\n", 0o755)
    append_line(clean_machine.home / ".gitconfig", f"[core]\nhooksPath = {path.parent}")
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh", expected_exit_code=1)
    assert not clean_machine.repo.exists()
    assert not (clean_machine.home / ".config/afleet/machine.json").exists()
    path.unlink()
    assert (
        "Made the fleet repo"
        in clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh").output
    )


def test_clone_has_the_adopted_bytes_and_modes_under_any_git_configuration(clean_machine):
    ignore = clean_machine.write("ignore", "*.json\n*.yaml\n*.md\n.git*\nsecrets/\nbin/\n")
    attributes = clean_machine.write("attributes", "* text eol=crlf ident filter=upper\n")
    append_line(
        clean_machine.home / ".gitconfig",
        f"[core]\nexcludesFile = {ignore}\nattributesFile = {attributes}\nautocrlf = true\nsafecrlf = true\n"
        '[filter "upper"]\nclean = tr a-z A-Z\nsmudge = tr a-z A-Z\nrequired = true',
    )
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh")
    clean_machine.run_git("config", "core.fileMode", "false")
    skill = {
        "SKILL.md": b"---\nname: tool\ndescription: A tool\n---\nmixed\r\nline ends\n",
        "bin/run.sh": b"#!/bin/sh\n# $Id: kept $\n",
        "notes.txt": b"unix\n",
        ".gitignore": b"*.txt\n",
        ".gitattributes": b"*.txt text eol=crlf\n*.sh ident\n",
    }
    for name, data in skill.items():
        clean_machine.write(f".claude/skills/tool/{name}", data, 0o755 if name.endswith(".sh") else 0o644)
    clean_machine.run_afleet("adopt", "--yes")
    clean_machine.run_afleet("secret", "set", "KEY", input="value")
    assert clean_machine.run_git("status", "--porcelain", "--ignored") == ""

    other = type(clean_machine)("other", clean_machine.home.with_name("other"))
    clean_machine.run_git("clone", "-q", clean_machine.repo, other.repo)
    other.run_afleet("init", other.repo, "--machine", "fresh")
    other.run_afleet("deploy", "--files-only")
    assert {name: (other.claude / "skills/tool" / name).read_bytes() for name in skill} == skill
    assert (other.claude / "skills/tool/bin/run.sh").stat().st_mode & 0o100
    assert (other.repo / "secrets/KEY.age").read_bytes() == (
        clean_machine.repo / "secrets/KEY.age"
    ).read_bytes()


def test_global_filter_does_not_alter_a_repo_with_legacy_attributes(fleet):
    laptop = fleet.laptop
    desktop = fleet.desktop
    laptop.write_repo_file(".gitattributes", "* -text\n")
    laptop.commit()
    laptop.sync()
    desktop.sync()
    attributes = desktop.write("attributes", "* filter=upper\n")
    append_line(
        desktop.home / ".gitconfig",
        f'[core]\nattributesFile = {attributes}\n[filter "upper"]\nclean = tr a-z A-Z\nsmudge = tr a-z A-Z',
    )
    laptop.run_afleet("secret", "set", "NEW", input="new value")
    laptop.sync()
    desktop.write_repo_file("overlays/all/claude/note.md", "note\n")
    desktop.commit()
    assert "Merged" in desktop.sync()
    assert desktop.run_afleet("secret", "get", "NEW").output.strip() == "new value"
    desktop.run("rm", "-rf", desktop.repo)
    desktop.run_afleet("join", fleet.remote, desktop.repo)
    assert desktop.run_afleet("secret", "get", "NEW").output.strip() == "new value"
    assert (desktop.repo / "overlays/all/claude/note.md").read_text() == "note\n"


def test_filter_of_the_fleet_repo_itself_still_applies(fleet):
    laptop = fleet.laptop
    laptop.write_repo_file(".gitattributes", "* -text\n")
    for direction in ("clean", "smudge"):
        laptop.run_git("config", f"filter.rot13.{direction}", "tr a-z n-za-m")
    append_line(laptop.repo / ".gitattributes", "overlays/** filter=rot13")
    laptop.commit()
    laptop.write(".claude/commands/private.md", "private\n")
    laptop.run_afleet("adopt", "--yes")
    assert "+cevingr" in laptop.run_git("show")
    assert laptop.run_git("status", "--porcelain") == ""


def test_recovery_key_is_found_among_other_identities(fleet):
    laptop = fleet.laptop
    key_file = laptop.home / ".config/afleet/keys/machine.key"
    laptop.write("keys.txt", key_file.read_text() + (laptop.home / "afleet-recovery-key.txt").read_text())
    laptop.run_afleet("secret", "set", "THEIRS", "--machines", "desktop", input="value")
    laptop.run_afleet("secret", "rekey", "THEIRS", "--machines", "laptop", "--recovery-key", "keys.txt")
    assert laptop.run_afleet("secret", "get", "THEIRS").output.strip() == "value"
