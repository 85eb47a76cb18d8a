"""A secret whose value is an ordinary word does not block every commit that has that word."""

import pytest

from afleet.pack.credentials import fingerprints
from afleet.repo.pre_commit_hook import list_committed_tokens

ORDINARY_LINES = ["We use grafana here.", '{"command": "grafana"}', "url: grafana://db.example/shop"]
LEAKING_LINES = [
    '"DB_PASSWORD": "grafana"',
    "The password for staging is grafana",
    "url: mysql://admin:grafana@db.example",
    "mysql -pgrafana",
    "curl -u admin:grafana db.example",
]


@pytest.mark.slow
def test_allowed_word_is_refused_only_as_a_credential(machine, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.home))
    machine.run_afleet("secret", "set", "DB_PASSWORD", input="grafana")
    machine.write_repo_file("notes.txt", "\n".join(ORDINARY_LINES))
    machine.run_git("add", "notes.txt")
    refusal = machine.run("git", "commit", "-m", "Add notes", cwd=machine.repo, expected_exit_code=1)
    assert "afleet secret allow-word WORD" in refusal.output

    assert (
        "hunter42" not in machine.run_afleet("secret", "allow-word", "hunter42", expected_exit_code=2).output
    )
    machine.run_afleet("secret", "allow-word", "mariadb", expected_exit_code=1)
    machine.run_afleet("secret", "allow-word", "grafana")
    fingerprints.add_values(str(machine.home / ".config/afleet"), {"A": b"grafana", "B": b"another-value"})
    machine.commit()
    machine.write_repo_file("leaks.txt", "\n".join(LEAKING_LINES))
    machine.run_git("add", "leaks.txt")
    machine.run_git("commit", "--no-verify", "-m", "Add leaks")
    leaks = [f"leaks.txt:{index + 1}" for index in range(len(LEAKING_LINES))]
    assert list_committed_tokens(str(machine.repo), ["HEAD~2..HEAD"]) == leaks

    machine.run_afleet("secret", "allow-word", "grafana", "--undo")
    assert "notes.txt:1" in list_committed_tokens(str(machine.repo), ["HEAD~2..HEAD"])
