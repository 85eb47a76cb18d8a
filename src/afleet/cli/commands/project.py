"""`afleet project`."""

import argparse
lazy import os
lazy import shlex

from afleet.cli.arguments import Args, CommandGroup, Parser, get_repo_root
from afleet.cli.output import print_advice, print_json, print_table
from afleet.pack.errors import UsageError
lazy from afleet.inventory import move, projects, scan
lazy from afleet.pack.paths import get_local_paths
lazy from afleet.repo import loader

# The options of `set` that hold one value: key in projects.yaml, metavar and help.
VALUE_OPTIONS = (
    ("priority", "N", "0 (highest) to 5; default 3"),
    ("repo", "OWNER/NAME", "its GitHub repository, or a git URL"),
    ("template", "KIT", "the kit that `afleet enroll` writes"),
    ("test_command", "COMMAND", "the command that runs its tests"),
)
# The options of `set` that change a list: key in projects.yaml, option name, metavar and help.
LIST_OPTIONS = (
    ("domains", "domain", "D", "load this domain from the start"),
    ("may_write", "may-write", "PROJECT", "let its sessions write to this project"),
)
ID_NOTICE = "Its entry now has an `id`, so upgrade any machine whose afleet has no `project rename`."


def add_project_arguments(parser: Parser) -> None:
    example = "afleet project add shop ~/code/shop --domain software"
    group = CommandGroup(parser, example)
    add_parser = group.add_action("add", "register a project", run_add, example)
    add_parser.add_argument("name", metavar="NAME")
    add_parser.add_argument("path", metavar="PATH")
    add_parser.add_argument(
        "--domain",
        action="append",
        default=[],
        metavar="D",
        help="load this domain from the start; repeatable",
    )
    add_parser.add_argument(
        "--test-first", action="store_true", help="require a failing test before a change to source"
    )
    add_parser.add_argument("--priority", type=int, metavar="N", help="0 (highest) to 5; default 3")
    add_parser.add_argument("--repo", metavar="OWNER/NAME", help="its GitHub repository, or a git URL")
    add_parser.add_argument("--template", metavar="KIT", help="the kit that `afleet enroll` writes")
    add_parser.add_argument(
        "--fresh", action="store_true", help="start empty, even if this repository was a project before"
    )
    scan_parser = group.add_action(
        "scan",
        "register the git repositories in a directory",
        run_scan,
        "afleet project scan ~/code",
        json=True,
    )
    scan_parser.add_argument("directory", metavar="DIR")
    scan_parser.add_argument("--depth", type=int, default=3, metavar="N", help="levels to search; default 3")
    scan_parser.add_argument("--dry-run", "-n", action="store_true", help="list them and change nothing")
    group.add_action("list", "list the projects", run_list, "afleet project list --json", json=True)
    remove_parser = group.add_action(
        "remove",
        "unregister a project; its directory stays",
        run_remove,
        "afleet project remove shop",
        yes=True,
    )
    remove_parser.add_argument("name", metavar="NAME")
    rename_parser = group.add_action(
        "rename",
        "rename a project; its memory, mail and layer follow",
        run_rename,
        "afleet project rename shop store",
    )
    rename_parser.add_argument("old_name", metavar="OLD")
    rename_parser.add_argument("new_name", metavar="NEW")
    move_parser = group.add_action(
        "move",
        "move a project's directory, or record that it moved",
        run_move,
        "afleet project move shop ~/work/shop",
    )
    move_parser.add_argument("name", metavar="NAME")
    move_parser.add_argument("path", metavar="PATH")
    move_parser.add_argument(
        "--all-machines", action="store_true", help="change the default path, not only this machine's"
    )
    move_parser.add_argument("--record-only", action="store_true", help="never move the directory")
    _add_set_arguments(
        group.add_action(
            "set",
            "change a project's options",
            run_set,
            "afleet project set shop --priority 1 --may-write blog",
        )
    )


def _add_set_arguments(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME")
    for key, metavar, help_text in VALUE_OPTIONS:
        option = key.replace("_", "-")
        choices = parser.add_mutually_exclusive_group()
        value_type = int if key == "priority" else str
        choices.add_argument(f"--{option}", type=value_type, metavar=metavar, help=help_text)
        choices.add_argument(f"--no-{option}", action="store_true", help=f"unset --{option}")
    for key, option, metavar, help_text in LIST_OPTIONS:
        for flag, destination, text in (
            (f"--{option}", key, help_text),
            (f"--no-{option}", f"no_{key}", f"undo --{option}"),
        ):
            parser.add_argument(
                flag,
                dest=destination,
                action="append",
                default=[],
                metavar=metavar,
                help=f"{text}; repeatable",
            )
    parser.add_argument(
        "--test-first",
        action=argparse.BooleanOptionalAction,
        help="require a failing test before a change to source",
    )
    parser.add_argument(
        "--share", action=argparse.BooleanOptionalAction, help="send its memory to the other machines"
    )
    parser.add_argument(
        "--path",
        action="append",
        default=[],
        metavar="MACHINE=PATH",
        help="its directory on one machine; repeatable",
    )
    parser.add_argument(
        "--no-path",
        action="append",
        default=[],
        metavar="MACHINE",
        help="use the default path there; repeatable",
    )


def run_add(args: Args) -> None:
    fields = {
        "priority": args.priority,
        "domains": args.domain,
        "test_first": args.test_first,
        "repo": args.repo,
        "template": args.template,
    }
    path, registration = projects.add_project(
        get_repo_root(args), args.name, args.path, fields, is_fresh=args.fresh
    )
    warning = "" if os.path.isdir(os.path.expanduser(path)) else ", which does not exist on this machine yet"
    print_advice(f'Added project "{args.name}" at {path}{warning}. Next: afleet deploy')
    if registration.restored_name:
        print(
            f'It was the project "{registration.restored_name}", and gets that memory, mail and layer back. '
            "To start empty, remove it and add it with --fresh."
        )
    elif registration.is_name_reused:
        print("Another project had this name. This one gets none of its memory, mail or layer.")
    if registration.project_id != args.name:
        print(ID_NOTICE)


def run_scan(args: Args) -> None:
    results = scan.scan_directory(get_repo_root(args), args.directory, args.depth, args.dry_run)
    if args.json:
        print_json([result._asdict() for result in results])
        return
    rows = ((result.name, result.path, result.repo or "", result.outcome) for result in results)
    empty_message = f"No git repository is within {args.depth} levels of {args.directory}."
    print_table(("PROJECT", "PATH", "REPO", "OUTCOME"), rows, empty_message)
    for result in results:
        if result.outcome == scan.MOVED:
            directory = shlex.quote(get_local_paths().expand_path(result.path))
            print(f'To record the move of "{result.name}": afleet project move {result.name} {directory}')
    count = sum(result.outcome in (scan.ADDED, scan.LOCATED, scan.RESTORED) for result in results)
    if count and args.dry_run:
        print("Nothing was written, as this is a dry run.")
    elif count:
        print_advice(f"Registered {count} {'project' if count == 1 else 'projects'}. Next: afleet deploy")


def run_list(args: Args) -> None:
    project_rows = loader.list_projects(get_repo_root(args))
    paths = get_local_paths()
    if args.json:
        print_json(project_rows)
        return
    rows = (
        (
            project["name"],
            project["priority"],
            paths.shorten_path(project["folder"]) + ("" if project["present"] else " (missing)"),
            ", ".join(project["domains"]),
        )
        for project in project_rows
    )
    print_table(
        ("PROJECT", "PRIORITY", "PATH", "DOMAINS"),
        rows,
        "No projects. Add one with `afleet project add NAME PATH`.",
    )


def run_remove(args: Args) -> None:
    removal = projects.remove_project(get_repo_root(args), args.name)
    print_advice(f'Removed project "{args.name}". Next: afleet deploy')
    layer_note = f", and its layer is now in {removal.layer_archive}" if removal.layer_archive else ""
    print(f"Its memory and mail are kept{layer_note}. Adding the same repository again brings them back.")
    for path in removal.referring_files:
        print(f"{path} still names it, and would apply to a new project with that name.")


def run_rename(args: Args) -> None:
    has_id = projects.rename_project(get_repo_root(args), args.old_name, args.new_name)
    print(f'Renamed project "{args.old_name}" to "{args.new_name}", with its memory, mail and layer.')
    if has_id:
        print(ID_NOTICE)
    print_advice("Next: afleet deploy")


def run_move(args: Args) -> None:
    result = move.move_project(
        get_repo_root(args),
        args.name,
        args.path,
        all_machines=args.all_machines,
        record_only=args.record_only,
    )
    old_path, new_path = map(get_local_paths().shorten_path, (result.old_directory, result.new_directory))
    if result.is_directory_moved:
        print(f"Moved {old_path} to {new_path}.")
    elif old_path != new_path and os.path.isdir(result.old_directory):
        print(f"No file was moved, and {old_path} still exists.")
    scope = " on this machine; --all-machines changes the default path" if result.is_machine_specific else ""
    print(f'Project "{args.name}" is at {new_path}{scope}.')
    if result.nested_names:
        print(f"The projects inside it follow: {', '.join(result.nested_names)}.")
    print_advice("Next: afleet deploy")


def run_set(args: Args) -> None:
    options = vars(args)
    values: dict[str, object] = {
        key: options[key] for key, _, _ in VALUE_OPTIONS if options[key] is not None or options[f"no_{key}"]
    }
    # A default value is not stored.
    if args.test_first is not None:
        values["test_first"] = True if args.test_first else None
    if args.share is not None:
        values["share"] = None if args.share else False
    paths: dict[str, str | None] = dict.fromkeys(args.no_path)
    for assignment in args.path:
        machine, _, path = assignment.partition("=")
        if not path:
            raise UsageError(
                f'--path takes MACHINE=PATH, not "{assignment}". For this machine, use `afleet project move`.'
            )
        paths[machine] = get_local_paths().shorten_path(path)  # bash expands the ~ in MACHINE=~/path
    added = {key: options[key] for key, *_ in LIST_OPTIONS}
    removed = {key: options[f"no_{key}"] for key in added}
    if not (values or paths or any(added.values()) or any(removed.values())):
        raise UsageError("Give an option to change. `afleet project set --help` lists them.")
    changes = projects.ProjectChanges(values, added, removed, paths)
    if projects.configure_project(get_repo_root(args), args.name, changes):
        print_advice(f'Changed project "{args.name}". Next: afleet deploy')
    else:
        print(f'Project "{args.name}" already has these options.')
