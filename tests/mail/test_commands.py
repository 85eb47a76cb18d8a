"""`afleet send`, `inbox` and the commands that mark messages."""

import pytest

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
IN_SESSION = {"CLAUDE_CODE_SESSION_ID": "s1"}


def test_mail_is_listed_only_for_its_project(machine_with_projects):
    machine = machine_with_projects
    low_priority_message = machine.run_json("send", "Blog", "later", "--priority", "low", cwd=machine.shop)
    machine.run_afleet("send", "blog", "--priority", "urgent", input=f"use {TOKEN}\n")
    inbox = machine.run_json("inbox", cwd=machine.blog)
    assert [(message["from"], message["to"], message["text"], message["state"]) for message in inbox] == [
        ("operator", "blog", "use [masked]\n", "stored"),
        ("shop", "blog", "later", "stored"),
    ]
    assert machine.run_json("inbox", "--project", "shop") == []
    assert machine.run_json("inbox", "--sent", cwd=machine.shop) == [low_priority_message]
    assert [path.name for path in machine.blog.iterdir()] == ["README.md"]
    assert not any(TOKEN.encode() in path.read_bytes() for path in machine.state.rglob("*") if path.is_file())


def test_unknown_address_is_refused(machine_with_projects):
    result = machine_with_projects.run_afleet("send", "blgo", "hi", expected_exit_code=1)
    assert 'Did you mean "blog"?' in result.stderr
    assert machine_with_projects.run_json("inbox") == []


def test_ambiguous_address_needs_its_kind(machine_with_projects):
    machine = machine_with_projects
    machine.add_project("laptop")
    result = machine.run_afleet("send", "laptop", "hi", expected_exit_code=1)
    assert "project:laptop or machine:laptop" in result.stderr
    machine.run_afleet("send", "machine:laptop", "hi")
    assert [message["to_address"] for message in machine.run_json("inbox")] == ["machine:laptop"]


def test_text_must_be_between_one_character_and_256_kb(machine_with_projects):
    machine = machine_with_projects
    text = "é" * (128 * 1024)
    result = machine.run_afleet("send", "blog", "-", input=text + "x", expected_exit_code=1)
    assert "over 256 KB" in result.stderr
    assert "empty" in machine.run_afleet("send", "blog", " ", expected_exit_code=2).stderr
    machine.run_afleet("send", "blog", "-", input=text)
    assert [message["text"] for message in machine.run_json("inbox")] == [text]


def test_idempotency_key_stores_one_message(machine_with_projects):
    machine = machine_with_projects
    for expected in ("is stored", "was already stored"):
        assert expected in machine.run_afleet("send", "blog", "hi", "--key", "k").stdout
    result = machine.run_afleet("send", "blog", "other", "--key", "k", expected_exit_code=1)
    assert "Use a new key" in result.stderr
    assert len(machine.run_json("inbox")) == 1


@pytest.mark.slow
def test_thread_goes_from_reply_to_closed(machine_with_projects):
    machine = machine_with_projects
    message_id = machine.run_json("send", "blog", "Link to us", cwd=machine.shop)["id"]
    result = machine.run_afleet("ack", message_id, cwd=machine.shop, env=IN_SESSION, expected_exit_code=1)
    assert "is for project:blog" in result.stderr
    answer = machine.run_json("reply", message_id[:6], "Will do", cwd=machine.blog, env=IN_SESSION)
    assert (answer["to"], answer["thread"]) == ("shop", message_id)
    output = machine.run_afleet("inbox", answer["id"], "--thread").stdout
    question_offset = output.index("acknowledged by blog on laptop (session s1).\n> Link to us")
    assert question_offset < output.index("> Will do")

    assert "No message" in machine.run_afleet("done", message_id, "zzzz", expected_exit_code=1).stderr
    assert machine.run_json("inbox", message_id)[0]["state"] == "acknowledged"
    machine.run_afleet("done", message_id)
    machine.run_afleet("dismiss", answer["id"])
    assert machine.run_json("inbox") == []
    assert [message["state"] for message in machine.run_json("inbox", "--all")] == ["done", "dismissed"]


@pytest.mark.slow
def test_mail_of_a_removed_machine_stays_accessible_without_replies(machine, second_machine):
    message_id = machine.run_json("send", "desk", "Are you there?")["id"]
    machine.run_afleet("machine", "remove", "desk")
    assert (
        "no longer in the fleet"
        in machine.run_afleet("reply", message_id, "Hello?", expected_exit_code=1).stderr
    )
    assert [message["id"] for message in machine.run_json("inbox", "--to", "desk")] == [message_id]
    machine.run_afleet("dismiss", message_id)


@pytest.mark.parametrize(
    "command",
    [
        "printf '+caf\\351' | afleet send blog -",
        "printf '+caf\\351' | afleet reply 1234abcd -",
        "printf '+caf\\351' | afleet note -",
        "printf '+caf\\351' | afleet decide -",
        "afleet send blog $(printf '+caf\\351')",
        "afleet decide text --why $(printf '+caf\\351')",
    ],
)
def test_text_that_is_not_utf8_is_refused(machine_with_projects, command):
    result = machine_with_projects.run(
        "sh", "-c", command, cwd=machine_with_projects.shop, expected_exit_code=1
    )
    assert "is not UTF-8 (byte 0xe9 at offset 4)" in result.stderr


def test_oversized_multibyte_text_is_refused_for_its_size(machine_with_projects):
    text = "\ufeff" + "€" * 90_000
    result = machine_with_projects.run_afleet("send", "blog", "-", input=text, expected_exit_code=1)
    assert "over 256 KB" in result.stderr
