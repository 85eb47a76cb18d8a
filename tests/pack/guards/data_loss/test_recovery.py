"""Each destructive command is really run. The guard stays silent, and a restore returns all that was lost."""

import os

import pytest

pytestmark = pytest.mark.slow

UNCOMMITTED_FILES = [
    *[
        "src/modified.py",
        "src/staged.py",
        "src/both.py",
        "src/added.py",
        "hidden.cfg",
        "notes.txt",
        "run.sh",
        "drafts/link",
    ],
    *[".env", "local.cfg", "debug.log", "data/dev.db", ".trees/second/new.txt", "drafts"],
    "drafts/a b.bin",
    os.fsdecode(b"drafts/odd\n\xff*"),
]
DESTRUCTIVE_COMMANDS = r"""
git reset --hard
git reset --hard HEAD~1
git reset --ha origin/main
git reset --hard origin/other
git fetch -q && git reset --hard "$(git rev-parse origin/main)"
git reset
git reset -q HEAD src/both.py
git -C src reset --hard
cd src/deep && git reset --hard
git --git-dir=.git --work-tree=. reset --hard
git wipe
git nuke
git -c alias.zap='checkout -f' zap
git add -A && git reset --hard
git add -A && git commit -qm Wip && git reset --hard HEAD~1
git checkout -- .
git checkout .
git checkout src/modified.py
git checkout HEAD -- src
git checkout -- '*.py'
git checkout origin/other -- notes.txt
git checkout -f
git checkout -f other
git checkout -B lone
git diff --name-only | xargs git checkout --
git switch --discard-changes main
git switch -C lone
git worktree add -q -B lone .trees/third main
git restore .
git restore --staged src/both.py
git restore -SW src
git restore --source=HEAD~1 :/
git restore $(git diff --name-only)
git clean -f
git clean -fd
git clean -fdx
git clean -fX
git clean -ffdx
git clean -f drafts
git reset -q && git clean -fd
git rm -qrf src
git rm -qf --cached src/both.py
git mv -f docs/clean.md src/modified.py
git read-tree --reset -u HEAD
git checkout-index -af
git diff | git apply -R
git diff | patch -R -p1
git stash -qu && git checkout -q lone && git reset --hard main
git stash -qu && git switch -q lone && git switch -q main && git switch -q - && git reset --hard @~
rm .gitignore && git clean -fd
git stash -q && git stash pop -q --index
git stash drop
git stash drop 'stash@{1}'
git stash drop -q && git stash drop -q
git stash clear
git stash -u && git stash drop
git stash -a && git stash clear
git reflog expire --expire=now --all
git update-ref -d refs/stash
git branch -D lone
git branch -D topic stacked
git branch -D topic && git branch --delete --force stacked
git branch | grep -v main | xargs git branch -D
git branch -f lone main
git branch -M merged lone
git update-ref -d refs/heads/lone
git tag -d only-tag
git worktree remove --force .trees/second
rm notes.txt
rm -f .env
rm hidden.cfg
rm data/dev.db
rm -rf data
rm -rf src
rm -rf drafts/
rm -rf *
bash -O extglob -c 'rm -rf !(src|docs)'
bash -O extglob -c 'rm src/*.@(py|js) +([a-z]).txt'
rm -rf .trees
rm drafts/link
cd drafts && rm -- *
unlink run.sh
shred -u notes.txt
env nice rm -r "$PWD/drafts"
bash -c 'rm -rf src'
rm "$(git ls-files -m | head -1)"
git ls-files -o -z --exclude-standard | xargs -0 rm
for name in src/*.py; do rm "$name"; done
find . -name '*.py' -delete
find drafts -type f -exec rm {} +
find . -name '*.txt' -print0 | xargs -0 rm
> notes.txt
echo x > src/modified.py
echo x > "src/mod$(git config --default ified no.key).py"
git show HEAD:src/modified.py > src/modified.py
cat /dev/null >| data/dev.db
echo x | tee notes.txt .env
truncate -s 0 debug.log
dd if=/dev/zero of=notes.txt count=1
cp README.md notes.txt
cp -r ../../unregistered/src .
mv README.md src/modified.py
mv drafts old && rm -rf old
ln -sf README.md notes.txt
install README.md run.sh
sed -i d src/modified.py
perl -pi -e 's/.*//' notes.txt
rsync -a --delete docs/ src/
git archive HEAD | tar x
python3 -c 'import shutil; shutil.rmtree("drafts")'
python3 -c 'open("notes.txt", "w")'
python3 -c 'import pathlib; [path.unlink() for path in pathlib.Path("src").glob("*.py")]'
""".strip().split("\n")
# Prints the objects that only the index, the stash or one ref holds, after deleting all that nothing holds.
LIST_GIT_OBJECTS = """
git reflog expire --expire=now HEAD $(git for-each-ref --format='%(refname)' refs/heads); rm -f .git/ORIG_HEAD
git prune; git rev-parse :src/both.py
git rev-list --objects --no-object-names --all $(git stash list --format=%H)
"""


def read_work(project):
    """Return every piece of the work that no other place holds: files with their modes, and git objects."""
    work = set(project.run(LIST_GIT_OBJECTS).stdout.split())
    for name in UNCOMMITTED_FILES:
        path = project.path / name
        if os.path.lexists(path):
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            work.add((name, path.lstat().st_mode, content))
    return work


@pytest.fixture(scope="module")
def original_work(shared_project):
    shared_project.reset()
    return read_work(shared_project)


@pytest.mark.parametrize("command", DESTRUCTIVE_COMMANDS)
def test_restore_returns_everything_that_the_command_discards(project, original_work, command):
    decision, reason, notes = project.check_command(command)
    assert decision == "allow", reason
    assert len(notes) == 1
    project.run(command)
    assert original_work - read_work(project), "the command discards nothing"
    project.restore_latest()
    assert not original_work - read_work(project)


def test_saving_changes_nothing_in_the_project(project):
    before = project.machine.snapshot(".local", times=True)
    assert project.check_command("git stash clear; git branch -D lone; git reset --hard @~; git clean -fdx")[
        2
    ]
    assert project.machine.snapshot(".local", times=True) == before


def test_resolved_conflict_survives_an_abort(project):
    project.run("git stash -a; echo mine > lone.txt; git add .; git commit -m Mine; git merge lone")
    (project.path / "lone.txt").write_text("resolved")
    project.check_command("git merge --abort")
    assert project.run("git merge --abort").returncode == 0
    project.restore_latest()
    assert (project.path / "lone.txt").read_text() == "resolved"


def discard_and_restore(project, command):
    assert project.check_command(command)[0] == "allow"
    assert project.run(command).returncode == 0
    project.restore_latest()


@pytest.mark.parametrize("command", ["git merge --no-edit other", "git pull --rebase origin other"])
def test_ignored_file_survives_a_merge_of_a_branch_that_tracks_it(project, command):
    project.run("git stash -u")
    discard_and_restore(project, command)
    assert (project.path / "local.cfg").read_text() == "local\n"


def test_file_that_a_forced_decompression_replaces_is_saved(project):
    project.run("gzip < README.md > notes.txt.gz")
    discard_and_restore(project, "gunzip -f notes.txt.gz")
    assert (project.path / "notes.txt").read_text() == "notes\n"


def test_staged_resolution_survives_recreating_the_conflict(project):
    project.run("git stash -a; echo mine > lone.txt; git add .; git commit -m Mine; git merge lone")
    project.run("echo resolved > lone.txt; git add lone.txt")
    discard_and_restore(project, "git checkout -m lone.txt")
    assert (project.path / "lone.txt").read_text() == "resolved\n"


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("cd .trees/second && git add . && git commit -m Detached", "git worktree remove .trees/second"),
        ("cd .trees/second && git add . && git commit -m Detached", "rm -rf .trees && git worktree prune"),
        ("git switch --detach && git commit -am Detached", "git switch main"),
        (
            "git stash -u; git rebase -x false origin/main; git commit --amend -m Detached",
            "git rebase --abort",
        ),
    ],
)
def test_commits_of_a_detached_head_return_as_a_branch(project, setup, command):
    project.run(setup)
    discard_and_restore(project, command)
    assert "Detached" in project.run("git log --branches --format=%s").stdout


def test_file_that_only_an_uncommitted_rule_ignores_survives_a_clean(project):
    project.run("echo private.txt >> .gitignore; echo private > private.txt")
    discard_and_restore(project, "git reset --hard && git clean -fd")
    assert (project.path / "private.txt").read_text() == "private\n"


def test_clean_in_a_repository_that_the_line_creates_is_saved(project):
    project.run("rm -rf .git .trees")
    discard_and_restore(project, "git init && git clean -fd")
    assert (project.path / "notes.txt").read_text() == "notes\n"


def test_nested_repository_and_submodule_are_saved(project):
    project.run("""
        git init -q vendored && cd vendored && echo own > a && git add a && git commit -m Own && cd ..
        git -c protocol.file.allow=always submodule add -b main ~/remote.git module
        echo edit > module/hidden.cfg
    """)
    for command in ("rm -rf vendored module", "git clean -ffd; git submodule foreach git reset --hard"):
        assert project.check_command(command)[0] == "allow"
        project.run(command)
        project.restore_latest()
        assert project.run("git -C vendored log --format=%s").stdout == "Own\n"
        assert (project.path / "module/hidden.cfg").read_text() == "edit\n"


def test_matches_beyond_the_analysed_sample_are_saved(project):
    for number in range(250):
        (project.path / f"drafts/{number}.tmp").write_text(str(number))
    project.check_command("find . -name '*.tmp' -delete")
    assert {f"drafts/{number}.tmp" for number in range(250)} <= project.list_saved_names()


def test_directory_without_git_and_mcp_removal_are_saved(project):
    directory = project.machine.write("sketches/old/a.txt", "a").parents[1]
    assert project.check_command("rm -r old", cwd=directory)[0] == "allow"
    assert project.check_command("", tool="mcp__files__delete_file", path="notes.txt")[0] == "allow"
    assert project.list_saved_names() == {"old/a.txt", "notes.txt"}
