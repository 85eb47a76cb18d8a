"""Helpers that several transaction tests share."""

import re


def commit_note(machine, name, text="note\n"):
    """Commit a Markdown file with `name` as the commit subject, and return the commit id."""
    machine.write_repo_file(f"overlays/all/claude/{name}.md", text)
    machine.commit(name)
    return machine.run_git("rev-parse", "HEAD")


def list_remote_subjects(fleet):
    return fleet.laptop.run_git("log", "--format=%s", "main", cwd=fleet.remote).splitlines()


def run_advised_command(machine, output):
    """Run the first git command that `output` quotes."""
    machine.run("sh", "-c", re.search(r"`(git -C [^`]+)`", output)[1])
