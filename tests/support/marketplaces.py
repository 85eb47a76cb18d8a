"""Plugin marketplaces in local git repositories."""

import re

from tests.support.claude import CLAUDE, run_session

MARKER = "skill-of-{plugin}-{edition}"


def create_marketplace(machine, directory, name, plugins, edition="first", **manifest):
    """Commit a marketplace at `directory`. Each plugin has one skill, whose description is MARKER."""
    directory = machine.home / directory
    entries = [{"name": plugin, "source": f"./{plugin}"} for plugin in plugins]
    catalog = {"name": name, "owner": {"name": "Test"}, "plugins": entries}
    machine.write(directory / ".claude-plugin/marketplace.json", catalog)
    for plugin in plugins:
        fields = {"name": plugin, "version": "1.0.0", **manifest}
        machine.write(directory / plugin / ".claude-plugin/plugin.json", fields)
        description = MARKER.format(plugin=plugin, edition=edition)
        machine.write(directory / plugin / "skills/work/SKILL.md", f"---\ndescription: {description}\n---\n")
    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Publish"]):
        machine.run_git(*step, cwd=directory)
    return directory


def redirect_github(machine, repo, directory):
    """Make git fetch the GitHub repository `repo` from `directory`."""
    for url in (f"https://github.com/{repo}.git", f"git@github.com:{repo}.git"):
        machine.run_git("config", "--global", "--add", f"url.{directory}.insteadOf", url)


def enable_installation(machine):
    """Let a deploy install plugins, and no other software."""
    machine.env["AFLEET_INSTALL"] = "yes"
    # The client tries `ssh git@github.com` before it clones a `github` source.
    script = '#!/bin/sh\ncase "$*" in *github.com*) exit 255 ;; esac\nPATH=${PATH#*:} exec ssh "$@"\n'
    ssh = machine.write("offline/ssh", script, 0o755)
    machine.env["PATH"] = f"{ssh.parent}:{CLAUDE.parent}:{machine.env['PATH']}"
    machine.write_repo_file("overlays/all/packages.yaml", "skip: [afleet, claude, git, python, tmux]\n")


def make_settings(plugins, **sources):
    marketplaces = {name: {"source": source} for name, source in sources.items()}
    return {"enabledPlugins": dict.fromkeys(plugins, True), "extraKnownMarketplaces": marketplaces}


def list_loaded_skills(machine, cwd=None):
    """Return the plugin and edition of each skill that the real client sends to the model."""
    request = run_session(machine, cwd or machine.home, "Done.").sent()[0]
    return set(re.findall(r"skill-of-(\w+-\w+)", request))
