"""A project with every kind of work that no commit holds, and the guards running on it in this process."""

import contextlib
import json
import os
import subprocess
from unittest import mock

from afleet.pack.hook_protocol import HookRequest, HookResponse
from afleet.pack.hooks.handlers.guards import run_guards
from afleet.snapshots import service as snapshot_service
from tests.support.machine import Machine

SETUP_SCRIPT = r"""
set -e
git init -q --bare ~/remote.git
git init -qb main . && git remote add origin ~/remote.git
mkdir -p src/deep docs
for name in src/modified.py src/deep/clean.py src/both.py src/staged.py docs/clean.md hidden.cfg stashed.txt
do
    echo "committed $name" > $name
done
printf '%s\n' .env '*.log' data/ build/ node_modules/ local.cfg > .gitignore
git add -A && git commit -qm Start && git push -qu origin main
git switch -qc other && echo other > local.cfg && echo other > notes.txt && git add -f local.cfg notes.txt
git commit -qm Other && git push -q origin other
git switch -qc topic main && echo topic > topic.txt && git add -A && git commit -qm Topic
git switch -qc stacked && echo stacked > stacked.txt && git add -A && git commit -qm Stacked
git switch -qc lone main && echo lone > lone.txt && git add -A && git commit -qm Lone
git switch -q --detach main && git commit -q --allow-empty -m Tagged && git tag -am Tag only-tag
git switch -q main && git branch merged
echo unpushed > unpushed.txt && git add -A && git commit -qm Unpushed
for number in 1 2; do echo "stash $number" > stashed.txt && git stash -q; done
git worktree add -q --detach .trees/second && echo second > .trees/second/new.txt
echo .trees >> .git/info/exclude
git config alias.wipe 'reset --hard' && git config alias.nuke '!git reset --hard && git clean -fd'

echo modified > src/modified.py
echo staged > src/staged.py && echo staged-only > src/both.py && echo added > src/added.py
git add src/[sba]*.py
echo edited-again > src/both.py
git update-index --assume-unchanged hidden.cfg && echo hidden-edit > hidden.cfg
echo notes > notes.txt
printf '#!/bin/sh\n' > run.sh && chmod 750 run.sh
mkdir -m 700 drafts && printf '\0\377\r\n' > 'drafts/a b.bin' && echo odd > "drafts/$(printf 'odd\n\377*')"
ln -s ../notes.txt drafts/link
echo TOKEN=1 > .env && chmod 600 .env && echo local > local.cfg && echo log > debug.log
mkdir -p data build node_modules/left-pad src/__pycache__
echo rows > data/dev.db && echo out > build/app.js && echo js > node_modules/left-pad/index.js
echo pyc > src/__pycache__/a.pyc
mkdir -p ~/Documents ~/.config/tool ~/.cache/tool ~/empty
echo thesis > ~/Documents/thesis.txt && echo a=1 > ~/.config/tool/rc && echo x > ~/.cache/tool/x
git clone -qb main ~/remote.git ~/unregistered && echo edit > ~/unregistered/hidden.cfg
"""


class WorkingProject:
    def __init__(self, home):
        self.machine = machine = Machine("laptop", home)
        self.path = machine.write("code/shop/README.md", "# shop\n").parent
        machine.run("sh", "-c", SETUP_SCRIPT, cwd=self.path)
        machine.run_afleet("init", machine.repo, "--machine", "laptop")
        machine.write_repo_file("inventory/projects.yaml", {"projects": {"shop": {"path": "~/code/shop"}}})
        machine.add_project("blog")
        machine.run_afleet("deploy", "--files-only")
        self.config = json.loads((machine.plugin / "machine.json").read_text())
        self.template = home.with_name("template")
        subprocess.run(["cp", "-a", self.path, self.template], check=True)

    def reset(self):
        subprocess.run(["rm", "-rf", self.path, self.machine.state / "snapshots"], check=True)
        subprocess.run(["cp", "-a", self.template, self.path], check=True)

    def use_environment(self, start_directory=None):
        env = {**self.machine.env, "CLAUDE_PROJECT_DIR": str(start_directory or self.path)}
        return mock.patch.dict(os.environ, env, clear=True)

    def check_command(self, command, cwd=None, tool="Bash", **arguments):
        """Return the decision ("allow" for none), the reasons, and the lines for the model."""
        payload = {
            "tool_name": tool,
            "tool_input": arguments or {"command": command},
            "cwd": str(cwd or self.path),
        }
        response = HookResponse()
        with self.use_environment(cwd):
            _, verdicts = run_guards(HookRequest("PreToolUse", payload, self.config), response)
        if response.failures:
            raise response.failures[0][1]
        reasons = " ".join(reason for _, reason in verdicts.values())
        return response.decision if verdicts else "allow", reasons, response.context

    def run(self, command):
        return self.machine.run("bash", "-c", command, cwd=self.path, expected_exit_code=None)

    def list_saved_names(self):
        with self.use_environment():
            return {
                item["name"]
                for snapshot in snapshot_service.list_snapshots()
                for item in snapshot_service.describe_snapshot(snapshot["id"])["items"]
            }

    def restore_latest(self):
        with self.use_environment(), contextlib.chdir(self.path):
            snapshot_service.restore_snapshot("latest", [], None, lambda _: None, lambda _: None)
