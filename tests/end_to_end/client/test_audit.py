"""In the real Claude Code, the audit skill's commands give the evidence for each planted problem."""

import shlex

import pytest

from tests.support.claude import run_prompted_session
from tests.support.mock_api import make_tool_call
from tests.support.skill_commands import list_skill_commands

PLANTED_FILES = {
    "layers/global/tools.md": "Release on the machine buildbox.\nUse npm.\nNever run terraform destroy.\n",
    "layers/domains/web/SKILL.md.j2": "---\ndescription: Web work\n---\nUse pnpm, never npm.\n",
    "layers/project/shop/schema.md": "| column | text |\n" * 1000,
    "overlays/all/settings.json": {"permissions": {"allow": ["Bash(terraform *)"]}},
}
# Each command of the skill, with the text that its output must have.
EXPECTED_OUTPUT = {
    "afleet context --all": ["layers/global/tools.md", "project shop  18,"],
    "afleet context PROJECT --all": ["layers/project/shop/schema.md"],
    "afleet check": ["0 errors"],
    "afleet status": ["laptop: up to date"],
    "afleet doctor": ["The hooks run"],
    "afleet guard log": ["No guard has refused"],
    "git -C REPO ls-files layers overlays hooks": list(PLANTED_FILES),
    "afleet project list": ["~/code/shop"],
    "afleet machine list": ["laptop"],
    "git -C REPO log -1 --format=%as -- FILE": ["20"],
    "afleet history QUESTION --all": ["We moved from npm to pnpm"],
    "afleet guard check COMMAND --cwd DIR": ["allow for"],
    "afleet guard check PATH --tool Read": ["deny for", "secrets guard"],
    "afleet context": ["Not counted"],
}


@pytest.mark.slow
def test_audit_commands_show_the_planted_problems(machine):
    shop = machine.add_project("shop")
    for path, content in PLANTED_FILES.items():
        machine.write_repo_file(path, content)
    machine.commit()
    machine.run_afleet("deploy")
    machine.run_afleet("decide", "We moved from npm to pnpm", cwd=shop)
    values = {
        "REPO": machine.repo,
        "PROJECT": "shop",
        "DIR": shop,
        "FILE": "layers/global/tools.md",
        "PATH": machine.write(".aws/credentials", "[default]\n"),
        "QUESTION": "npm",
        "COMMAND": "terraform destroy",
    }
    commands = {command.text: command for command in list_skill_commands() if "/audit/" in command.source}
    assert commands.keys() == EXPECTED_OUTPUT.keys()
    quoted_values = {name: shlex.quote(str(value)) for name, value in values.items()}
    steps = [make_tool_call("Bash", command=command.format(**quoted_values)) for command in commands.values()]
    prompted_commands = []

    def answer_prompt(request):
        prompted_commands.append(request["input"]["command"])
        return "allow"

    session = run_prompted_session(
        machine, shop, answer_prompt, {"main": steps}, mode="manual", prompt="/fleet:audit RUN:main"
    )
    assert "Auditing the setup" in session.sent()[0]
    assert [command for command in prompted_commands if command.startswith("afleet")] == []
    for text, result in zip(commands, session.results(), strict=True):
        for expected in EXPECTED_OUTPUT[text]:
            assert expected in str(result["content"]), text
    assert machine.run_git("status", "--porcelain") == ""
