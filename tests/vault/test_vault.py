"""Storing, reading and rekeying secrets."""

import os

import pytest

from afleet.pack.errors import AfleetError
from afleet.secrets.service import strip_typed_line
from afleet.vault import cipher, keys
from tests.support.machine import require_program
from tests.vault.helpers import (
    MACHINE_KEY_PATH,
    MARKER,
    ROTATED_MARKER,
    contains_marker,
    deploy_files,
    flip_bit,
    get_secret,
    set_secret,
)

GITHUB_TOKEN = "ghp_" + "a1B2c3D4e5" * 4


@pytest.mark.slow
def test_age_decrypts_a_secret_with_the_machine_or_recovery_key(machine):
    output = set_secret(machine, "api-key", MARKER + "\n").output
    recovery = machine.home / "afleet-recovery-key.txt"
    assert str(recovery) in output
    assert "AGE-SECRET" not in output
    for key in (machine.home / MACHINE_KEY_PATH, recovery):
        assert key.stat().st_mode & 0o777 == 0o600
        assert (
            machine.run(require_program("age"), "-d", "-i", key, machine.repo / "secrets/api-key.age").stdout
            == MARKER
        )
    assert machine.run_git("status", "--porcelain") == ""
    assert get_secret(machine, "api-key").stdout == MARKER
    process = machine.run_afleet(
        "secret",
        "exec",
        "api-key",
        "B=api-key",
        "--",
        "sh",
        "-c",
        "echo $API_KEY $B; exit 7",
        expected_exit_code=7,
    )
    assert process.stdout.split() == [MARKER, MARKER]
    assert "Move it off this machine" in machine.run_afleet("doctor", expected_exit_code=None).output


@pytest.mark.slow
def test_rejected_secret_commands_change_nothing(machine):
    set_secret(machine, "KEY")
    head = machine.run_git("rev-parse", "HEAD")
    session = {"CLAUDECODE": "1"}
    failures = {
        "transcript": get_secret(machine, "KEY", env=session, expected_exit_code=1),
        "of your own": machine.run_afleet(
            "secret", "headers", "/", "A:{afleet-secret:KEY}", env=session, expected_exit_code=1
        ),
        "on stdin": set_secret(machine, "KEY", "", MARKER, expected_exit_code=2),
        "empty": set_secret(machine, "KEY", "\n", expected_exit_code=2),
        "over 1 MB": set_secret(machine, "KEY", "x" * 2**21, expected_exit_code=2),
        "name is up to": set_secret(machine, "../KEY", expected_exit_code=2),
        "letter case": set_secret(machine, "key", expected_exit_code=1),
        'Did you mean "laptop"': set_secret(
            machine, "KEY", MARKER, "--machines", "labtop", expected_exit_code=1
        ),
    }
    for expected, process in failures.items():
        assert expected in process.output
        assert not contains_marker(process.output)
    assert machine.run_git("rev-parse", "HEAD") == head


def test_only_a_single_line_value_is_stripped():
    assert {strip_typed_line(typed) for typed in (b"a b", b"a b\n", b"\xef\xbb\xbfa b\r\n\r\n")} == {b"a b"}
    for value in (b"one\ntwo\n", b"\xff\x01\n"):
        assert strip_typed_line(value) == value


def test_bit_flip_in_any_byte_fails_decryption():
    ciphertext = cipher.encrypt_value(os.urandom(40), {"me": keys.ensure_machine_key()})
    key = keys.load_machine_key()
    for index, byte in enumerate(ciphertext):
        with pytest.raises(AfleetError):
            cipher.decrypt_value(
                ciphertext[:index] + bytes([byte ^ (1 << index % 8)]) + ciphertext[index + 1 :], [key], "file"
            )


@pytest.mark.slow
def test_a_machine_outside_the_scope_cannot_decrypt_until_another_rekeys(machine, desktop):
    set_secret(machine, "KEY", MARKER, "--machines", "laptop")
    assert "not encrypted to this machine" in get_secret(desktop, "KEY", expected_exit_code=1).output
    desktop.run(
        require_program("age"),
        "-d",
        "-i",
        MACHINE_KEY_PATH,
        machine.repo / "secrets/KEY.age",
        expected_exit_code=1,
    )

    set_secret(machine, "KEY", ROTATED_MARKER)
    assert machine.run_json("secret", "list")[0]["readers"] == ["laptop"]
    rekey_process = desktop.run_afleet("secret", "rekey", "KEY", "--overlays", "all", expected_exit_code=1)
    assert "`afleet secret rekey` on laptop" in rekey_process.output
    assert desktop.run_json("secret", "list")[0]["state"] == "pending"
    machine.run_afleet("secret", "rekey")
    assert get_secret(desktop, "KEY").stdout == ROTATED_MARKER


@pytest.mark.slow
def test_damaged_secret_aborts_commands_before_any_change(machine, desktop):
    for name in "AB":
        set_secret(machine, name, MARKER, "--machines", "laptop")
    flip_bit(machine.repo / "secrets/B.age")
    before = machine.run_git("status", "--porcelain"), machine.run_git("rev-parse", "HEAD")
    assert (
        "B.age is damaged"
        in machine.run_afleet("secret", "rekey", "A", "--overlays", "all", expected_exit_code=1).output
    )
    assert (machine.run_git("status", "--porcelain"), machine.run_git("rev-parse", "HEAD")) == before
    assert get_secret(machine, "B", expected_exit_code=1).stdout == ""
    assert "secrets/B.age" in deploy_files(machine, expected_exit_code=1).output
    set_secret(machine, "B", ROTATED_MARKER)
    assert get_secret(machine, "B").stdout == ROTATED_MARKER


@pytest.mark.slow
def test_recovery_key_restores_access_after_key_loss(machine):
    set_secret(machine, "KEY")
    (machine.home / MACHINE_KEY_PATH).unlink()
    assert "--recovery-key" in machine.run_afleet("machine", "key", "laptop").output
    machine.run_afleet("secret", "rekey", "--recovery-key", "afleet-recovery-key.txt")
    assert get_secret(machine, "KEY").stdout == MARKER


@pytest.mark.slow
def test_machine_removal_marks_its_secrets_for_replacement(machine, desktop):
    set_secret(machine, "SHARED", MARKER, "--machines", "laptop,desktop")
    set_secret(machine, "MINE", MARKER, "--machines", "laptop")
    output = machine.run_afleet("machine", "remove", "desktop").output
    assert "afleet secret set SHARED" in output
    assert "MINE" not in output
    get_secret(desktop, "SHARED", expected_exit_code=1)
    assert [secret["state"] for secret in machine.run_json("secret", "list")] == ["ok", "replace"]
    set_secret(machine, "SHARED", ROTATED_MARKER)
    machine.run_afleet("secret", "remove", "MINE")
    assert [(secret["machines"], secret["state"]) for secret in machine.run_json("secret", "list")] == [
        (["laptop"], "ok")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "text"), [("notes.md", GITHUB_TOKEN), ("secrets/KEY.age", MARKER), ("secrets/KEY.txt", MARKER)]
)
def test_the_git_hook_refuses_plaintext(machine, path, text):
    machine.write_repo_file(path, text + "\n")
    machine.run_git("add", "-A")
    output = machine.run("git", "commit", "-m", "Oops", cwd=machine.repo, expected_exit_code=1).output
    assert path in output
    assert text not in output


def test_init_keeps_the_users_own_git_hook(machine):
    hook = machine.write_repo_file(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    assert "your own pre-commit hook" in machine.run_afleet("init", machine.repo).output
    assert hook.read_text() == "#!/bin/sh\n"


@pytest.mark.slow
def test_scope_that_excludes_a_machine_which_needs_the_secret_is_refused(machine):
    machine.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, desk: {}}\n")
    machine.run_afleet("secret", "set", "TOKEN", input="value")
    server = {"command": "db", "env": {"TOKEN": "${secret:TOKEN}"}}
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"db": server}})
    machine.commit()
    head = machine.run_git("rev-parse", "HEAD")
    for verb in ("rekey", "set"):
        arguments = ("secret", verb, "TOKEN", "--machines", "laptop")
        output = machine.run_afleet(*arguments, input="other", expected_exit_code=1).stderr
        assert 'not scoped to machine "desk"' in output
    assert machine.run_git("rev-parse", "HEAD") == head
    machine.run_git("mv", "overlays/all", "overlays/laptop")
    machine.commit()
    machine.run_afleet("secret", "rekey", "TOKEN", "--machines", "laptop")
