"""A deploy installs the plugins that the settings enable, with the real Claude Code."""

import json
import shutil
import socket

import pytest

from afleet.deploy import plugin_plan
from afleet.deploy.post_deploy import plugin_client, plugins
from afleet.deploy.post_deploy.request import PostDeployRequest
from afleet.deploy.result import Options
from afleet.pack.paths import MachinePaths
from tests.deploy.remote.helpers import write_machine_inventory
from tests.support.claude import CLAUDE, get_client_command
from tests.support.machine import BIN
from tests.support.marketplaces import (
    create_marketplace,
    enable_installation,
    list_loaded_skills,
    make_settings,
    redirect_github,
)

SETTINGS = "overlays/all/settings.json"


@pytest.fixture
def laptop(machine):
    get_client_command()
    enable_installation(machine)
    return machine


def run_plan(machine, *arguments, **options):
    """Return the action and note of each plugin and marketplace in the plan, by name."""
    [result] = machine.run_json(*arguments, **options)
    changes = filter(plugin_plan.is_plugin_change, result["changes"])
    return {change["path"].split()[1]: f"{change['action']}: {change['note']}" for change in changes}


def run_step(machine, monkeypatch, settings):
    """Run the post-deploy step in this process for each plugin in `settings`."""
    path = str(machine.write(".claude/settings.json", settings))
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    request = PostDeployRequest(
        "deploy", plugins=[["enabledPlugins", name, path] for name in settings["enabledPlugins"]]
    )
    changes = plugins.install_plugins(MachinePaths(machine.env), request)
    return {change["path"].split()[1]: f"{change['action']}: {change['note']}" for change in changes}


@pytest.mark.slow
def test_plugins_are_installed_loaded_replaced_and_dropped(laptop):
    local = create_marketplace(laptop, "the market", "local", ["lint", "own"])
    redirect_github(laptop, "acme/tools", create_marketplace(laptop, "tools", "team", ["review"]))
    official = create_marketplace(laptop, "official", "claude-plugins-official", ["docs"])
    redirect_github(laptop, "anthropics/claude-plugins-official", official)
    plugin_ids = ["lint@local", "review@team", "docs@claude-plugins-official"]
    sources = {
        "local": {"source": "directory", "path": f"{local}/"},
        "team": {"source": "github", "repo": "acme/tools"},
    }
    laptop.write_repo_file(SETTINGS, make_settings(plugin_ids, **sources))
    names = [*sources, *plugin_ids]
    assert run_plan(laptop, "deploy", "--dry-run") == dict.fromkeys(names, "install: it is not installed")
    assert not (laptop.claude / "plugins").exists()
    assert run_plan(laptop, "deploy") == dict.fromkeys(names, "install: ")
    assert laptop.settings["extraKnownMarketplaces"].keys() == sources.keys()

    client = laptop.write("offline/claude", '#!/bin/sh\ntouch "$HOME/started"\n', 0o755)
    assert "up to date" in laptop.run_afleet("deploy").output
    assert not (laptop.home / "started").exists()
    assert list_loaded_skills(laptop) == {"lint-first", "review-first", "docs-first"}

    shutil.rmtree(laptop.claude / "plugins/cache/claude-plugins-official")
    assert run_plan(laptop, "status", expected_exit_code=1) == {
        "docs@claude-plugins-official": "install: its files are missing"
    }
    assert "lacks the plugin docs@" in laptop.run_afleet("doctor", expected_exit_code=1).output
    client.unlink()

    manifest = local / "lint/.claude-plugin/plugin.json"
    manifest_text = manifest.read_text()
    manifest.write_text("{")
    output = laptop.run_afleet("doctor", expected_exit_code=1).output
    assert "plugin lint@local: Claude Code does not load it" in output
    assert "plugin review@team" not in output
    manifest.write_text(manifest_text)

    laptop.run(CLAUDE, "plugin", "install", "own@local")
    fork = create_marketplace(laptop, "fork", "team", ["review"], edition="second")
    sources["team"] = {"source": "git", "url": fork.as_uri(), "ref": "main"}
    settings = make_settings(["review@team"], **sources)
    settings["enabledPlugins"]["lint@local"] = False
    laptop.write_repo_file(SETTINGS, settings)
    assert run_plan(laptop, "deploy") == {"team": "install: ", "review@team": "install: "}
    assert list_loaded_skills(laptop) == {"review-second", "own-first"}
    assert laptop.settings["enabledPlugins"] == {"review@team": True, "lint@local": False, "own@local": True}


@pytest.mark.slow
def test_each_failure_has_advice_blocks_nothing_and_is_retried(laptop, monkeypatch):
    team = create_marketplace(laptop, "team", "team", ["good"])
    parts = create_marketplace(laptop, "parts", "parts", ["app", "base"])
    laptop.write(parts / "app/.claude-plugin/plugin.json", {"name": "app", "dependencies": ["base"]})
    settings = make_settings(
        ["new@team", "a@gone", "a@undeclared", "a@private", "a@alias", "app@parts", "good@team"],
        team={"source": "git", "url": team.as_uri()},
        gone={"source": "git", "url": (laptop.home / "gone").as_uri()},
        private={"source": "git", "url": "https://me:hunter2@127.0.0.1:9/a.git"},
        alias={"source": "directory", "path": str(create_marketplace(laptop, "other", "other", []))},
        parts={"source": "directory", "path": str(parts)},
    )
    notes = run_step(laptop, monkeypatch, settings)
    assert notes["good@team"] == "install: "
    assert "not found" in notes["new@team"]
    assert "Check its name" in notes["new@team"]
    assert "Failed to clone" in notes["a@gone"]
    assert "deploy again" in notes["a@gone"]
    assert "Add it to extraKnownMarketplaces" in notes["a@undeclared"]
    assert "credential helper" in notes["a@private"]
    assert "hunter2" not in str(notes)
    assert "name in its marketplace.json" in notes["a@alias"]
    assert 'depends on "base@parts"' in notes["app@parts"]
    assert laptop.settings == settings
    assert "app@parts" in json.loads((laptop.state / "unverified-plugins.json").read_text())

    create_marketplace(laptop, "team", "team", ["good", "new"])
    shutil.rmtree(laptop.claude / "plugins/cache/team")
    settings["enabledPlugins"] = dict.fromkeys(["new@team", "good@team", "app@parts", "base@parts"], True)
    assert set(run_step(laptop, monkeypatch, settings).values()) == {"install: "}
    assert (laptop.claude / "plugins/cache/team/good").is_dir()


@pytest.mark.slow
def test_hanging_source_times_out(laptop, monkeypatch):
    monkeypatch.setattr(plugin_client, "COMMAND_TIMEOUT_SECONDS", 10)
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = {"source": "git", "url": f"http://127.0.0.1:{server.getsockname()[1]}/a.git"}
        notes = run_step(laptop, monkeypatch, make_settings(["a@slow"], slow=source))
        server.settimeout(20)
        with server.accept()[0] as connection:
            connection.settimeout(20)
            while connection.recv(4096):  # ends only if git was killed
                pass
    assert notes["a@slow"].startswith('error: marketplace "slow" failed')
    assert "timed out" in notes["a@slow"]


def test_missing_client_leaves_plugins_pending(machine, monkeypatch):
    machine.env["PATH"] = str(machine.home)
    notes = run_step(machine, monkeypatch, make_settings(["a@b"]))
    assert notes == {"a@b": f"pending: {plugins.NO_CLIENT_NOTE}"}


@pytest.mark.parametrize(
    ("variable", "options", "advice"),
    [
        ("no", Options(), "AFLEET_INSTALL=no"),
        ("no", Options(files_only=True, unattended=True), "AFLEET_INSTALL=no"),
        ("", Options(files_only=True), "--files-only"),
    ],
)
def test_skipped_installation_is_pending(monkeypatch, variable, options, advice):
    monkeypatch.setenv("AFLEET_INSTALL", variable)
    outcome = {"missing_plugins": [["enabledPlugins", "a@b", "/settings.json", "it is not installed"]]}
    assert plugin_plan.select_installable(outcome, options) == []
    [change] = plugin_plan.list_planned_changes(outcome, options)
    assert change["action"] == "pending"
    assert advice in change["note"]


def test_plugin_that_an_older_afleet_ignores_is_pending(monkeypatch):
    monkeypatch.setenv("AFLEET_INSTALL", "yes")
    outcome = {"missing_plugins": [["enabledPlugins", "a@b", "/settings.json", "it is not installed"]]}
    [change] = plugin_plan.list_unreported_changes(outcome, Options(), [])
    assert (change["action"], change["path"]) == ("pending", "plugin a@b")


@pytest.mark.slow
def test_unattended_sync_installs_plugin_for_one_project_and_respects_its_removal(remote, laptop):
    shop = laptop.add_project("shop")
    worktree = laptop.home / "shop-fix"
    laptop.run_git("worktree", "add", "-q", worktree, cwd=shop)
    source = {"source": "git", "url": create_marketplace(laptop, "market", "team", ["lint"]).as_uri()}
    settings = make_settings(["lint@team"], team=source)
    laptop.write_repo_file("overlays/all/layers/project/shop/settings.json", settings)
    laptop.commit()
    laptop.run_afleet("sync", "--unattended")
    assert list_loaded_skills(laptop, worktree) == {"lint-first"}
    assert list_loaded_skills(laptop) == set()
    assert laptop.run_git("status", "--porcelain", cwd=shop) == ""

    installed = laptop.claude / "plugins/installed_plugins.json"
    installed.unlink()
    for directory in (shop, worktree):
        laptop.write(directory / ".claude/settings.local.json", settings | {"enabledPlugins": {}})
    laptop.run_afleet("sync", "--unattended")
    assert not installed.exists()


@pytest.mark.slow
def test_plugins_are_installed_over_ssh(laptop, serve):
    (host,) = serve(1)
    write_machine_inventory(laptop, server=host.name)
    market = create_marketplace(laptop, "market", "local", ["lint"])
    shutil.copytree(market, laptop.repo / "overlays/server/claude/market", ignore=lambda *_: [".git"])
    source = {"source": "directory", "path": "~/.claude/market"}
    laptop.write_repo_file("overlays/server/settings.json", make_settings(["lint@local"], local=source))
    for program in (BIN / "afleet", CLAUDE):
        host.write(f".local/bin/{program.name}", f'#!/bin/sh\nexec {program} "$@"\n').chmod(0o755)
    assert run_plan(laptop, "deploy", "server") == {"local": "install: ", "lint@local": "install: "}
    shutil.rmtree(host.home / ".claude/plugins/cache")
    assert run_plan(laptop, "deploy", "server", "--dry-run") == {
        "lint@local": "install: its files are missing"
    }
