"""The deployed Codex configuration, tested with the real client and a scripted model."""

import json

import pytest

from tests.support import codex
from tests.support.codex import make_patch_call, make_shell_call, run_session

pytestmark = pytest.mark.slow

USER_HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo MK_OWN_HOOK"}]}]}}


@pytest.fixture
def shop(machine):
    codex.install_codex(machine)
    machine.write_repo_file(
        "inventory/fleet.yaml", (machine.repo / "inventory/fleet.yaml").read_text() + "apps: [codex]\n"
    )
    # The Codex process that afleet starts to query trust also uses only the mock provider.
    with codex.serve_model(machine):
        return machine.add_project("shop")


def deploy_and_trust_hooks(machine):
    machine.run_afleet("deploy")
    machine.run_afleet("trust", "codex", "--yes")


def get_codex_hooks_finding(machine):
    findings = machine.run_json("doctor", expected_exit_code=None)
    return next(
        entry for entry in findings if "hooks" in entry["text"] and entry["text"].startswith("Codex ")
    )


def test_codex_loads_the_layers_in_addition_to_user_instructions(machine, shop):
    blog = machine.add_project("blog")
    machine.write(".codex/AGENTS.md", "MK_OWN\n")
    machine.write(shop / "AGENTS.md", "MK_SHOPS_OWN\n")
    machine.write_repo_file("layers/global/style.md", "MK_GLOBAL\n<!-- MK_COMMENT -->\n")
    machine.write_repo_file(
        "layers/project/shop/rules.md", "".join(f"MK_SHOP rule {n}.\n" for n in range(2000))
    )
    machine.write_repo_file(
        "overlays/all/claude/skills/mine/SKILL.md", "---\ndescription: Not: YAML: at all\n---\nx\n"
    )
    deploy_and_trust_hooks(machine)

    sent = run_session(machine, shop).sent
    for text in ("MK_OWN", "MK_SHOPS_OWN", "MK_GLOBAL", "- fleet-software:", "- mine:", "project shop."):
        assert text in sent
    assert sent.count("MK_SHOP rule") == 2000
    assert sent.count("MK_GLOBAL") == 1
    assert "MK_COMMENT" not in sent
    blog_request = run_session(machine, blog).sent
    assert "MK_GLOBAL" in blog_request
    assert "MK_SHOP" not in blog_request


def test_codex_denies_every_kind_of_write_into_another_project(machine, shop):
    blog = machine.add_project("blog")
    deploy_and_trust_hooks(machine)
    add = "*** Begin Patch\n*** Add File: new\n+x\n*** End Patch"
    before = machine.snapshot(".codex", ".local", ".cache", "code/shop")
    completed_session = run_session(
        machine,
        shop,
        make_shell_call(f"echo x > {blog}/new"),
        make_shell_call("touch new", workdir=blog),
        make_patch_call("*** Add File: ../blog/new", "+x"),
        make_patch_call(f"*** Update File: {blog}/README.md", "@@", "+x"),
        make_patch_call(f"*** Delete File: {blog}/README.md"),
        make_patch_call("*** Update File: README.md", "*** Move to: ../blog/new", "@@", "+x"),
        make_shell_call(f"true; cd {blog}; apply_patch <<'END'\n{add}\nEND"),
        make_patch_call("*** Add File: patched", "+*** Add File: ../blog/new"),
        make_shell_call("touch touched"),
    )
    assert ['is in project "blog"' in result for result in completed_session.results] == [True] * 7 + [
        False
    ] * 2
    assert machine.snapshot(".codex", ".local", ".cache", "code/shop") == before
    assert (shop / "patched").exists()
    assert (shop / "touched").exists()


def test_codex_denies_a_sensitive_write_that_needs_clearance(machine, shop):
    machine.add_project("blog")
    deploy_and_trust_hooks(machine)
    config_patch = make_patch_call("*** Add File: .codex/config.toml", "+# mine")
    completed_session = run_session(
        machine,
        shop,
        config_patch,
        make_shell_call("echo >> ~/.codex/config.toml"),
        make_shell_call("rm ~/.codex/hooks.json"),
        make_shell_call("afleet trust codex --revoke"),
        make_shell_call("echo >> ~/.codex/skills/fleet/fleet-software/SKILL.md"),
        make_shell_call("afleet allow blog"),
    )
    reasons = ["afleet clear"] * 3 + ["operator's decision", "deployed copy", "afleet allow blog --session"]
    assert [reason in result for reason, result in zip(reasons, completed_session.results, strict=True)] == [
        True
    ] * 6
    assert not (shop / ".codex").exists()


def test_handover_and_mail_work_from_inside_the_sandbox(machine, shop):
    machine.add_project("blog")
    deploy_and_trust_hooks(machine)
    machine.run_afleet("send", "shop", "MK_MAIL")
    commands = make_shell_call("afleet note --next MK_NEXT && cd / && afleet send blog MK_REQUEST")
    first = run_session(machine, shop, commands, "MK_ANSWER", sandbox="workspace-write")
    assert "MK_MAIL" in first.sent
    assert "exited with code 0" in first.results[0]

    [sent] = machine.run_json("inbox", "--project", "blog")
    assert (sent["from"], sent["text"]) == ("shop", "MK_REQUEST")
    second = run_session(machine, shop).sent
    assert "MK_NEXT" in second
    assert "MK_ANSWER" in second
    assert "unfinished" not in second
    assert not (machine.state / "hook-failures.log").exists()


def test_failing_test_without_output_allows_a_source_patch(machine, shop):
    app = machine.add_project("app", "--test-first")
    machine.write(app / "test.sh", "#!/bin/sh\nexit 1\n", 0o755)
    projects = machine.repo / "inventory/projects.yaml"
    projects.write_text(
        projects.read_text().replace("test_first: true", "test_first: true\n    test_command: ./test.sh")
    )
    deploy_and_trust_hooks(machine)
    edit = make_patch_call("*** Add File: main.py", "+x = 1")
    results = run_session(machine, app, edit, make_shell_call("./test.sh"), edit).results
    assert "test-first" in results[0]
    assert "Success" in results[2]


def test_trust_needs_consent_covers_only_our_hooks_and_survives_deploys(machine, shop):
    machine.write(".codex/hooks.json", USER_HOOKS)
    machine.run_afleet("deploy")
    assert "--yes" in machine.run_afleet("trust", "codex", expected_exit_code=2).output
    assert "not trusted yet" in get_codex_hooks_finding(machine)["text"]
    assert "not trusted yet" in machine.run_afleet("status", expected_exit_code=1).stdout
    machine.run_afleet("trust", "codex", "--yes")
    machine.run_afleet("status")

    machine.add_project("blog")
    machine.write_repo_file("layers/project/shop/rules.md", "MK_SHOP\n")
    machine.write_repo_file("hooks/hooks.yaml", "guards: {secrets: {enabled: false}}\n")
    machine.run_afleet("deploy")
    assert get_codex_hooks_finding(machine)["level"] == "ok"
    sent = run_session(machine, shop).sent
    assert "MK_SHOP" in sent
    assert "MK_OWN_HOOK" not in sent

    # Codex identifies a hook by its position in the file.
    hooks = json.loads((machine.home / ".codex/hooks.json").read_text())
    hooks["hooks"]["PreToolUse"].insert(0, USER_HOOKS["hooks"]["SessionStart"][0])
    machine.write(".codex/hooks.json", hooks)
    assert "renew" in get_codex_hooks_finding(machine)["text"]
    assert "Trusted" in machine.run_afleet("trust", "codex", "--yes").output
    machine.run_afleet("trust", "codex", "--revoke")
    assert "MK_SHOP" not in run_session(machine, shop).sent


def test_agents_md_linked_to_claude_md_is_not_modified(machine, shop):
    user_file = machine.write(".claude/CLAUDE.md", "MK_OWN\n")
    (machine.home / ".codex/AGENTS.md").symlink_to(user_file)
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "MK_OWN\n")
    machine.write_repo_file("layers/global/style.md", "MK_GLOBAL\n")
    deploy_and_trust_hooks(machine)
    machine.run_afleet("status")
    sent = run_session(machine, shop).sent
    assert user_file.read_text() == "MK_OWN\n"
    assert "MK_OWN" in sent
    assert sent.count("MK_GLOBAL") == 1
