"""The parser agrees with shfmt, and no input crashes or stalls the analysis."""

import json
import random
import subprocess

import pytest

from afleet.pack.shell import nodes
from afleet.pack.shell.analyze import analyze_command
from afleet.pack.shell.syntax import parse_script
from tests.support.machine import require_program

WORDS = [
    "a",
    "'b > c'",
    '"d; e"',
    r"f\ g",
    "$h",
    '"${i:-j k}"',
    "l#m",
    "{n,o}",
    "done",
    "$((1 > 2))",
    "$'p\\''",
]
# Each % is replaced with a nested script.
TEMPLATES = [
    "% && %",
    "% || %",
    "% | %",
    "%; %",
    "%\n%",
    "% &\n%",
    "( % )",
    "{ %; }",
    "{ %; } 2>&1 >out",
    "if %; then %; elif %; then %; else %; fi",
    "while %; do %; done <in",
    "for v in a b; do %; done",
    "case $v in a|b) %;; (*) %;; esac",
    "fn() { %; }",
    "echo $( % )",
    'echo "$( % )"',
    "cat <( % ) >> log",
    "[[ a > b && ( c ) ]] && %",
    "(( a > 1 )) || %",
    "{ % # c > d\n}",
    "echo `ls a`; %",
    "{ cat <<'E' >out\n$(no) it's\nE\n%; }",
    '{ cat <<-E\n\t$(yes a) "\n\tE\n%; }',
]


def generate_script(rng, depth):
    if not depth:
        return " ".join([rng.choice(["ls", "rm", "cp"]), *rng.choices(WORDS, k=rng.randrange(4))])
    prefix, *segments = rng.choice(TEMPLATES).split("%")
    return prefix + "".join(generate_script(rng, rng.randrange(depth)) + segment for segment in segments)


def summarize_tree(node):
    """Yield (name, word count) for each command, and (target, 0) for each redirection to a file."""
    if isinstance(node, nodes.SimpleCommand) and node.words:
        yield node.words[0][0].text, len(node.words)
    if isinstance(node, nodes.Redirect) and not node.operator.startswith("<<"):
        yield node.target[0].text, 0
    children = node if isinstance(node, tuple | list) else getattr(node, "__dict__", {}).values()
    for child in children:
        yield from summarize_tree(child)


def summarize_shfmt_tree(node):
    """Yield the same items as `summarize_tree`, for the JSON output of shfmt."""
    if isinstance(node, dict):
        if node.get("Type") == "CallExpr":
            yield node["Args"][0]["Parts"][0]["Value"], len(node["Args"])
        for redirect in node.get("Redirs", ()):
            if not redirect.get("Hdoc"):
                yield redirect["Word"]["Parts"][0]["Value"], 0
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from summarize_shfmt_tree(child)


def list_writes(script, cwd):
    return analyze_command(script, str(cwd), {}, {}).writes


@pytest.mark.slow
def test_parser_finds_the_same_commands_and_redirections_as_shfmt():
    shfmt = require_program("shfmt")
    rng = random.Random(1)
    for _ in range(300):
        script = generate_script(rng, 4)
        output = subprocess.check_output([shfmt, "-ln", "bash", "--to-json"], input=script.encode())
        expected = sorted(summarize_shfmt_tree(json.loads(output)))
        assert sorted(summarize_tree(parse_script(script))) == expected, script


TOKENS = """
' " ` $( ${ $(( (( ( ) )) { } [ ] [[ ]] ; ;; & && | || < > << <<- <<< >& <( \\ # $ = a a= a=( * ? ~ , ..
/ % - -- -c -e -n -d -I -o -p ! 1 ² \0 \ud800 é if then elif fi for in do done while case esac function
cd pushd popd read eval set shift printf echo find -exec {} + xargs env sh python3 node flock grep cat ls
tr cut head ln -s tee export local unset mktemp dirname $a $@ ${a# ${a/ ${a: ${a[ '' source test
"""


@pytest.mark.slow
def test_random_tokens_do_not_hide_an_earlier_command(tmp_path):
    rng = random.Random(2)
    for _ in range(5000):
        tokens = rng.choices(TOKENS.split(), k=12)
        text = "".join(token + rng.choice(["", " ", " ", " ", "\n"]) for token in tokens)
        assert list_writes("touch x\n" + text, tmp_path)[0].endswith("/x"), text


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        *(
            unit * 5000
            for unit in ("(", "$(", "$((", "${a:-", '"$(', "{ ", "if ", "a=(", "<(", "f() ", "{a,b}")
        ),
        *(unit * 5000 for unit in ("cat <<E\n$(", "eval ", "env ", "xargs ", "a|", "a=$a$a.;", "[", "*a")),
        "f() { f; f; }; f",
        "a='eval $a; eval $a'; eval $a",
        "echo 'sh j; sh j' > j; sh j",
        "while :; do " * 15 + ":" + "; done" * 15,
        "for a in {1..999}; do " * 15 + "touch $a" + "; done" * 15,
        "a=(1 2);" + 'a=("${a[@]}" "${a[@]}");' * 500,
        "echo a > f;" + "cat f f >> f;" * 2000 + "sh f",
        "python3 -c '" + "1+" * 20_000 + "1'",
        "node -e '" + "[" * 20_000 + "'",
    ],
    ids=lambda text: text[:16],
)
def test_analysis_terminates_on_deep_or_exponential_input(text, tmp_path):
    assert list_writes("touch x\n" + text, tmp_path)[0].endswith("/x")


@pytest.mark.parametrize(
    "prefix",
    [
        "fi ) done }",
        "f() { f; f; }; f",
        "cat <<'E'\n" + "it's `a` $(b) E\n" * 70_000 + "E",
        "cat <<E\n" + "it's `a` $b\n" * 90_000 + "E",
    ],
    ids=lambda text: text[:16],
)
def test_command_is_analyzed_after_invalid_or_large_input(prefix, tmp_path):
    assert list_writes(prefix + "\ntouch x", tmp_path)[-1].endswith("/x")
