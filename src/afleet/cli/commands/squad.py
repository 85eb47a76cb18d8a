"""afleet squad"""

from afleet.cli.arguments import Args, CommandGroup, Parser
from afleet.cli.output import print_json, print_line, print_table
from afleet.cli.text_input import read_message_text
lazy from afleet.squads import handoffs
lazy from afleet.squads import service as squad_service
lazy from afleet.squads.records import RoleStatus

UP_EXAMPLE = 'afleet squad up refine --project shop --task "Refine the checkout issue"'
OUTCOME_HEADERS = ("MEMBER", "")


def add_squad_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, UP_EXAMPLE)
    group.add_action("list", "list the blueprints", run_list, "afleet squad list", json=True)
    _add_lifecycle_actions(group)
    _add_handoff_actions(group)


def _add_lifecycle_actions(group: CommandGroup) -> None:
    up = group.add_action("up", "make a squad's agents match its blueprint", run_up, UP_EXAMPLE)
    status = group.add_action(
        "status", "show a squad's members", run_status, "afleet squad status refine", json=True
    )
    scale = group.add_action(
        "scale", "set how many members a role has", run_scale, "afleet squad scale refine planner 2"
    )
    down = group.add_action("down", "retire a squad's members", run_down, "afleet squad down refine")
    for parser in (up, status, scale, down):
        parser.add_argument("name", help="the blueprint inventory/squads/NAME.yaml")
    up.add_argument(
        "--project", default="", help="the project to work in (default: the blueprint's, or the current one)"
    )
    up.add_argument("--task", default="", metavar="TEXT", help="a message for the blueprint's first role")
    scale.add_argument("role")
    scale.add_argument("count", type=int)


def _add_handoff_actions(group: CommandGroup) -> None:
    handoff = group.add_action(
        "handoff", "as a member, send work to another role", run_handoff, "afleet squad handoff - < plan.md"
    )
    handoff.add_argument("--to", default="", metavar="ROLE", help="required if the role has several targets")
    group.add_action(
        "pending", "list the hand-offs that need approval", run_pending, "afleet squad pending", json=True
    )
    accept = group.add_action("accept", "approve a pending hand-off", run_accept, "afleet squad accept 3f9a")
    retry = group.add_action(
        "retry", "return a pending hand-off with a note", run_retry, 'afleet squad retry 3f9a "Smaller tasks"'
    )
    for parser in (accept, retry):
        parser.add_argument("id")
    for parser in (handoff, retry):
        parser.add_argument("text", nargs="*", help="read from standard input if it is - or omitted")


def run_list(args: Args) -> None:
    squads = squad_service.list_squads(args.fleet_repo)
    if args.json:
        print_json(squads)
        return
    rows = [(squad["name"], squad["state"], squad["members"], squad["description"]) for squad in squads]
    print_table(("SQUAD", "STATE", "MEMBERS", "DESCRIPTION"), rows, "No blueprints.")


def run_up(args: Args) -> None:
    outcomes = squad_service.start_squad(args.fleet_repo, args.name, args.project, args.task)
    print_table(OUTCOME_HEADERS, outcomes, "The squad has no members.")


def run_scale(args: Args) -> None:
    outcomes = squad_service.scale_role(args.fleet_repo, args.name, args.role, args.count)
    print_table(OUTCOME_HEADERS, outcomes, "Saved the count in the blueprint. The squad is down.")


def run_down(args: Args) -> None:
    outcomes = squad_service.retire_squad(args.fleet_repo, args.name)
    print_table(OUTCOME_HEADERS, outcomes, "The squad is already down.")


def run_status(args: Args) -> None:
    status = squad_service.get_squad_status(args.fleet_repo, args.name)
    if args.json:
        print_json(status)
        return
    location = f" in {status['project']}" if status["project"] else ""
    print_line(f"Squad {status['name']} is {status['state']}{location}.")
    rows = [row for role in status["roles"] for row in _build_role_rows(role)]
    rows += [
        [member["role"], "", "", member["name"], member["machine"], member["state"], member["note"]]
        for member in status["former_members"]
    ]
    print_table(("ROLE", "SIZE", "WAITING", "MEMBER", "MACHINE", "STATE", "NOTE"), rows, "")
    if status["pending"]:
        print_line(
            f"Hand-offs that need your approval: {len(status['pending'])}. See `afleet squad pending`."
        )


def _build_role_rows(role: RoleStatus) -> list[list[object]]:
    """Return one table row for each member of `role`, or a single row if it has none."""
    role_cells = [role["role"], f"{len(role['members'])}/{role['count']}", role["waiting"]]
    if not role["members"]:
        return [[*role_cells, "", "", "", ""]]
    return [
        [*role_cells, member["name"], member["machine"], member["state"], member["note"]]
        for member in role["members"]
    ]


def run_handoff(args: Args) -> None:
    message, needs_approval = handoffs.send_handoff(args.fleet_repo, read_message_text(args.text), args.to)
    outcome = "waits for the operator's approval" if needs_approval else "was sent"
    print_line(f"Hand-off {message['id']} {outcome}.")


def run_pending(args: Args) -> None:
    pending_handoffs = squad_service.list_pending_handoffs()
    if args.json:
        print_json(pending_handoffs)
        return
    paragraphs = [
        f"{handoff['id']}  {handoff['from']} to {handoff['to']}\n{handoff['text']}"
        for handoff in pending_handoffs
    ]
    print_line("\n\n".join(paragraphs) or "No hand-off needs your approval.")


def run_accept(args: Args) -> None:
    handoff = handoffs.accept_handoff(args.fleet_repo, args.id)
    print_line(f"Accepted. It goes to the {handoff['to']}.")


def run_retry(args: Args) -> None:
    handoff = handoffs.retry_handoff(args.fleet_repo, args.id, read_message_text(args.text))
    print_line(f"Sent back to the {handoff['role']}.")
