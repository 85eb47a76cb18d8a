"""`python -m bench`, with suites that take no time."""

import sys

import pytest

from bench import __main__ as command
from bench import edits, suites, workload
from bench.harness import BenchmarkError, Contender, Home
from bench.table import END, START, format_heading

WORKS = """
from bench.table import Cost, Row
def measure_rows(rounds):
    yield Row(__name__, Cost(1, 1), "peer", Cost(2, 1), 1)
"""


def test_write_replaces_only_the_named_suites_and_a_failing_one_loses_no_row(tmp_path, monkeypatch, capsys):
    (tmp_path / "breaks.py").write_text(WORKS + "    raise KeyError('lost')\n")
    (tmp_path / "works.py").write_text(WORKS)
    page = tmp_path / "page.md"
    other_table = "Suite `another`: older conditions\n\n| row |\n\n"
    page.write_text(f"before\n{START}\n\n{other_table}Suite `works`: stale\n\n| stale |\n\n{END}\nafter")
    monkeypatch.setattr(suites, "__path__", [str(tmp_path)])
    monkeypatch.setattr(command, "RESULTS_PAGE", page)
    monkeypatch.setattr(command, "MAIN_PAGE", command.MAIN_PAGE.copy_into(tmp_path))
    monkeypatch.setattr(sys, "argv", ["bench", "--write", "breaks", "works"])

    assert command.main() == 1
    table, errors = capsys.readouterr()
    results = [line.split("|")[-2].strip() for line in table.splitlines() if line.startswith("| ")]
    assert results == ["Result", "met", "**failed**", "Result", "met"]
    assert "KeyError: 'lost'" in errors
    assert page.read_text() == f"before\n{START}\n\n{other_table}{table}{END}\nafter"


def test_write_tables_puts_each_row_on_one_page(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "MAIN_PAGE", command.MAIN_PAGE.copy_into(tmp_path))
    monkeypatch.setattr(command, "RESULTS_PAGE", command.RESULTS_PAGE.copy_into(tmp_path))

    command.write_tables("new", "idle", ["| This machine, 1 file |", "| Console |"])

    heading = format_heading("new", "idle")
    assert f"{heading}\n| This machine, 1 file |\n\n" in command.MAIN_PAGE.read_text()
    assert f"{heading}\n| Console |\n\n" in command.RESULTS_PAGE.read_text()


@pytest.mark.parametrize("kind", edits.KINDS)
def test_edit_that_a_tool_did_not_deploy_fails_the_suite(tmp_path, kind):
    home = Home(tmp_path)
    for path, text in workload.get_expected_files(10).items():
        home.write(f".claude/{path}", text)
        home.write(f"source/.claude/{path}", text)
    contender = Contender("tool", home, [])
    editor = edits.Editor(contender, tmp_path / "source", lambda edit: edit.deployed, [tmp_path], 10)

    editor.create_contender(kind).before()

    with pytest.raises(BenchmarkError, match="tool did not deploy the edit"):
        editor.verify_targets()
