"""The keys of each `--json` output, MCP tool and REST reply may be added to, never removed or renamed.

`pins/released.json` is what the release printed. Outputs and keys added since then go in `pins/added.json`.
"""

import json
import re
from pathlib import Path

import pytest

from tests.compat.endpoint import serve_completions
from tests.compat.outputs import Scenario
from tests.compat.release import read_released_file
from tests.support.machine import BIN, CHECKOUT


def load_pins(*names):
    pins = {}
    for name in names:
        for output, paths in json.loads((Path(__file__).parent / f"pins/{name}.json").read_text()).items():
            pins.setdefault(output, set()).update(paths)
    return pins


def record_outputs(machine):
    with serve_completions() as endpoint:
        return dict(Scenario(machine, endpoint).run())


def parse_command_options(reference):
    """Map each command in docs/commands.md, which is generated from the parser, to its options."""
    _, *parts = re.split(r"^#+ (afleet .+)\n", reference, flags=re.MULTILINE)
    return {
        command: set(
            re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(re.findall(r"^\| `(.+?)`", body, re.M)))
        )
        for command, body in zip(parts[::2], parts[1::2], strict=True)
    }


@pytest.fixture
def command_options():
    return parse_command_options((CHECKOUT / "docs/commands.md").read_text())


def test_every_json_command_has_a_pin(command_options):
    json_commands = {command for command, options in command_options.items() if "--json" in options}
    pinned = {
        re.split(r" [-(]", name)[0] for name in load_pins("released", "added") if name.startswith("afleet ")
    }
    assert json_commands == pinned, "record the command in outputs.py, and pin it in pins/added.json"


def test_released_commands_and_options_remain(command_options):
    released = parse_command_options(read_released_file("docs/commands.md"))
    assert "--dry-run" in released["afleet deploy"]
    assert {name: options & command_options[name] for name, options in released.items()} == released


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_pins_equal_the_output_of_the_release(create_machine):
    assert record_outputs(create_machine("laptop")) == load_pins("released")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_current_outputs_have_every_pinned_key(create_machine):
    outputs, pins = record_outputs(create_machine("laptop", BIN)), load_pins("released", "added")
    missing = {
        name: sorted(absent) for name, paths in pins.items() if (absent := paths - outputs.get(name, set()))
    }
    assert not missing, f"removed or renamed: {json.dumps(missing, indent=2)}"
    tools = {name.split()[-1] for name in outputs if name.startswith("mcp parameters ")}
    unrecorded = {f"mcp reply {tool}" for tool in tools} - set(outputs)
    unrecorded |= {name for name, paths in outputs.items() if name.startswith("rest ") and not paths}
    assert not unrecorded, "record these replies in outputs.py"
    unpinned = {name: sorted(paths) for name, paths in outputs.items() if name not in pins}
    assert not unpinned, f"add to pins/added.json: {json.dumps(unpinned, indent=2)}"
    assert set(outputs) == set(pins)
