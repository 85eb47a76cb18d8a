"""The analysis of the shell language agrees with bash, which runs each command line afterwards."""

import os
import subprocess
import sys

import pytest

from afleet.pack.shell.analyze import analyze_command
from tests.support.machine import require_program

# Each runs in directory a, and may or may not write to directory b. ⏎ stands for a newline.
COMMAND_LINES = r"""
cd ../b && touch x
(cd ../b); touch x
cd ../b | cat; touch x
cd ../b & wait; touch x
cd ../b || exit 1; touch x
cd ../b; cd -; touch x
pushd ../b; pushd src; popd; touch x
pushd ../b; popd; touch x
cd link; cd ..; touch x
cd link && touch ../b/x
cd -P link; cd ..; touch b/x
rm link
echo > link/x
ln -s ../b new && touch new/x
true || touch ../b/x
false && touch ../b/x
exit; touch ../b/x
grep -q nothing f && exit; touch ../b/x
[ -f ../b/missing ] && rm ../b/f; true
touch new; [ -f new ] && rm ../b/f
if [ -d ../b ]; then d=../b; else d=.; fi; touch $d/x
if grep -q a f; then d=../b; else d=.; fi; [ $d = . ] || touch $d/x
for p in a b; do [ $p = b ] && continue; touch ../$p/x; done
for p in ../*/; do [[ $p == */a/ ]] || touch $p/x; done
for p in a b; do case $p in a) touch ../$p/x;; *) ls;; esac; done
case b in a|b) touch ../b/x;; esac
for ((i=0; i<2; i++)); do touch ../b/$i; done
i=0; while [ $i -lt 2 ]; do i=$((i+1)); touch ../b/$i; done
f() { local d=../b; }; d=.; f; touch $d/x
f() { touch ../b/x; }
function f { cd "$1"; shift; touch "$@"; }; f ../b x
d=../b; d=. true; touch $d/x
d=../b sh -c 'touch $d/x'
d=../b; sh -c 'touch ./$d/x'
export d=../b; bash -euo pipefail -c 'touch $d/x'
sh -c 'touch "$1/x"' _ ../b
a=(. ../b); touch "${a[1]}/x"
a=(.); a+=(../b); touch "${a[0]}/x"
f=../b/f; cp f "${f%/*}/g"
f=../b/f; cp "$f" "${f##*/}.copy"
f=../a/f; cp f "${f/a/b}"
touch "${OUT:-../b}/x"
both="x ../b/x"; touch $both
touch ../b/$(date +%s)
cd ../b; t=$(mktemp); echo > "$t"
t=$(mktemp -p ../b); echo > "$t"
cd ../b; cd "$(mktemp -d)"; touch x
touch "$(realpath ../b)/x"
touch `dirname $PWD`/b/x
touch ../{a,{c,b}/x}
touch ../[b]/f
touch '../[b]'
shopt -s globstar; touch ../**/m.py
dd if=f of=~/b/x
exec 3> ../b/x
{ echo a; echo b; } > ../b/x
cd ../b; echo a >&2 2>&1
echo a # > ../b/x
echo "a > ../b/x" \> ../b/x
echo $((1 > 2)) $( (touch ../b/x) )
eval "touch ../b/x"
trap 'touch ../b/x' EXIT
echo 'touch ../b/x' | sh
echo 'touch ../b/x' > job.sh
echo 'cd ../b' > job.sh; . ./job.sh; touch x
echo 'touch ../b/x' > job.sh; chmod +x job.sh; ./job.sh
bash <<EOF⏎cd ../b⏎touch x⏎EOF
cat <<-EOF⏎	touch ../b/x⏎	EOF⏎touch x
cat <<A <<'B'⏎$(touch ../b/x)⏎A⏎text⏎B
while read -r d; do touch $d/x; done <<EOF⏎.⏎../b⏎EOF
while IFS=: read -r _ d; do touch $d/x; done <<< "1:../b"
find ../b -name '*.py' -print0 | while IFS= read -r -d '' f; do rm "$f"; done
while read -r f; do cp "$f" .; done < <(find ../b -type f)
mapfile -t all < <(ls -d ../b/f); rm "${all[@]}"
find .. -name '*.py' -delete
find .. -path ../b -prune -o -name '*.py' -exec rm {} +
find .. -name '*.py' -not -path '../b/*' -delete
find .. -maxdepth 1 -type f -delete
find ../b -name f -execdir touch x \;
find ../b -name f -exec sh -c 'cp "$1" "$1.bak"' _ {} \;
grep -rl b-text .. | xargs rm
grep -rl a-text .. | xargs rm
ls .. | grep -v '^b$' | xargs -I% touch ../%/x
cd ../b && ls | grep f | xargs rm
printf '%s\n' x ../b/x | xargs -n1 touch
timeout -k 1 5 nice -n 1 stdbuf -oL env A=1 touch ../b/x
flock lock -c 'touch ../b/x'
command -v touch ../b/x
python3 -c "import os; os.chdir('../b'); open('x', mode='w')"
python3 -c "import os, sys; os.remove(os.path.join(sys.argv[1], 'f'))" ../b
python3 -c "from pathlib import Path as P; (P.home() / 'b' / 'x').touch()"
python3 -c "import pathlib; [p.unlink() for p in pathlib.Path('..').rglob('*.py')]"
python3 -c "import subprocess; subprocess.run(['touch', 'x'], cwd='../b')"
python3 -c "import os; d = 'b'; os.system(f'touch ../{d}/x')"
python3 -c "import shutil; shutil.move('../b/f', 'g')"
python3 -c "import shutil; shutil.copy('../b/f', 'g'); print('../b/f'.replace('f', 'g'))"
python3 -c "x = ['../b/f']; x.remove('../b/f')"
python3 - <<EOF⏎def save(p):⏎    with open(p, "w") as f: f.write("$RANDOM")⏎save("../b/x")⏎EOF
node -e "require('fs').writeFileSync('../b/x', '')"
node -e "const p = require('path'), d = '../b'; fs.mkdirSync(path.join(d, 'x'), {recursive: true})"
node -e 'for (const d of ["a", "b"]) { fs.appendFileSync(`../${d}/f`, "x") }'
node -e "fs.readdirSync('../b/src').forEach(f => fs.unlinkSync('../b/src/' + f))"
node -e "require('child_process').execSync('touch x', {cwd: '../b'})"
node -e "fs.copyFileSync('../b/f', 'g') // fs.rmSync('../b/f')"
""".strip().split("\n")


@pytest.fixture
def home(tmp_path):
    for name in "ab":
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "f").write_text(f"{name}-text\n")
        (tmp_path / name / "src/m.py").touch()
    (tmp_path / "c").mkdir()
    (tmp_path / "a/link").symlink_to(tmp_path / "b")
    for path in (tmp_path / "b").rglob("*"):
        os.utime(path, (1, 1))
    return tmp_path.resolve()


def build_environment(home):
    path = os.path.dirname(sys.executable) + ":" + os.environ["PATH"]
    return {"HOME": str(home), "TMPDIR": str(home / "c"), "PATH": path}


def analyze_line(line, home):
    return analyze_command(line, str(home / "a"), build_environment(home), {})


def run_bash(line, home):
    if line.startswith("node"):
        require_program("node")
    options = {"cwd": home / "a", "env": build_environment(home), "stdin": subprocess.DEVNULL}
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, **options)


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_write_is_predicted_exactly_when_bash_performs_it(line, home):
    line = line.replace("⏎", "\n")
    initial_times = get_modification_times(home / "b")
    effects = analyze_line(line, home)
    assert get_modification_times(home / "b") == initial_times
    result = run_bash(line, home)
    paths = effects.writes + effects.trees + effects.builds
    is_predicted = any(path.startswith(f"{home}/b/") for path in paths)
    is_modified = get_modification_times(home / "b") != initial_times
    assert is_predicted == is_modified, (paths, result.stderr)


@pytest.mark.parametrize(
    "line",
    [
        "cat f",
        "cat < f",
        "cat f > g",
        "cat f > g; cat g",
        "cat f >&2",
        "cat f > /dev/null",
        "cat f | wc -c",
        "cat f | sort | tee g",
        "cat f | grep -q a",
        "cat f | xargs",
        "x=$(cat f)",
        'x=$(<f); y="$x"; echo "$y"',
        'x=$(cat f); echo "${#x} ${x:+set}"',
        'echo "$(cat f)"',
        "cat <(cat f)",
        "cat <<EOF\n$(cat f)\nEOF",
        'while read -r line; do echo "$line"; done < f',
        "python3 -c \"print(open('f').read())\"",
        "python3 -c \"x = open('f').read(); print('done')\"",
        "node -e \"const x = fs.readFileSync('f', 'utf8'); console.log(x)\"",
        "node -e \"const x = fs.readFileSync('f', 'utf8'); console.log('done')\"",
        "node -p \"fs.readFileSync('f', 'utf8')\"",
    ],
)
def test_read_is_predicted_exactly_when_bash_prints_the_content(line, home):
    is_predicted = str(home / "a/f") in analyze_line(line, home).reads
    result = run_bash(line, home)
    assert is_predicted == ("a-text" in result.stdout + result.stderr)


@pytest.mark.parametrize(
    ("line", "argv"),
    [
        ("python3 -u -m afleet x --force", ["afleet", "x", "--force"]),
        ("uv run --with y pytest -x", ["pytest", "-x"]),
        ("sudo -u me env A=1 poetry run python -m pytest", ["pytest"]),
        ("npx -y jest@29 -t a", ["jest", "-t", "a"]),
        ("bundle exec rspec", ["rspec"]),
        ("watch -n 1 'make test'", ["make", "test"]),
    ],
)
def test_commands_are_listed_without_their_wrappers(line, argv, home):
    assert analyze_line(line, home).commands[-1].argv == argv


def test_sequence_expression_with_a_variable_is_not_expanded(home):
    assert analyze_line("n=3; touch {1..$n}", home).writes == [f"{home}/a/{{1..3}}"]


def test_unknown_suffix_of_a_path_becomes_a_wildcard(home):
    assert analyze_line("touch ../b/$WHAT", home).writes == [f"{home}/b/*"]
    assert analyze_line("rm -r ~/$WHAT", home).trees == [f"{home}/*"]


@pytest.mark.parametrize("line", ['touch "$WHERE/x"', 'cd "$WHERE" && rm -r ..', "touch $(where)"])
def test_path_with_an_unknown_prefix_has_no_effect(line, home):
    effects = analyze_line(line, home)
    assert effects.writes + effects.trees == []


def test_script_that_is_a_fifo_does_not_block_the_analysis(home):
    os.mkfifo(home / "a/job.sh")
    assert analyze_line("sh job.sh; touch x", home).writes == [f"{home}/a/x"]
