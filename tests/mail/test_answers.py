"""Which replies answer a message, and what an answer does to it."""

import pytest

from afleet.squads.handoffs import APPROVAL_HEADER


def list_states(machine, message_id):
    thread = machine.run_json("inbox", message_id, "--thread")
    return [(message["from"], message["to"], message["state"]) for message in thread]


def get_session_environment(session_id):
    return {"CLAUDE_CODE_SESSION_ID": session_id}


@pytest.mark.parametrize("directory", ["code/shop", "code/blog"])
def test_operators_answer_closes_the_question_from_any_directory(machine_with_projects, directory):
    machine = machine_with_projects
    question = machine.run_json(
        "send", "operator", "Which port?", cwd=machine.shop, env=get_session_environment("asker")
    )
    machine.run_afleet("reply", question["id"], "8080", cwd=machine.home / directory)
    assert list_states(machine, question["id"]) == [
        ("shop", "operator", "done"),
        ("operator", "shop", "stored"),
    ]


def test_answer_to_the_operators_own_message_is_no_new_question(machine):
    note = machine.run_json("send", "operator", "Renew the domain?")
    machine.run_afleet("reply", note["id"], "Renewed")
    assert list_states(machine, note["id"]) == [("operator", "operator", "done")] * 2


def test_reply_to_an_approval_request_leaves_it_open(machine_with_projects):
    machine = machine_with_projects
    text = APPROVAL_HEADER.format("release", "coder", "reviewer") + "Ready"
    request = machine.run_json("send", "operator", text, cwd=machine.shop)
    machine.run_afleet("reply", request["id"], "Did the tests pass?")
    assert list_states(machine, request["id"])[0] == ("shop", "operator", "acknowledged")


def test_only_another_session_answers_mail_to_its_own_project(machine_with_projects):
    machine = machine_with_projects
    asker = {"cwd": machine.shop, "env": get_session_environment("asker")}
    question = machine.run_json("send", "shop", "Is the build green?", **asker)
    machine.run_afleet("reply", question["id"], "On main, I mean", **asker)
    assert list_states(machine, question["id"])[0] == ("shop", "shop", "stored")
    machine.run_afleet("reply", question["id"], "Yes", cwd=machine.shop, env=get_session_environment("next"))
    assert list_states(machine, question["id"])[0] == ("shop", "shop", "acknowledged")


def test_invalid_rules_block_only_the_mail_that_they_govern(machine_with_projects):
    machine = machine_with_projects
    machine.write_repo_file("inventory/rules.yaml", "alow: []\n")
    session = {"cwd": machine.shop, "env": get_session_environment("asker")}
    result = machine.run_afleet("send", "blog", "Hello", expected_exit_code=1, **session)
    assert "inventory/rules.yaml:1" in result.stderr
    question = machine.run_json("send", "operator", "Can you fix the rules?", **session)
    assert machine.run_json("inbox", "--sent", "--project", "shop") == [question]
