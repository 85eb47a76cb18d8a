"""The effects that the rule tables and the handlers describe for external programs."""

import random
import shlex

import pytest

from afleet.pack.shell.programs import (
    HANDLER_ALIASES,
    HANDLER_MODULES,
    RULE_TABLE_MODULES,
    describe_effects,
    find_handler,
    git,
    load_rule_table,
)
from afleet.pack.shell.programs.options import parse_options
from afleet.repo.programs import PROGRAMS

BUILT_IN_RULES = [
    (name, rules)
    for module_name in RULE_TABLE_MODULES
    for names, rules in load_rule_table(module_name).items()
    for name in names.split()
]


@pytest.fixture
def format_effects(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").touch()
    (tmp_path / "dir").mkdir()
    (tmp_path / "key").touch()

    def format_command_effects(command, **user_rules):
        effects = describe_effects(shlex.split(command), user_rules, str(tmp_path), {"HOME": "/home/u"})
        return ", ".join(f"{kind} {path}" for kind, path in effects)

    return format_command_effects


def test_parse_options_follows_getopt():
    argv = shlex.split("prog -vo out a --level=3 --name n -i.bak -i - -- -x")
    options = {"-v": [], "-o": ["out"], "--level": ["3"], "--name": ["n"], "-i": [".bak", ""]}
    assert parse_options(argv, "-o --name -i?") == (options, ["a", "-", "-x"])


def test_parse_options_can_stop_at_the_first_operand():
    argv = ["prog", "-a", "run", "-b"]
    assert parse_options(argv, "", stop_at_operand=True) == ({"-a": []}, ["run", "-b"])


def test_parse_options_accepts_single_dash_long_options():
    argv = ["prog", "-out", "f", "-text"]
    assert parse_options(argv, "-out", allow_clusters=False) == ({"-out": ["f"], "-text": []}, [])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rm key", "entry key"),
        ("/bin/rm -rf dir", "tree dir"),
        ("chmod -R 700 dir key", "tree dir/, write key"),
        ("cp key dir", "write dir/key"),
        ("mv key new", "tree key, entry new"),
        ("ruff format dir key", "build dir, write key"),
        ("make -C dir -C sub", "build dir/sub"),
        ("git -C dir restore a", "build dir, entry dir/a"),
        ("git restore --staged key", "build ."),
        ("git checkout main", "build ."),
        ("git config --global user.name x", "write /home/u/.gitconfig"),
        ("git commit -n -m --dry-run", "build ."),
        ("pip3.12 install -t dir x", "build dir"),
        ("ruff format --help", ""),
        ("head -n 3 key", "read key"),
        ("grep -A 2 word key", "read key"),
        ("grep -e word key", "read key"),
        ("grep -r word", "read ."),
        ("grep -c word key", ""),
        ("sed -n 1p key", "read key"),
        ("base64 -w 0 key", "read key"),
        ("dd if=key", "read key"),
        ("jq -r .token key", "read key"),
        ("openssl rsa -in key", "read key"),
        ("openssl rsa -in key -pubout", ""),
        ("ssh-keygen -lf key", ""),
        ("wc -c key", ""),
    ],
)
def test_command_has_the_expected_effects(format_effects, command, expected):
    assert format_effects(command) == expected


def test_user_rules_override_the_built_in_handler(format_effects):
    assert format_effects("cp a b", cp=["write first"]) == "write a"


def test_user_rules_apply_by_subcommand(format_effects):
    rules = ["folder -C", "db/dump: write first or ./dump.sql", "show: read all"]
    assert format_effects("tool -C dir db dump", tool=rules) == "write dir/dump.sql"
    assert format_effects("tool show key", tool=rules) == "read key"


def test_push_to_a_local_remote_writes_to_its_directory(format_effects, tmp_path):
    (tmp_path / ".git/config").write_text('[remote "origin"]\n\turl = dir\n[remote "hub"]\n\turl = h:x\n')
    assert format_effects("git push") == f"build ., build {tmp_path.resolve()}/dir"
    assert format_effects("git push hub") == "build ."


def test_no_program_is_described_twice():
    names = [name for name, _ in BUILT_IN_RULES] + [*HANDLER_MODULES, *HANDLER_ALIASES]
    assert [name for name in set(names) if names.count(name) > 1] == []


def test_every_listed_handler_exists():
    assert [name for name in (*HANDLER_MODULES, *HANDLER_ALIASES) if not find_handler(name)] == []


def test_built_in_rules_pass_the_validation_of_user_rules():
    rules_by_program = {name: [rules] for name, rules in [*BUILT_IN_RULES, ("git", git.RULES)]}
    assert list(PROGRAMS(rules_by_program, ())) == []


@pytest.mark.parametrize(
    ("rule", "expected_text"),
    [
        ("wirte all", 'Did you mean "write"?'),
        ("write out.txt", 'write "./out.txt"'),
        ("write -o or", "names no path"),
        ("write all if", "nothing follows"),
        ("values o", "not an option"),
        ({"sync": "build ."}, "in quotes"),
        ("", "in quotes"),
    ],
)
def test_invalid_rule_is_reported_with_a_correction(rule, expected_text):
    [(key_path, message)] = PROGRAMS({"tool": [rule]}, ("programs",))
    assert key_path == ("programs", "tool", 0)
    assert expected_text in message


def test_random_arguments_give_only_valid_effects(tmp_path):
    rng = random.Random(3)
    edge_cases = [
        "",
        "-",
        "--",
        "\0",
        "a/\0",
        ".",
        "..",
        "=",
        "s",
        "w",
        "print >",
        "+",
        "-i",
        "-r",
        "-t",
        "-xf",
        "é",
    ]
    programs = (
        BUILT_IN_RULES + [(name, git.RULES) for name in HANDLER_MODULES] * 20 + [("git", git.RULES)] * 200
    )
    for name, rules in programs:
        words = rules.replace(";", " ").replace(":", " ").split()
        for _ in range(6):
            argv = [name, *(rng.choice(rng.choice((edge_cases, words))) for _ in range(rng.randrange(6)))]
            for kind, path in describe_effects(argv, {}, str(tmp_path), {}):
                assert kind in ("write", "entry", "tree", "build", "read"), argv
                assert path, argv
