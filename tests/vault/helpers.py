"""Helpers that store secrets, and search for their plaintext."""

import base64
import json
import subprocess

# Secret values that occur nowhere else, so that any copy is a leak.
MARKER = "marker-5d1c9e77a0"
ROTATED_MARKER = "marker-b83f02c4d9"
MACHINE_KEY_PATH = ".config/afleet/keys/machine.key"
DEPLOYED_SECRETS_DIRECTORY = ".config/afleet/secrets"


def set_secret(machine, name, value=MARKER, *flags, **options):
    return machine.run_afleet("secret", "set", name, *flags, input=value, **options)


def get_secret(machine, name, **options):
    return machine.run_afleet("secret", "get", name, **options)


def deploy_files(machine, *flags, **options):
    return machine.run_afleet("deploy", "--files-only", *flags, **options)


def write_mcp_servers(machine, overlay="all", **entries):
    machine.write_repo_file(f"overlays/{overlay}/mcp.json", {"mcpServers": entries})


def read_deployed_servers(home):
    return json.loads((home / ".claude.json").read_text())["mcpServers"]


def contains_marker(data):
    """Return whether `data` contains a marker, as plaintext or in base64."""
    data = data.encode() if isinstance(data, str) else data
    forms = [
        form
        for value in (MARKER, ROTATED_MARKER)
        for form in (value.encode(), base64.b64encode(value.encode())[:20])
    ]
    return any(form in data for form in forms)


def find_files_with_marker(*directories):
    return [
        path
        for directory in directories
        for path in directory.rglob("*")
        if path.is_file() and contains_marker(path.read_bytes())
    ]


def dump_git_objects(repo):
    return subprocess.check_output(["git", "-C", repo, "cat-file", "--batch-all-objects", "--batch"])


def flip_bit(path, index=-1):
    data = bytearray(path.read_bytes())
    data[index] ^= 1
    path.write_bytes(data)
