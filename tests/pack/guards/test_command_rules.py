"""The command guard: the operator's rules under `commands:` in hooks.yaml."""

import re

import pytest

from afleet.pack.guards.commands.guard import check_tool_call
from afleet.pack.guards.tools import compute_effects
from afleet.pack.hook_protocol import HookRequest
from afleet.repo import formats
from afleet.repo.command_rules import parse_command_rules
from afleet.repo.hooks import HOOKS
from tests.support.machine import CHECKOUT
from tests.support.verdicts import check_command

EXTRA_RULES = """
  - deny: git push --force|-f
  - ask: git push
  - ask: make * deploy
  - deny: helm uninstall -n=prod
"""
CASES = {
    "ask": [
        "terraform apply",
        "cd infra && sudo -E env A=1 /usr/local/bin/terraform -chdir=eu destroy -auto-approve",
        "bash -c 'timeout 60 tofu apply'",
        'tool=terraform; action=destroy; "$tool" $action',
        "terraform $(cat action.txt | sort)",
        "echo a | xargs kubectl -n shop delete pod",
        "kubectl delete pod a --context=dev",
        "kubectl delete pod a --dry-run=none",
        'kubectl --context "$UNSET_CONTEXT" delete pod a',
        "psql -c 'DROP  TABLE users'",
        "psql --command='select 1; truncate users'",
        "mysql -e'delete from users'",
        "echo 'drop table a;' | sudo -u postgres psql shop",
        "sql='DROP TABLE a'; psql shop <<EOF\n-- it's unused\n$sql;\nEOF",
        "bash -c \"sqlite3 a.db <<< 'drop/**/table a'\"",
        "psql -f drop.sql",
        "psql < drop.sql",
        "cat drop.sql | psql > log",
        "redis-cli -h cache FLUSHALL",
        "git -C ../a push origin $(git branch --show-current)",
        "make build deploy",
    ],
    "deny": [
        "kubectl delete pod a --context=prod-eu",
        "kubectl --context prod drain node1",
        "terraform apply; dropdb shop",
        "git push -uf origin",
        "helm -nprod uninstall shop",
        "helm uninstall shop -n prod",
    ],
    None: [
        "terraform plan -out apply",
        "terraform -chdir=apply plan",
        "echo terraform destroy",
        "grep -r 'kubectl delete' .",
        "git commit -m 'terraform destroy; dropdb shop'",
        "git --no-pager commit -m push",
        "git stash push",
        "git -C $UNSET_DIRECTORY status",
        "cat > notes.md <<EOF\nterraform destroy\nEOF",
        "kubectl auth can-i delete pods --context=prod",
        "kubectl get pod $UNSET_POD --context=prod",
        "kubectl delete pod a --dry-run=client",
        "psql -c \"select truncate(1.5), 'drop table a' -- drop table b\"",
        "psql -f truncate.sql",
        "echo 'drop table a' > notes; echo 'select 1' | psql",
        "echo 'drop table a' | grep psql; psql -l",
        "helm uninstall shop -n dev",
        "make build",
    ],
}


def uncomment_examples(text):
    """Return `text` with the commented `commands:` block enabled, as a user would edit it."""
    return re.sub(r"# commands:.*\n(#  .*\n)+", lambda block: re.sub(r"(?m)^# ", "", block[0]), text)


@pytest.mark.parametrize("expected", CASES)
def test_rules_match_the_parsed_command(tmp_path, expected):
    document = formats.parse_yaml(uncomment_examples((CHECKOUT / "hooks/hooks.yaml").read_text()).encode())
    document["commands"] += formats.parse_yaml(EXTRA_RULES.encode())
    assert list(HOOKS(document, ())) == []
    policy = {"commands": {"rules": parse_command_rules(document["commands"])}}
    config = {"places": {"home": str(tmp_path)}, "programs": {}, "policy": policy}
    (tmp_path / "drop.sql").write_text("BEGIN;\nDROP TABLE a;\n")
    decisions = {}
    for command in CASES[expected]:
        payload = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(tmp_path)}
        request = HookRequest("PreToolUse", payload, config)
        verdict = check_tool_call(compute_effects(request), request)
        decisions[command] = verdict and verdict[0]
    assert decisions == dict.fromkeys(CASES[expected], expected)


@pytest.mark.slow
def test_starter_examples_and_overlay_rules_are_deployed(machine):
    path = machine.repo / "hooks/hooks.yaml"
    machine.run_afleet("deploy", "--files-only")
    # Without rules, a guard that cannot be imported causes no warning.
    guard_module = machine.plugin / "pack/guards/commands/guard.py"
    source = guard_module.read_text()
    guard_module.write_text("raise ImportError\n")
    assert check_command(machine, machine.home, "terraform destroy") == ("pass", "")
    guard_module.write_text(source)

    path.write_text(uncomment_examples(path.read_text()))
    machine.write_repo_file("overlays/laptop/hooks/hooks.yaml", "commands:\n  - deny: terraform destroy\n")
    machine.run_afleet("deploy", "--files-only")
    output = machine.run_afleet("guard", "check", "terraform apply", expected_exit_code=1).stdout
    assert "commands guard: this command matches the operator's rule `ask: terraform|tofu" in output
    assert "It changes real infrastructure." in output
    assert check_command(machine, machine.home, "terraform destroy -var key=hunter2")[0] == "deny"
    [entry] = machine.run_json("guard", "log")
    assert (entry["guard"], entry["verdict"]) == ("commands", "deny")
    assert "`deny: terraform destroy`" in entry["reason"]
    assert "hunter2" not in str(entry)


@pytest.mark.slow
def test_rule_that_could_never_match_is_rejected_with_its_line(machine):
    messages_by_rule = {
        "dney: dropdb": 'Did you mean "deny"?',
        "{ask: a, deny: b}": "exactly one of",
        "reason: none": "exactly one of",
        "ask: [terraform, apply]": "a program and its arguments",
        "ask: /usr/bin/terraform": "without its directory",
        "deny: sudo terraform": 'the program that "sudo" runs',
        "deny: eval": "shell builtin",
        "ask: terraform apply | destroy": "on each side",
        "ask: terraform (apply|destroy)": "plain words",
        "deny: dropdb.": "plain words",
        "deny: \uff44ropdb": "plain words",
        "ask: psql -c 'drop table'": "no quotes",
        "ask: kubectl --context=a|b": "in each alternative",
        "{ask: kubectl, unless: [--context dev]}": "one argument",
        "{ask: psql, sql: [drop.*]}": "keywords",
    }
    rules = "".join(f"  - {rule}\n" for rule in messages_by_rule)
    machine.write_repo_file("hooks/hooks.yaml", "commands:\n" + rules)
    output = machine.run_afleet("deploy", "--files-only", expected_exit_code=1).output
    for line_number, message in enumerate(messages_by_rule.values(), start=2):
        assert re.search(rf"hooks/hooks.yaml:{line_number}: .*{re.escape(message)}", output), output
