"""When the data-loss guard asks, and when it neither asks nor saves."""

import os

import pytest

from afleet.pack import files, hook_protocol
from afleet.pack.guards.data_loss import guard, losses

pytestmark = pytest.mark.slow

HARMLESS_COMMANDS = r"""
git status && git diff && git add -A && git commit -m 'rm -rf src; git reset --hard'
git stash push src && git stash pop
git checkout -b new
git switch merged
git checkout -- docs src/staged.py
git restore docs/clean.md
git reset --soft HEAD~1
git reset src/staged.py
git clean -ndx
git clean -fd docs
git branch -D merged other
git branch -D topic
git branch -d lone
git rm docs/clean.md
git mv src/modified.py src/renamed.py
git push
git push -u origin topic
git push --force-with-lease origin main
git push -nf origin main
rm -rf build node_modules src/__pycache__ docs missing
rm build/app.js README.md *.tmp
rm -f .git/index.lock
rm drafts
shopt -s extglob; rm -r docs/!(keep); rm !(notes|unpushed).txt "!(src)"
find . -name '*.pyc' -delete
find . -name '*.orig' -exec rm {} +
find . -name __pycache__ -type d | xargs rm -rf
mv notes.txt drafts/
mv drafts ~/Documents/
cp notes.txt copy.txt
echo more >> notes.txt; echo more | tee -a notes.txt
echo x > new.txt 2> /dev/null
make test > "report-$(date +%s).txt"
git merge topic; git pull; git rebase origin/main
chmod -R go-w . && touch notes.txt && mkdir -p src
ruff format src/modified.py
rm -rf /tmp/scratch-directory /var/tmp/x ~/.cache/tool ~/empty ~/missing
echo more >> ~/Documents/thesis.txt
dd if=/dev/sda of=/dev/null; wipefs /dev/sda; mkfs.ext4 disk.img; diskutil list
""".strip().split("\n")
LOSSES_BY_COMMAND = {
    "git push --force": '"main" on the remote',
    "git push -f origin main:other": "1 commit that",
    "git push origin +topic:other": '"other" on the remote "origin"',
    "git push --force-with-lease origin lone:other": "1 commit that",
    "git commit --amend -m x && git push --force-with-lease": "force push",
    "git push origin --delete other": 'delete "other"',
    "git push origin :other": 'delete "other"',
    "git push --mirror": "every branch",
    "git filter-repo --force --path src": "rewrite the history",
    "rm -rf .git": "shop/.git",
    "rm -rf .git/objects/*": "commits, branches and stashes",
    "rm -rf .[a-z]*": "shop/.git",
    "cd .. && rm -rf shop": "all of",
    "rm -rf ~/Documents": "Documents with its 1 file, such as thesis.txt",
    "rm ~/Documents/*.txt": "thesis.txt",
    'rm -rf ~/Documents/"$NAME"': "not known before",
    "find ~/Documents -type f -delete": "thesis.txt",
    "python3 -c 'import os, shutil; shutil.rmtree(os.path.expanduser(\"~/Documents\"))'": "thesis.txt",
    "rsync -a --delete docs/ ~/Documents/": "thesis.txt",
    "echo x > ~/Documents/thesis.txt": "overwrite",
    "rm -rf ~/.config/tool": "such as rc",
    "git -C ~/unregistered reset --hard": "unregistered",
    "sudo dd if=a.iso of=/dev/sdb": "/dev/sdb",
    "cat a.iso > /dev/nvme0n1": "/dev/nvme0n1",
    "mkfs.ext4 -L data /dev/sda1": "/dev/sda1",
    "wipefs -a /dev/vdb": "/dev/vdb",
    "diskutil eraseDisk APFS Data disk4": "erase a disk",
}


def test_nothing_is_saved_or_asked_where_nothing_would_be_lost(project):
    results = {command: project.check_command(command) for command in HARMLESS_COMMANDS}
    assert {command: result for command, result in results.items() if result != ("allow", "", [])} == {}
    assert not (project.machine.state / "snapshots").exists()


def test_loss_that_cannot_be_saved_is_named_in_a_question(project):
    results = {command: project.check_command(command)[:2] for command in LOSSES_BY_COMMAND}
    assert {
        command: (decision, reason)
        for command, (decision, reason) in results.items()
        if decision != "ask" or LOSSES_BY_COMMAND[command] not in reason
    } == {}


def test_caches_and_committed_files_are_left_out(project):
    project.check_command("git clean -fdx; rm -rf src")
    names = project.list_saved_names()
    assert {".env", "data/dev.db", "src/modified.py"} <= names
    assert not [
        name
        for name in names
        if name.startswith(("build", "node_modules")) or "clean" in name or "pyc" in name
    ]


def test_setting_outside_the_project_is_saved_without_a_question(project):
    assert project.check_command("echo a=2 > ~/.config/tool/rc")[0] == "allow"
    assert project.list_saved_names() == {"rc"}


def test_denied_call_saves_nothing_and_an_asked_one_saves_what_it_can(project):
    assert project.check_command("rm notes.txt ../blog/README.md")[::2] == ("deny", [])
    assert project.check_command("rm -rf notes.txt ~/Documents")[0] == "ask"
    assert project.list_saved_names() == {"notes.txt"}


def test_question_never_repeats_a_remote_url(project):
    _, reason, _ = project.check_command("git push -f https://me:hunter2@git.example/a.git main")
    assert "force push" in reason
    assert "hunter2" not in reason


def test_file_over_the_size_limit_asks_and_the_others_are_saved(project):
    for name in ("data/large.db", "large.log"):
        (project.path / name).touch()
        os.truncate(project.path / name, (guard.MAX_SNAPSHOT_MEGABYTES << 20) + 1)
    decision, reason, _ = project.check_command("git clean -fdx")
    assert decision == "ask"
    assert "data/large.db, which" in reason
    assert "100 MB" in reason
    assert "data/dev.db" in project.list_saved_names()
    assert (
        project.check_command("rm large.log; sqlite3 data/large.db 'insert into t values (1)'")[0] == "allow"
    )


def test_too_many_files_ask(project, monkeypatch):
    monkeypatch.setattr(losses, "MAX_FILE_COUNT", 2)
    assert "too many to save" in project.check_command("rm -r drafts")[1]


def test_unwritable_store_asks(project):
    (project.machine.state / "snapshots").write_text("not a directory")
    decision, reason, notes = project.check_command("git reset --hard")
    assert (decision, notes) == ("ask", [])
    assert "src/both.py" in reason


def test_locked_store_and_hanging_git_ask_before_the_hook_times_out(project, monkeypatch):
    monkeypatch.setattr(hook_protocol, "DEADLINE_SECONDS", 0.5)
    with files.Lock(str(project.machine.state / "snapshots/lock")):
        assert "timed out" in project.check_command("rm notes.txt")[1]
    project.run("git config core.fsmonitor 'sleep 2 #'")
    assert "timed out" in project.check_command("git reset --hard")[1]
