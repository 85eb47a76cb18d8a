"""The render caches never change a result, and spare an edit the parsers that it does not need."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from afleet.deploy import local, planner, render_cache
from afleet.deploy.result import Options
from afleet.pack.errors import AfleetError
from afleet.render import overlays
from afleet.render.bundle import Renderer
from afleet.render.facts import parse_facts
from afleet.repo import overlay_documents, source_cache, tree
from afleet.repo.validation import ValidationErrors
from tests.deploy.stat_cache_helpers import run_with_import_trace

SERVER_PROBE_OUTPUT = {"HOME": "/Users/dev", "USER": "dev", "UNAME": "Darwin 24", "PYTHON": "/bin/python3"}
MACHINES = "machines: {{laptop: {{vars: {{role: {}}}}}, server: {{ssh: server, vars: {{role: {}}}}}}}\n"
PAGES = [
    "# Note N\n",
    "---\npaths: '*.N'\n---\nSee `references/list.md`.\n",
    "\ufeff---\r\ndescripton: N\r\n---\r\nText\r\n",
    "---\nallowed-tools: [N\nname: x\n---\nText\n",
    "---\nname: N\n",
]
TEMPLATES = [
    "N {{ vars.role }}\n",
    "N {{ machine }} {{ home }}\n",
    "---\npath: N\n---\n{% if vars.flag %}{{ vars.flag }}{% endif %}\n",
    "{% macro show() %}{{ platform }}{% endmacro %}N {{ show() }} {{ vars | tojson }}\n",
]
SETTINGS = [
    '{"env": {"A": "N"}}',
    '{"permissions": {"allow": ["Bash(N)"]}}',
    '{"env": {"A": "N"},\n"permisions": {}}',
    '{\n\n"permisions": {}, "env": {"A": "N"}}',
]
# The valid contents of each file, in which N stands for a random digit. So many edits keep the file's size.
CONTENTS = {
    "overlays/all/claude/notes/copy.md": PAGES,
    "overlays/server/claude/notes/copy.md": PAGES,
    "overlays/all/claude/agent/misplaced.md": PAGES,
    "overlays/all/claude/run.sh": ["#!/bin/sh\r\necho N\r\n", "echo N misplaced.md\n"],
    "layers/global/style.md": PAGES,
    "layers/domains/software/extra.md": PAGES,
    "layers/references/list.md": PAGES,
    "layers/project/shop/rules.md": PAGES,
    "overlays/all/claude/notes/template.md.j2": TEMPLATES,
    "layers/global/role.md.j2": TEMPLATES,
    "overlays/all/settings.json": SETTINGS,
    "layers/project/shop/settings.json": SETTINGS,
    "overlays/server/settings.json.j2": ['{"env": {"ROLE": "N{{ vars.role }}"}}'],
    "overlays/server/remove.yaml": ["settings.json: {env: [A]}\n", "files: [claude/notes/copy.md, xN]\n"],
    "overlays/all/secrets.yaml": ["files: {}  # N\n"],
    "hooks/hooks.yaml": ["guards: {secrets: {paths: [~/N]}}\n", "recall: {enabled: false}\n"],
    "inventory/projects.yaml": [
        "projects: {shop: {path: ~/shopN}}\n",
        "projects: {shop: {path: ~/shop, domains: [software]}, newN: {path: ~/new}}\n",
    ],
    "inventory/machines.yaml": [MACHINES.format("aN", "bN"), MACHINES.format("NO", "'NO'")],
    "inventory/fleet.yaml": [
        f"format: 1\napps: [{app}]\nvars: {{flag: {flag}}}\n"
        for app, flag in [("codex", "on"), ("gemini", "yes"), ("codex", "'on'"), ("", "N")]
    ],
}
REQUIRED_PATHS = ("inventory/machines.yaml", "inventory/fleet.yaml")
INVALID_CONTENTS = [
    ("overlays/all/settings.json", '{"env": '),
    ("overlays/all/settings.json", '{\n"permissions": 3}'),
    ("overlays/all/settings.json", '{"statusLine": {"type": "command"}}'),
    ("layers/global/style.md", "a\0b"),
    ("layers/global/role.md.j2", "\n{% if %}"),
    ("layers/global/role.md.j2", "{{ vars.rol }}"),
    ("hooks/hooks.yaml", "guards: {boundry: {}}\n"),
    ("inventory/projects.yaml", "projects: {shop: {path: ~/shop, domains: [absent]}}\n"),
]


def write_source(root, path, text):
    """Write the file, and restore its mtime so that only its content shows the edit."""
    file = root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    os.utime(file, (0, 0))


def edit_source(root, rng, path):
    template = rng.choice(CONTENTS[path]).replace("NO", "\0")
    write_source(root, path, template.replace("N", str(rng.randrange(3))).replace("\0", "NO"))


def run_git(root, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    subprocess.run(["git", "-C", root, *identity, *arguments], check=True, capture_output=True)


def commit_all(root):
    run_git(root, "add", "-A")
    run_git(root, "commit", "--allow-empty", "-m", "Edit")


def pull_commit(root, rng):
    clone = root.with_name(f"clone{rng.random()}")
    commit_all(root)
    run_git(root, "clone", root, clone)
    for path in rng.sample(list(CONTENTS), 3):
        edit_source(clone, rng, path)
    commit_all(clone)
    run_git(root, "pull", "--ff-only", clone)


def apply_random_edits(root, rng):
    """Apply each kind of edit in random order, and yield its description after each."""
    steps = [("edit", path) for path in CONTENTS] + [("invalidate", entry) for entry in INVALID_CONTENTS]
    steps += [(kind, None) for kind in ("delete", "delete", "delete", "chmod", "rename", "pull")]
    rng.shuffle(steps)
    for kind, argument in steps:
        optional_files = [root / path for path in CONTENTS if path not in REQUIRED_PATHS]
        file = rng.choice([file for file in optional_files if file.exists()])
        match kind:
            case "edit":
                edit_source(root, rng, argument)
            case "invalidate":
                write_source(root, *argument)
                yield f"invalid {argument}"
                edit_source(root, rng, argument[0])
            case "delete":
                file.unlink()
            case "chmod":
                (root / "overlays/all/claude/run.sh").touch()
                (root / "overlays/all/claude/run.sh").chmod(0o755)
            case "rename":
                file.rename(root / "overlays/all/claude" / f"renamed-{file.name}")
            case "pull":
                pull_commit(root, rng)
        yield f"{kind} {argument or file}"


def get_probe_outputs():
    return {"laptop": local.get_probe_output(), "server": SERVER_PROBE_OUTPUT}


def render_cached(deploy_planner):
    try:
        results = {"fleet": deploy_planner.fleet, "warnings": deploy_planner.warnings}
        for name, probe_output in get_probe_outputs().items():
            bundle = deploy_planner.get_bundle(name, probe_output)
            results[name] = json.dumps(bundle), deploy_planner.get_builder(name, probe_output).blobs
    except AfleetError as error:
        return {"errors": str(error)}
    return results


def render_uncached(deploy_planner):
    """Render without the planner's caches. `deploy_planner` only supplies the facts about the projects."""
    renderer = Renderer(tree.read_tree(deploy_planner.root), tree.read_pack(), "laptop")
    try:
        renderer.validate(local.get_probe_output())
    except AfleetError as error:
        return {"errors": str(error)}
    results = {"fleet": renderer.fleet, "warnings": list(renderer.problems.warnings)}
    for name, probe_output in get_probe_outputs().items():
        machine = renderer.fleet.machines[name]
        facts = parse_facts(deploy_planner.add_real_paths(name, probe_output), machine)
        builder = renderer.render(machine, facts, ValidationErrors())
        results[name] = json.dumps(builder.build_bundle()), builder.blobs
    return results


def compare_renders(root, description="", **options):
    deploy_planner = planner.DeployPlanner(str(root), Options(**options))
    result = render_cached(deploy_planner)
    assert result == render_uncached(deploy_planner), description
    return result


def get_cache_path():
    return Path.home() / ".cache/afleet" / render_cache.SOURCE_CACHE_ENTRY


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A fleet repo with every file of `CONTENTS`."""
    monkeypatch.setattr(planner.machine_config, "get_machine_name", lambda: "laptop")
    root = tmp_path / "fleet"
    for path in CONTENTS:
        edit_source(root, random.Random(path), path)
    run_git(root, "init")
    local.clear_probe_cache()
    yield root
    local.clear_probe_cache()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_cached_render_equals_uncached_after_random_edits(root, seed):
    for description in apply_random_edits(root, random.Random(seed)):
        result = compare_renders(root, description)
        assert ("errors" in result) == description.startswith("invalid "), (description, result.get("errors"))
    assert get_cache_path().exists()


def test_damaged_cache_is_a_miss(root):
    write_source(root, "layers/global/role.md.j2", "{{ 'cached' | upper }}")
    compare_renders(root)
    data = get_cache_path().read_bytes()
    assert b"CACHED" in data
    for index, damaged_data in enumerate([data.replace(b"CACHED", b"BROKEN"), data[: len(data) // 2], b""]):
        get_cache_path().write_bytes(damaged_data)
        write_source(root, "layers/global/style.md", f"Edit {index}\n")
        assert "errors" not in compare_renders(root)


def test_dry_run_and_process_from_before_an_upgrade_store_nothing(root, monkeypatch):
    compare_renders(root, dry_run=True)
    monkeypatch.setattr(render_cache, "PROCESS_START_NS", 0)
    compare_renders(root)
    assert not get_cache_path().parent.exists()


def test_unused_entries_do_not_accumulate():
    entries = {}
    for version in range(200):
        cache = source_cache.SourceCache(entries)
        cache.get_or_compute(version, lambda: bytes(10_000))
        entries = cache.export_entries()
    assert 1 < len(entries) < 10
    assert source_cache.SourceCache(entries).get_or_compute(198, bytes) == bytes(10_000)


def test_every_document_has_a_validator():
    assert tuple(overlay_documents.VALIDATORS) == overlays.DOCUMENTS


@pytest.mark.slow
def test_edit_imports_only_the_parser_of_the_edited_file(machine):
    parsers = {"yaml", "jinja2", "afleet.repo.claude_settings"}
    write_source(machine.repo, "layers/global/paths.md", "---\npaths: '*.py'\n---\nText\n")
    write_source(machine.repo, "layers/global/name.md.j2", "{{ machine }}\n")
    write_source(machine.repo, "overlays/all/settings.json", '{"permisions": {}}')
    assert parsers <= run_with_import_trace(machine, "deploy", "--files-only").modules
    for path, text, expected_parsers in [
        ("paths.md", "---\npaths: '*.py'\n---\nEdited\n", set()),
        ("name.md.j2", "Edited on {{ machine }}\n", {"jinja2"}),
    ]:
        write_source(machine.repo, f"layers/global/{path}", text)
        process = run_with_import_trace(machine, "deploy", "--files-only")
        assert process.modules & parsers == expected_parsers
        assert 'settings.json:1: Claude Code has no setting "permisions"' in process.stdout + process.stderr
        assert "Edited" in (machine.home / ".claude/rules/fleet" / path.removesuffix(".j2")).read_text()
