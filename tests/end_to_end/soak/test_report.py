"""`afleet doctor --report`, with a marker in every place that a name can come from."""

import pytest

from afleet.doctor.redaction import redact_message


@pytest.fixture
def marked(new_machine):
    home = new_machine("zqmachine", "zqhome é")
    home.env.update(USER="zquser", LOGNAME="zquser")
    home.run_afleet(
        "init", home.home / "zqrepo", "--machine", "zqmachine", "--remote", home.home / "zqremote.git"
    )
    home.run_afleet("project", "add", "zqproject", home.write("zqpath/file", "").parent)
    (home.home / "zqpath").rename(home.home / "moved")
    home.run_afleet("secret", "set", "ZQNAME", input="zqvalue")
    home.write(".claude/.mcp.json", {"mcpServers": {"zqserver": {"command": "zqcommand"}}})
    home.run_afleet("sync", expected_exit_code=None)
    home.write(home.state / "failing/Stop", "")
    home.write(
        home.state / "hook-failures.log", "2999-01-01T00:00:00Z\tStop\tfailed at zquser@zqhost.example\n"
    )
    home.write(
        home.state / "crash.log",
        '  File "/zqhome/afleet/cli/main.py", line 19, in main\n'
        '  File "/zqhome/afleet/zqmodule.py", line 2, in zqfunction\nKeyError: zqvalue\n',
    )
    return home


@pytest.mark.slow
def test_a_report_says_what_is_wrong_and_names_nothing(marked):
    plain = marked.run_afleet("doctor", expected_exit_code=1).stdout
    assert all(f"zq{name}" in plain for name in ("machine", "project", "repo", "remote", "host", "server"))
    report = marked.run_afleet("doctor", "--report").output
    assert "zq" not in (report + marked.run_afleet("doctor", "--report", "--json").output).lower()
    assert str(marked.home.parent) not in report
    for expected in (
        "projects: 1",
        "Projects with no directory",
        "The last sync did not",
        "cli/main.py:19",
        "KeyError",
    ):
        assert expected in report

    marked.write("zqrepo/inventory/machines.yaml", "machines: {zqother: {ssh: zquser@zqhost, zqkey: 1}}\n")
    assert "zqkey" in marked.run_afleet("doctor", expected_exit_code=1).stdout
    broken = marked.run_afleet("doctor", "--report").output
    assert "No fleet repo loads" in broken
    assert "zq" not in broken.lower()


@pytest.mark.parametrize("name", ["server", "laptop", "shop", "main", "10.1.2.3", "Zoë"])
def test_a_name_that_is_an_everyday_word_is_left_out_too(name):
    output = "The fleet does not list this machine's key. Run `afleet machine key "
    assert redact_message(f"{output}{name}`.") == output + "<...>"
