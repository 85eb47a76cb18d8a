"""afleet agent"""

import os

from afleet.cli.arguments import Args, CommandGroup, Handler, Parser, get_repo_root
from afleet.cli.output import print_json, print_line, print_table, warn_if_masked
from afleet.formatting import format_age
from afleet.pack.errors import AfleetError, UsageError
lazy from afleet.agents import manual_session, supervisor_main
lazy from afleet.agents import service as agent_service
lazy from afleet.agents.records import AgentSpec
lazy from afleet.agents.service import get_caller_id
lazy from afleet.logs import log_to_file
lazy from afleet.pack import session
lazy from afleet.pack.status.agents import format_introduction
lazy from afleet.pack.status.records import AgentRecord

START_EXAMPLE = "afleet agent start reviewer --project shop --worktree"
START_TEXT_OPTIONS = (  # the option, its metavar and its help
    ("--backend", "NAME", "claude (the default), codex, agy, openai or command"),
    ("--command", "COMMAND", "a terminal program, or a name under agents.commands in inventory/fleet.yaml"),
    ("--project", "NAME", "a registered project (default: the one that contains the current directory)"),
    ("--workdir", "DIR", "a directory inside the project"),
    ("--model", "NAME", "the model, as the backend names it"),
    ("--machine", "NAME", "run it on this machine"),
    ("--label", "LABEL", "run it on a machine with this label"),
    ("--rank", "RANK", "lead, manager or child (the default)"),
    ("--role", "NAME", "receive mail that is sent to role:NAME"),
    ("--charter", "TEXT", "instructions that it gets at each start and after compaction"),
    ("--prompt", "TEXT", "its first message"),
)
LIST_HEADERS = ("AGENT", "STATE", "MACHINE", "PROJECT", "BACKEND", "MODEL", "HEARTBEAT", "MAIL", "NOTE")


def add_agent_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, START_EXAMPLE)
    _add_start_arguments(
        group.add_action(
            "start", "start an agent, or restart a stopped one", run_start, START_EXAMPLE, json=True
        )
    )
    list_parser = group.add_action("list", "list the agents", run_list, "afleet agent list --json", json=True)
    list_parser.add_argument("--all", action="store_true", help="include retired agents")
    _add_named_action(group, "attach", "open an agent's terminal; detach with Ctrl-b d", run_attach)
    logs_parser = _add_named_action(group, "logs", "show an agent's screen or transcript", run_logs)
    logs_parser.add_argument(
        "--lines", type=int, default=200, metavar="N", help="show the last N lines (default: 200)"
    )
    nudge_parser = _add_named_action(
        group, "nudge", "send an agent mail, which wakes it", run_nudge, "'Look at the failing test'"
    )
    nudge_parser.add_argument("text", nargs="?", default="", metavar="TEXT")
    _add_named_action(group, "interrupt", "end an agent's current turn", run_interrupt)
    rename_parser = _add_named_action(
        group, "rename", "rename an agent; it keeps its mail", run_rename, "critic"
    )
    rename_parser.add_argument("new")
    _add_named_action(group, "ping", "ask for a new status, without a model request", run_ping)
    _add_named_action(group, "stop", "end an agent's process, and keep its mail and files", run_stop)
    _add_named_action(group, "retire", "stop an agent permanently; unsaved work is kept", run_retire)
    _add_named_action(group, "take", "make the current, manually started session the agent", run_take)
    supervise_parser = group.add_action(
        "supervise", "run this machine's supervisor", run_supervise, "afleet agent supervise"
    )
    supervise_parser.add_argument("--on-demand", action="store_true", help="exit once no agent needs it")


def _add_start_arguments(parser: Parser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--name", dest="name_option", metavar="NAME", help="the same as NAME")
    for option, metavar, summary in START_TEXT_OPTIONS:
        parser.add_argument(option, default="", metavar=metavar, help=summary)
    parser.add_argument(
        "--tag", action="append", default=[], metavar="LABEL", help="receive mail for label:LABEL; repeatable"
    )
    parser.add_argument("--any-machine", action="store_true", help="run it on any machine that can")
    parser.add_argument("--worktree", action="store_true", help="give it a git worktree of its own")
    parser.add_argument("--headless", action="store_true", help="no terminal: it answers each message")


def _add_named_action(
    group: CommandGroup, action: str, summary: str, handler: Handler, example_suffix: str = ""
) -> Parser:
    """Add an action whose first argument is an agent's name."""
    parser = group.add_action(
        action, summary, handler, f"afleet agent {action} reviewer {example_suffix}".strip()
    )
    parser.add_argument("name", metavar="NAME")
    return parser


def run_start(args: Args) -> None:
    if bool(args.name) == bool(args.name_option):
        raise UsageError("Give the agent one name, as in `afleet agent start reviewer`.")
    spec = AgentSpec(
        args.name or args.name_option,
        backend=args.backend,
        command=args.command,
        model=args.model,
        project=args.project,
        workdir=args.workdir,
        worktree=args.worktree,
        interactive=not args.headless,
        machine=args.machine,
        label=args.label,
        any_machine=args.any_machine,
        labels=tuple(args.tag),
        rank=args.rank,
        role=args.role,
        charter=args.charter,
        prompt=args.prompt,
    )
    agent = agent_service.start_or_restart_agent(
        args.fleet_repo, spec, caller_id=get_caller_id(), is_local_user=not session.is_in_agent_session()
    )
    warn_if_masked(spec.prompt, spec.charter)
    if args.json:
        print_json(agent)
    else:
        next_action = "attach" if agent["interactive"] else "logs"
        print_line(f"{_format_status(agent)} Next: afleet agent {next_action} {agent['name']}")


def run_list(args: Args) -> None:
    agents = agent_service.list_agents(args.fleet_repo, include_retired=args.all)
    if args.json:
        print_json(agents)
    else:
        rows = map(_build_list_row, agents)
        print_table(LIST_HEADERS, rows, "No agents. Start one with `afleet agent start NAME`.")


def _build_list_row(agent: AgentRecord) -> list[object]:
    texts = [
        agent["name"],
        agent["state"],
        agent["machine"],
        agent["project"],
        agent["backend"],
        agent["model"],
    ]
    heartbeat = format_age(agent["heartbeat"]) if agent["heartbeat"] else "never"
    return [*(text or "-" for text in texts), heartbeat, agent["waiting"], agent["note"]]


def run_attach(args: Args) -> None:
    command = agent_service.build_attach_command(args.name, caller_id=get_caller_id())
    os.execvp(command[0], command)


def run_logs(args: Args) -> None:
    text = agent_service.read_agent_logs(args.name, max(args.lines, 1), caller_id=get_caller_id())
    print_line(text or "Nothing yet.")


def run_nudge(args: Args) -> None:
    agent, message_id = agent_service.nudge_agent(
        args.fleet_repo, args.name, args.text, caller_id=get_caller_id()
    )
    warn_if_masked(args.text)
    print_line(f"Sent {message_id}. {_format_status(agent)}")


def run_interrupt(args: Args) -> None:
    agent = agent_service.interrupt_agent(args.fleet_repo, args.name, caller_id=get_caller_id())
    print_line(f'Asked "{agent["name"]}" to end its turn.')


def run_rename(args: Args) -> None:
    agent = agent_service.rename_agent(args.fleet_repo, args.name, args.new, caller_id=get_caller_id())
    print_line(f'Renamed "{args.name}" to "{agent["name"]}".')


def run_ping(args: Args) -> None:
    agent, has_answered = agent_service.ping_agent(args.fleet_repo, args.name, caller_id=get_caller_id())
    if not has_answered:
        raise AfleetError(f"{agent['machine']} has not answered yet. Check later with `afleet agent list`.")
    print_line(_format_status(agent))


def run_stop(args: Args) -> None:
    _print_stop_result(agent_service.stop_agent(args.fleet_repo, args.name, caller_id=get_caller_id()))


def run_retire(args: Args) -> None:
    _print_stop_result(agent_service.retire_agent(args.fleet_repo, args.name, caller_id=get_caller_id()))


def run_take(args: Args) -> None:
    agent = manual_session.take_agent(get_repo_root(args), args.name)
    print_line(format_introduction(agent))


def run_supervise(args: Args) -> None:
    with log_to_file("supervisor"):
        supervisor_main.run_supervisor(get_repo_root(args), on_demand=args.on_demand)


def _print_stop_result(agent: AgentRecord) -> None:
    if agent["state"] == agent["desired"]:
        print_line(_format_status(agent))
    else:
        print_line(f'Asked {agent["machine"]} to end "{agent["name"]}". See `afleet agent list --all`.')


def _format_status(agent: AgentRecord) -> str:
    return f'Agent "{agent["name"]}" is {agent["state"]} on {agent["machine"]}. {agent["note"]}'.strip()
