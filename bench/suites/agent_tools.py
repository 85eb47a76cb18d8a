"""The MCP tools for agents and saved conversations, at a usual size and at ten times that size."""

import json
from collections.abc import Iterator

from afleet.agents import transcripts
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from bench import workload
from bench.harness import Home, open_scratch_directory
from bench.mcp_client import start_mcp_server
from bench.suites.commands import MACHINES, PROJECTS, TEXT, create_fleet
from bench.table import Row

AGENTS = 30
CONVERSATIONS = 200
MESSAGES = 2000  # in the conversation that is read
TRANSCRIPT_ENTRIES = 200


def measure_rows(rounds: int) -> Iterator[Row]:
    for scale in (1, 10):
        with open_scratch_directory() as directory:
            home = create_fleet(Home(directory), MACHINES * scale, PROJECTS * scale)
            create_agents(home, scale)
            create_conversations(home, scale)
            yield from measure_tools(home, scale, rounds + 1)


def measure_tools(home: Home, scale: int, call_count: int) -> Iterator[Row]:
    agent_count = f"{AGENTS * scale} agents"
    names = [f"new{index}" for index in range(call_count)]
    with start_mcp_server(home, home.path / "code/p0") as client:
        yield client.measure_tool("status", agent_count, [{}] * call_count, "a29")
        # On another machine, so that the time is afleet's own and no client starts.
        calls = [{"name": name, "prompt": TEXT, "project": "p1", "machine": "m1"} for name in names]
        yield client.measure_tool("spawn", agent_count, calls, "new")
        for tool in ("interrupt", "stop"):
            yield client.measure_tool(tool, agent_count, [{"agent": name} for name in names], "new")
        size = f"{TRANSCRIPT_ENTRIES * scale:,} entries"
        yield client.measure_tool("transcript", size, [{"agent": "a0"}] * call_count, TEXT)
        size = f"{CONVERSATIONS * scale:,} conversations"
        yield client.measure_tool("list_conversations", size, [{"app": "claude"}] * call_count, "Note")
        calls = [{"app": "claude", "id": "long"}] * call_count
        yield client.measure_tool("read_conversation", f"{MESSAGES * scale:,} messages", calls, TEXT)


def create_agents(home: Home, scale: int) -> None:
    state_directory = str(home.path / ".local/state/afleet")
    with (home.path / "fleet/inventory/fleet.yaml").open("a") as file:
        file.write("agents: {max_agents: 1000}\n")
    with Ledger(state_directory, "m0") as ledger:
        for index in range(MACHINES * scale, AGENTS * scale):
            agents.set_fields(ledger, f"a{index}", name=f"a{index}", machine="m2", desired="running")
    ledger.db.close()
    for text in [*(file.text for file in workload.generate_files(TRANSCRIPT_ENTRIES * scale)), TEXT]:
        transcripts.append_entry(state_directory, "a0", "assistant", text)


def create_conversations(home: Home, scale: int) -> None:
    def format_messages(texts: list[str]) -> str:
        records = (
            {"type": ("user", "assistant")[index % 2], "cwd": str(home.path), "message": {"content": text}}
            for index, text in enumerate(texts)
        )
        return "".join(json.dumps(record) + "\n" for record in records)

    texts = [file.text for file in workload.generate_files(MESSAGES)]
    for index in range(CONVERSATIONS * scale):
        home.write(f".claude/projects/p{index % PROJECTS}/c{index}.jsonl", format_messages(texts[:10]))
    home.write(".claude/projects/p0/long.jsonl", format_messages([*texts * scale, TEXT]))
