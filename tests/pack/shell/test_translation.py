"""The analysis of the languages that are translated first: Perl, Ruby, awk, newer Python and PowerShell."""

import random
import shlex

import pytest

from afleet.pack.shell import powershell
from afleet.pack.shell.analyze import analyze_command

TOKENS = (
    "open unlink system File.write FileUtils.cp Pathname glob chdir Dir.home .write join copy for of $f @a "
    "$ENV{A} ENV['A'] ARGV[0] ( ) [ ] { } , ; . / s/ = => -> :: # ` ' \" ''' f' #{ ${ \\ > a 1 \ud800 "
    "Remove-Item -Path $env:A @'"
)


@pytest.mark.parametrize("interpreter", ["perl -e", "ruby -e", "awk", "python3 -c", "powershell"])
def test_random_tokens_do_not_hide_an_earlier_command(interpreter, tmp_path):
    rng = random.Random(1)
    for _ in range(400):
        code = rng.choice((" ", "")).join(rng.choices([*TOKENS.split(), "\n"], k=rng.randrange(1, 14)))
        is_powershell = interpreter == "powershell"
        command = (
            powershell.translate_command(code) if is_powershell else f"{interpreter} {shlex.quote(code)}"
        )
        effects = analyze_command("touch x\n" + command, str(tmp_path), {}, powershell.RULES)
        assert effects.writes[0] == f"{tmp_path}/x", code
