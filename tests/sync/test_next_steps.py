"""Each command's printed "Next:" line, followed literally, gives its result on both machines."""

import re
import shlex

import pytest

pytestmark = pytest.mark.slow


def run_and_follow(machine, *arguments, other=None, **options):
    """Run afleet, then each command in its "Next:" line. Return the output of the last command.

    A command runs on `other` if the line says "there" or "on a machine" after it.
    """
    output = machine.run_afleet(*arguments, **options).stdout
    [line] = re.findall(r"Next: (.+)", output)
    steps = re.findall(r"`afleet (.+?)`( there| on a machine)?", line) or [(line.removeprefix("afleet "), "")]
    for command, location in steps:
        words = shlex.split(command)
        confirmation = ["--yes"] if words[:2] == ["machine", "approve"] else []  # there is no terminal
        output = (other if location else machine).run_afleet(*words, *confirmation).stdout
    return output


def test_next_lines_carry_each_change_to_a_sync_only_machine(clean_machine, new_machine, tmp_path):
    laptop, desk = clean_machine, new_machine("desk")
    remote = tmp_path / "the remote.git"
    laptop.run("git", "init", "-q", "--bare", remote)

    def change_fleet(*arguments, **options):
        run_and_follow(laptop, *arguments, **options)
        assert laptop.run_git("rev-parse", "main", cwd=remote) == laptop.run_git("rev-parse", "HEAD")

    run_and_follow(laptop, "init", laptop.repo, "--machine", "laptop", "--remote", remote)
    assert laptop.plugin.is_dir()
    assert "Asked to join" in run_and_follow(laptop, "machine", "add", "desk", other=desk)
    run_and_follow(desk, "join", remote, "--machine", "desk", other=laptop)
    assert desk.plugin.is_dir()

    for machine in (laptop, desk):
        machine.run("git", "init", "-q", "code/shop")
    layers = [machine.home / "code/shop/.claude/rules/fleet" for machine in (laptop, desk)]
    laptop.write(".claude/commands/review.md", "Review it.\n")
    laptop.write("old/registry.md", "# Registry\n")
    laptop.write("old/global/CLAUDE.md", "# Rules\nPrefer tabs.\n")
    change_fleet("project", "add", "shop", "code/shop", "--domain", "software")
    change_fleet("secret", "set", "TOKEN", "--machines", "laptop", input="value")
    change_fleet("secret", "rekey", "TOKEN", "--machines", "laptop,desk")
    change_fleet("adopt", "commands/review.md", "--overlay", "all", "--yes")
    change_fleet("import", laptop.home / "old")
    desk.run_afleet("sync", "--unattended")  # as its timer does
    assert all(list(layer.rglob("*.md")) for layer in layers)
    for machine in (laptop, desk):
        assert machine.run_afleet("secret", "get", "TOKEN").stdout == "value"
        assert (machine.claude / "commands/review.md").read_text() == "Review it.\n"
        assert any("Prefer tabs." in path.read_text() for path in machine.claude.rglob("*.md"))

    change_fleet("project", "remove", "shop", "--yes")
    change_fleet("secret", "remove", "TOKEN")
    desk.run_afleet("sync", "--unattended")
    assert not any(list(layer.rglob("*.md")) for layer in layers)
    assert not (desk.repo / "secrets/TOKEN.age").exists()

    change_fleet("machine", "remove", "desk", "--yes")
    assert "was removed" in desk.run_afleet("sync", "--unattended", expected_exit_code=1).stdout
