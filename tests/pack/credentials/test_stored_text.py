"""Masking in stored mail, notes, handovers and imports, and the notice that their author receives."""

import json

import pytest

from afleet.pack.credentials import MASK, fingerprints, mask_credentials
from afleet.pack.paths import get_local_paths
from tests.mcp.helpers import connect_mcp_client
from tests.pack.credentials.forms import PASSWORDS
from tests.support.hooks import run_hook

PASSWORD = PASSWORDS[2]
VAULT_VALUE = "plain" + "-old-walrus"
SOURCE = "+cache_key = build_cache_key(user)\n+token = self.lexer.next_token()\nAdd basic rate-limiting"


def test_sender_is_notified_of_each_masked_line(machine):
    sent = machine.run_afleet("send", "operator", "--json", input=f"{SOURCE}\nDB_PASS={PASSWORD}")
    assert json.loads(sent.stdout)["text"] == f"{SOURCE}\nDB_PASS={MASK}"
    assert "on line 4" in sent.stderr
    assert machine.run_afleet("send", "operator", input=SOURCE).stderr == ""


@pytest.mark.slow
def test_masking_is_reported_to_cli_and_mcp_callers(machine, shop):
    text = f"passphrase: {PASSWORD}"
    assert MASK in machine.run_afleet("note", text, cwd=shop).stderr
    assert MASK in machine.run_afleet("decide", "Rotate it", "--why", text, cwd=shop).stderr
    with connect_mcp_client(machine, shop) as tools:
        assert MASK in tools("message", text=text, to="operator")
        assert MASK in tools("note", text=text)
        assert MASK not in tools("note", text=SOURCE)
    assert PASSWORD not in machine.run_afleet("history", "--json", cwd=shop).stdout


@pytest.mark.slow
def test_session_is_notified_once_of_its_masked_handover(machine, shop, start):
    session = start(machine, shop, "first")
    original = f"{SOURCE}\nmysql -p{PASSWORD}\n"
    session.file.write_text(original)
    [stopped] = run_hook(machine, "Stop", shop, session_id="first")
    assert "on line 4" in json.loads(stopped.stdout)["systemMessage"]
    assert "on line 4" in session.run_hook("UserPromptSubmit")
    session.run_hook("Stop")
    assert MASK not in session.run_hook("UserPromptSubmit")
    session.run_hook("SessionEnd")
    assert session.file.read_text() == original
    briefing = start(machine, shop, "second").told
    assert PASSWORD not in briefing
    assert "build_cache_key(user)" in briefing
    assert str(session.file) in briefing


@pytest.mark.slow
def test_vault_value_is_masked_after_set_and_after_a_deploy(machine, shop, start):
    machine.run_afleet("secret", "set", "NAS", input=VAULT_VALUE)
    assert machine.run_json("send", "operator", f"try {VAULT_VALUE}")["text"] == f"try {MASK}"
    path = machine.home / ".config/afleet" / fingerprints.FINGERPRINTS_FILE
    assert VAULT_VALUE not in path.read_text()
    path.unlink()  # as on a machine that did not set the secret
    machine.run_afleet("deploy", "--files-only")
    session = start(machine, shop, "first")
    session.run_hook("Stop", last_assistant_message=f"try {VAULT_VALUE}")
    assert machine.run_json("history", cwd=shop)[0]["answer"] == f"try {MASK}"


def test_fingerprints_cover_escaped_values_and_skip_user_names():
    fingerprints.add_values(get_local_paths().config, {"NAS": b'a "b" c/d e\n', "GITHUB_USER": b"octocat"})
    assert (
        mask_credentials('a "b" c/d e, a \\"b\\" c/d e, a%20%22b%22%20c%2Fd%20e') == f"{MASK}, {MASK}, {MASK}"
    )
    assert mask_credentials('octocat a "b" c/d f') == 'octocat a "b" c/d f'


def test_only_the_keys_of_a_multi_line_secret_are_masked():
    text = "first line\nb: 9f3kq81mz7" + "c4b6x2v5"
    fingerprints.add_values(get_local_paths().config, {"FILE": text.encode()})
    assert mask_credentials(text) == f"first line\nb: {MASK}"


@pytest.mark.slow
def test_import_masks_credentials_but_not_examples(machine):
    examples = f"The form is `postgresql://user:pass@host:port/name`.\n{SOURCE}\n"
    machine.write("old/global/reference/db.md", f"{examples}DB_PW={PASSWORD}\npassword = walrus\n")
    machine.write("old/global/reference/prod.env", "A=walrus\n")
    report = machine.run_afleet("import", machine.home / "old", "--no-vault").output
    [page] = (machine.repo / "layers").rglob("db.md")
    assert page.read_text() == f"{examples}DB_PW={MASK}\npassword = {MASK}\n"
    assert all(location in report for location in ("db.md:5", "db.md:6", "prod.env"))
    assert "walrus" not in machine.run_git("log", "-p")
