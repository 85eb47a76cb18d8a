"""The secrets guard, through the deployed hook and on real git repositories."""

import base64
import json
import random

import pytest

from afleet.pack import commit_scan
from tests.support.hooks import run_hook
from tests.support.machine import require_program
from tests.support.sample_secrets import TOKEN


@pytest.fixture
def shop(machine):
    directory = machine.add_project("shop")
    policy = {"paths": ["*.vault", "~/private"], "allow": ["fixtures"]}
    machine.write_repo_file("hooks/hooks.yaml", {"guards": {"secrets": policy}})
    machine.run_afleet("deploy", "--files-only")
    return directory


@pytest.fixture
def get_denial_reason(machine, shop):
    def check_call(command=None, tool="Bash", **arguments):
        arguments = arguments or {"command": command}
        [result] = run_hook(machine, "PreToolUse", shop, tool_name=tool, tool_input=arguments)
        assert TOKEN not in result.output, result.output
        assert "systemMessage" not in result.output, result.output
        return result.output and json.loads(result.stdout)["hookSpecificOutput"]["permissionDecisionReason"]

    return check_call


@pytest.mark.slow
def test_only_keys_and_credential_files_are_unreadable(machine, get_denial_reason):
    machine.run(require_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", "deploy")
    key = (machine.home / "deploy").read_text()
    certificate = "-----BEGIN CERTIFICATE-----\n" + "AAAA\n" * 900 + "-----END CERTIFICATE-----\n"
    secret = {
        **dict.fromkeys((".config/afleet/keys/machine.txt", "afleet-recovery-key-2.txt", ".ssh/id_rsa"), "x"),
        **dict.fromkeys(("a/.env", "a/.ENV.local", ".aws/credentials", ".claude/.credentials.json"), "x"),
        **dict.fromkeys((".config/gh/hosts.yml", ".kube/config", ".docker/config.json", "dots/net"), "x"),
        **dict.fromkeys(("a/b.vault", "private/b/c"), "x"),
        "deploy": key,
        "chain.pem": certificate + key,
        "notes.txt": "\ufeff# created: today\r\nAGE-SECRET-KEY-1" + "Q" * 58,
        ".npmrc": f"//registry.example/:_authToken={TOKEN}\n",
    }
    ordinary = {
        **dict.fromkeys(
            ("a/.env.example", ".ssh/id_rsa.pub", ".ssh/config", "a/fixtures/.env", "env.py"), "x"
        ),
        "cert.pem": certificate,
        "a/.npmrc": "//registry.example/:_authToken=${NPM_TOKEN}\n",
        "parse.py": f'HEADER = """\n{key.splitlines()[0]}\n"""',
    }
    paths = {name: machine.write(name, text) for name, text in (secret | ordinary).items()}
    (machine.home / ".netrc").symlink_to("dots/net")
    assert [name for name, path in paths.items() if get_denial_reason(tool="Read", file_path=path)] == list(
        secret
    )


@pytest.mark.slow
def test_only_commands_that_print_a_secret_are_denied(machine, shop, get_denial_reason):
    machine.write(shop / ".env", f"# The shop's key\nAPI_KEY={TOKEN}\n")
    machine.write(shop / "a/lines.env", 'KEY="first\nsecond"\n')
    machine.write(shop / "a/comment.env", f"# was {TOKEN}\n")
    machine.write(".ssh/id_ed25519", "x")
    denied = [
        "cat .env",
        "head -1 <.env",
        "cd ~/.ssh && base64 id_*",
        "grep -rn API_KEY .",
        "grep -r . ~/.ssh",
        "cut -d= -f2 .env",
        "cut -d= -f1,2 .env",
        "cut -d= -f1 .env --complement",
        "sed 's/=.*/&/' .env",
        "sed 's/=.+//' .env",
        "grep '^[A-Z_]*=' .env",
        "cut -d= -f1 ~/.ssh/id_ed25519",
        "cut -d= -f1 a/lines.env",
        "cut -d= -f1 a/comment.env",
    ]
    allowed = [
        "source .env && ls -l .env && cp .env .env.old",
        "ssh -i ~/.ssh/id_ed25519 server true",
        "grep -c API_KEY .env",
        "cut -d= -f1 .env",
        "grep -v '^#' .env | cut -d '=' -f 1 | sort",
        "sed 's/=.*/=***/' .env",
        "grep -oE '^[A-Z_]+=' .env",
        "awk -F= '{print $1}' .env",
        "grep -rn TODO .",
        "grep -rn API_KEY . --exclude=.env",
        "grep -rn --include='*.py' API_KEY .",
        "rg API_KEY",
        "echo .env >> .gitignore",
    ]
    assert [line for line in denied + allowed if get_denial_reason(line)] == denied
    assert get_denial_reason(tool="mcp__files__read_text_file", path=shop / ".env")
    assert get_denial_reason(tool="Grep", pattern="API", output_mode="content")
    assert not get_denial_reason(tool="Grep", pattern="API", path=".env")
    machine.write(shop / ".gitignore", ".env\n")
    assert not get_denial_reason(tool="Grep", pattern="API", output_mode="content")
    assert get_denial_reason(tool="Grep", pattern="API", path=".env", output_mode="content")


@pytest.mark.slow
def test_commit_is_checked_by_the_content_it_would_record(machine, shop, get_denial_reason):
    machine.write(shop / "README.md", f"# shop\n\nkey = {TOKEN}\n")
    machine.write(shop / 'a b/é".py', f"one\r\nkey = '{TOKEN}'\r\n")
    machine.write(shop / "clean.py", f"key = '{TOKEN}'  # afleet:allow\n")
    machine.write(shop / "fixtures/key", TOKEN)
    machine.write("message", TOKEN)
    index = (shop / ".git/index").read_bytes()
    expected = {
        "git commit -am Change": "README.md:3",
        "git commit -m Change README.md": "README.md:3",
        f"cd / && git -C {shop} commit --all -m Change": "README.md:3",
        "cd 'a b' && git add . && git commit -m Change": 'a b/é".py:2',
        "git add -A; git commit -m Change": 'a b/é".py:2',
        f"git commit -m 'Use {TOKEN}'": "message",
        f"git commit -m \"$(cat <<'END'\nUse {TOKEN}\nEND\n)\"": "message",
        "git commit -F ~/message": "message",
        f"echo {TOKEN} > new && git add new && git commit -m Change": "command line",
        "git commit -m -a": "",
        "git add clean.py fixtures && git commit -m 'Not README.md'": "",
        "echo git commit -a; git log --grep commit": "",
    }
    for command, expected_text in expected.items():
        reason = get_denial_reason(command)
        assert expected_text in reason, command
        assert bool(reason) == bool(expected_text), command
    assert (shop / ".git/index").read_bytes() == index
    assert TOKEN not in (machine.state / "audit.log").read_text()


@pytest.mark.slow
def test_commit_is_allowed_once_it_excludes_the_staged_token(machine, shop, get_denial_reason):
    machine.write(shop / 'é".py', TOKEN)
    machine.write(shop / "README.md", "changed\n")
    machine.run_git("add", ".", cwd=shop)
    assert 'é".py:1' in get_denial_reason("git commit -m Change")
    assert not get_denial_reason("git commit -m Change README.md")
    assert not get_denial_reason("git rm --cached *.py && git commit -m Change")
    machine.write(shop / 'é".py', "key = environ['KEY']\n")
    assert get_denial_reason("git commit -m Change")
    assert not get_denial_reason("git add -u && git commit -m Change")


@pytest.mark.slow
def test_first_commit_is_checked_before_its_repository_exists(machine, get_denial_reason):
    machine.write("new/a.txt", TOKEN)
    line = "cd ~/new && git init && git add . && git commit -m Start"
    assert "new/a.txt:1" in get_denial_reason(line)
    machine.write("new/.gitignore", "a.txt\n")
    assert not get_denial_reason(line)


def test_scan_reports_only_added_lines(machine, shop, monkeypatch):
    rng = random.Random(3)
    body = base64.encodebytes(rng.randbytes(600)).decode()
    format_marker = "-----{} PRIVATE KEY-----\n".format
    key = format_marker("BEGIN") + body + "your\n" + format_marker("END")
    noise = [
        "++ b/other\n",
        "diff --git a b\n",
        "@@ -1 +9 @@\n",
        "\n",
        "a\rb\n",
        format_marker("BEGIN") + "text " * 20 + "\n",
    ]
    old_files = {f"{number} x": rng.choices(noise, k=20) for number in range(20)}
    for name, lines in old_files.items():
        machine.write(shop / name, "".join(lines))
    machine.write(shop / "old", TOKEN)
    machine.run_git("add", ".", cwd=shop)
    machine.run_git("commit", "-qm", "Old", cwd=shop)
    machine.run_git("mv", "old", "moved", cwd=shop)
    expected = []
    for name, lines in old_files.items():
        insert_index = rng.randrange(20)
        prefix = "".join(lines[:insert_index] + rng.choices(noise, k=3)) + ".\n"
        machine.write(shop / name, prefix + rng.choice([TOKEN + "\n", key]) + "".join(lines[insert_index:]))
        expected.append((str(shop / name), prefix.count("\n") + 1))
    machine.run_git("add", ".", cwd=shop)
    assert [finding[:2] for finding in commit_scan.scan_commit(str(shop))] == sorted(expected)
    monkeypatch.setattr(commit_scan, "MAX_FILE_BYTES", 1000)
    with pytest.raises(commit_scan.ScanLimitError):
        commit_scan.scan_commit(str(shop))
