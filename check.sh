#!/bin/sh
# Installs what the tests need, with no root, then runs lint, types and tests. Arguments go to pytest.
# `./check.sh --quick` omits the tests marked slow or privileged.
# `./check.sh --install-only` stops after installing.
set -eu
cd "$(dirname "$0")"
. scripts/bootstrap.sh
. scripts/tools.sh

is_quick=
if [ "${1:-}" = --quick ]; then is_quick=yes && shift; fi

# The hooks run on each machine's stock Python, so the tests need every supported version.
install_tool python3.9 conda python=3.9
install_tool python3.10 conda python=3.10
install_tool python3.11 conda python=3.11
install_tool python3.12 conda python=3.12
install_tool python3.13 conda python=3.13
install_tool python3.14 conda python=3.14
install_tool python3.15 conda python=3.15

ensure_uv "$tools/uv"
# Last on PATH, so .venv uses the Python in .tools only when the machine has no 3.15 of its own.
PATH=$PATH:$tools/bin
ensure_venv .venv
PATH=$PWD/.venv/bin:$tools/bin:$PATH
if ! cmp -s pyproject.toml .venv/installed.toml; then
    say "Installing afleet and its test dependencies into .venv"
    "$uv" pip install --quiet --python .venv/bin/python --compile-bytecode --editable '.[test]'
    cp pyproject.toml .venv/installed.toml
fi
mkdir -p "$tools/bin"
[ "$uv" = "$tools/bin/uv" ] || ln -sf "$uv" "$tools/bin/uv"

# One line for each program. Those that need root are in .ci/run.
if [ -z "$is_quick" ]; then
    install_tool claude npm @anthropic-ai/claude-code@2.1.361
    install_tool codex npm @openai/codex@0.182.0
    install_tool gemini npm @google/gemini-cli@0.72.0
    install_tool caddy conda caddy=2.11
fi
have shellcheck || install_tool shellcheck debian shellcheck
have shfmt || install_tool shfmt debian shfmt
install_tool actionlint conda actionlint=1.7

[ "${1:-}" != --install-only ] || exit 0

# Found by name or by first line, so that a new script needs no entry here.
list_shell_scripts() {
    git -c core.quotePath=false ls-files --cached --others --exclude-standard | while IFS= read -r file; do
        [ -f "$file" ] || continue
        case $file in
        *.j2) ;;
        *.sh) printf '%s\0' "$file" ;;
        *.py | *.md | *.json | *.yaml) ;;
        *) if head -n 1 "$file" | grep -Eq '^#!.*[/ ](ba)?sh( |$)'; then printf '%s\0' "$file"; fi ;;
        esac
    done
}

lint_shell() { list_shell_scripts | xargs -0 shellcheck --external-sources; }

# Every step runs, so that one run shows every problem.
failed=
run_step() {
    name=$1
    shift
    say "== $name"
    "$@" || failed="$failed, $name"
}

# mypy uses one core, so it runs beside the other steps and reports last.
mypy_log=$(mktemp)
mypy >"$mypy_log" 2>&1 &
mypy_pid=$!
# A background job ignores Ctrl-C.
trap 'kill "$mypy_pid" 2>/dev/null; exit 130' INT TERM
trap 'rm -f "$mypy_log"' EXIT

wait_for_mypy() {
    wait "$mypy_pid"
    mypy_status=$?
    cat "$mypy_log"
    return "$mypy_status"
}

run_step lint ruff check --quiet .
run_step format ruff format --check --quiet .
run_step imports lint-imports --no-logo
if have shellcheck; then run_step shell lint_shell; fi
if have actionlint; then run_step workflows actionlint; fi
# As in an installed afleet; a new __pycache__ during a deploy reads as a changed source directory.
python -m compileall -q src
if [ -n "$is_quick" ]; then set -- -m 'not slow and not privileged' "$@"; fi
# A third worker uses the time that the others spend waiting for subprocesses.
run_step tests pytest -n 3 --dist worksteal "$@"
run_step types wait_for_mypy
[ -z "$failed" ] || die "failed: ${failed#, }"
