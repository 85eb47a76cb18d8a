"""`afleet context` against the requests of the real Claude Code."""

import pytest

from tests.support.claude import run_session
from tests.support.mock_api import get_content_blocks

pytestmark = pytest.mark.slow

# The hook's two lines, and the client's heading above the instructions.
MAX_UNCOUNTED_BYTES = 600


def measure_first_request(machine, directory):
    request = next(request for request in run_session(machine, directory).requests if request.get("tools"))
    blocks = [block for message in request["messages"] for block in get_content_blocks(message)]
    return sum(len(block["text"].encode()) for block in blocks)


def format_page(size, **fields):
    front_matter = "".join(
        f"{name.replace('_model_', '-model-')}: {value}\n" for name, value in fields.items()
    )
    return (f"---\n{front_matter}---\n" if fields else "") + "é" * (size // 2) + "\n"


def test_context_cost_agrees_with_the_first_request(machine):
    shop = machine.add_project("shop", "--domain", "writing")
    machine.write(shop / ".git/info/exclude", "*\n")  # the request includes `git status`
    baseline_size = measure_first_request(machine, shop)

    for path, text in {
        "overlays/all/claude/CLAUDE.md.j2": "@~/notes.md `@ignored.md`\n<!-- "
        + "x" * 900
        + " -->\n"
        + "y" * 6000,
        "overlays/all/claude/rules/a/b.md": format_page(3000),
        "overlays/all/claude/rules/sql.md": format_page(2000, paths='["*.sql"]'),
        "overlays/all/claude/skills/long/SKILL.md": format_page(9000, description="z" * 2500),
        "overlays/all/claude/skills/hidden/SKILL.md": format_page(
            10, description="z" * 900, disable_model_invocation="true"
        ),
        "overlays/all/claude/commands/git/ship.md": format_page(900, description="z" * 700),
        "overlays/all/claude/agents/reviewer.md": format_page(900, name="reviewer", description="z" * 700),
        "layers/global/edited.md": "Short.\n",
        "layers/project/shop/own.md": format_page(1500),
    }.items():
        machine.write_repo_file(path, text)
    machine.run_afleet("deploy", "--files-only")
    for path, text in {
        "notes.md": format_page(2000) + "@notes.md @missing.md\n",
        ".claude/ignored.md": format_page(2000),
        ".claude/rules/fleet/edited.md": format_page(1000),
        ".claude/skills/own/SKILL.md": format_page(900, description="Mine", when_to_use="z" * 700),
        "dotfiles/rules/linked.md": format_page(4000),
        "code/CLAUDE.md": format_page(800),
        "code/shop/CLAUDE.md": format_page(2500),
        "code/shop/AGENTS.md": format_page(2500),
    }.items():
        machine.write(path, text)
    (machine.claude / "rules/linked").symlink_to(machine.home / "dotfiles/rules")

    cost = machine.run_json("context", "shop")
    actual_size = measure_first_request(machine, shop) - baseline_size
    predicted_size = cost["always"] + cost["projects"][0]["always"]
    print(f"predicted {predicted_size} bytes, sent {actual_size}")
    assert predicted_size > 25_000
    assert 0 <= actual_size - predicted_size <= MAX_UNCOUNTED_BYTES
    output = machine.run_afleet("context").stdout
    assert f"{cost['always']:,} bytes" in output
    assert "overlays/all/claude/CLAUDE.md.j2" in output
