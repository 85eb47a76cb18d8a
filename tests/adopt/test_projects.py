"""Adopting the local settings and servers of projects."""

import json
import shutil

import pytest

from tests.support.machine import BIN
from tests.vault.helpers import deploy_files, dump_git_objects, get_secret

TOKENS = {"shop": "q8Zr3LxV0bNw7TfK2mYd5HsJ", "blog": "Xc4Pn9RgW1vLz6QeB3kUa7Md"}  # afleet:allow
SETTINGS = ".claude/settings.local.json"


@pytest.mark.slow
def test_project_servers_and_settings_are_adopted(machine):
    directories = {name: machine.add_project(name) for name in TOKENS}
    shop, blog = directories.values()
    other = machine.write(f"other/{SETTINGS}", {"model": "opus"}).parents[1]
    entries = {
        str(directory): {"mcpServers": {"db": {"command": "db", "env": {"API_TOKEN": TOKENS[name]}}}}
        for name, directory in directories.items()
    }
    entries[str(other)] = {"mcpServers": {"db": {"command": "db"}}}
    client_config = machine.write(".claude.json", {"projects": entries})
    machine.write(shop / SETTINGS, {"permissions": {"allow": ["Bash(make *)"]}, "model": "opus"})
    machine.write(blog / SETTINGS, "{broken")

    left = machine.run_json("adopt", "--yes")["left"]
    assert "not a registered project" in left["~/.claude.json project ~/other mcpServers.db"]
    assert "not a registered project" in left[f"~/other/{SETTINGS}"]
    assert "Repair it" in left[f"~/code/blog/{SETTINGS}"]
    for name, secret in (("shop", "API_TOKEN"), ("blog", "API_TOKEN_2")):
        assert f"${{secret:{secret}}}" in (machine.repo / f"layers/project/{name}/mcp.json").read_text()
        assert get_secret(machine, secret).stdout.strip() == TOKENS[name]
        assert TOKENS[name].encode() not in dump_git_objects(machine.repo)
    deploy_files(machine)
    assert not any(token in client_config.read_text() for token in TOKENS.values())
    assert machine.run_json("adopt", "--dry-run")["taken"] == []

    config = json.loads(client_config.read_text())
    config["projects"][str(shop)]["mcpServers"]["db"]["args"].append("--verbose")
    machine.write(client_config, config)
    reason = machine.run_json("adopt", "--dry-run")["left"][f"~/.claude.json projects.{shop}.mcpServers.db"]
    machine.run("sh", "-c", f"{BIN}/{reason.split('`')[1]} --yes")
    assert "--verbose" in (machine.repo / "layers/project/shop/mcp.json").read_text()

    machine.write_repo_file("layers/project/shop/settings.json", {"model": "opus"})
    deploy_files(machine)
    assert "Bash(make *)" not in (shop / SETTINGS).read_text()
    shutil.rmtree(shop)
    machine.run_afleet("uninstall", "--yes")
    assert not shop.exists()
    assert json.loads(client_config.read_text())["projects"][str(blog)] == entries[str(blog)]
