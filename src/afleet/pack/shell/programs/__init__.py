"""The effects of external programs. Rule tables describe most programs, and handler functions the others.

The modules of this package are imported on demand, because a tool call needs few of them.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from types import ModuleType

    from ...effects import EffectKind
    from .invocation import Invocation

    UserRules = Mapping[str, Sequence[str]]  # `programs:` in hooks.yaml: program name -> rules
    RuleTable = dict[str, str]  # space-separated program names -> rules separated by ";"
    Handler = Callable[[Invocation], None]

# The modules that define a RULE_TABLE, in search order.
RULE_TABLE_MODULES = ("files", "packages", "formatters", "builders", "converters")
# Program -> the module that lists it in its HANDLERS.
HANDLER_MODULES = {
    "git": "git",
    "cp": "copying",
    "mv": "copying",
    "ln": "copying",
    "install": "copying",
    "rsync": "copying",
    "scp": "copying",
    "tar": "archives",
    "zip": "archives",
    "ar": "archives",
    "sed": "editing",
    "awk": "editing",
    "perl": "editing",
    "ruby": "editing",
    "vim": "editing",
    "patch": "editing",
    "sqlite3": "databases",
}
# Program -> the program whose handler it shares.
HANDLER_ALIASES = {
    "bsdtar": "tar",
    "gnutar": "tar",
    "jar": "tar",
    "mawk": "awk",
    "nawk": "awk",
    "vi": "vim",
    "nvim": "vim",
    "ex": "vim",
    "duckdb": "sqlite3",
}
# Frequent programs that have no rules. Listing them avoids loading every table.
PROGRAMS_WITHOUT_RULES = frozenset(
    "echo printf ls cd pwd true false test [ wc tr date sleep which find python python3 node sh bash".split()  # noqa: SIM905
)


def describe_effects(
    argv: list[str], user_rules: UserRules, cwd: str, env: Mapping[str, str]
) -> list[tuple[EffectKind, str]]:
    """Return the effects of running `argv`, as (kind, path). A path is absolute or relative to `cwd`."""
    invocation = describe_invocation(argv, user_rules, cwd, env)
    return invocation.effects if invocation else []


def describe_invocation(
    argv: list[str], user_rules: UserRules, cwd: str, env: Mapping[str, str]
) -> Invocation | None:
    """Apply the program's rules or handler to `argv`. Return None if the call needs no lookup.

    `user_rules` take precedence over the built-in rules and handlers.
    """
    name = argv[0].rpartition("/")[2] if argv else ""
    if name.startswith("python") and argv[1:] and argv[1].endswith(".py"):
        return describe_invocation(argv[1:], user_rules, cwd, env)  # scripts such as manage.py have rules
    if name not in user_rules and (
        name in PROGRAMS_WITHOUT_RULES or argv[1:2] in (["--help"], ["--version"])
    ):
        return None
    from .invocation import Invocation

    invocation = Invocation(argv, cwd, env)
    for candidate in list_program_names(name):
        if candidate not in user_rules and (handler := find_handler(candidate)):
            invocation.is_described = True  # unless the handler finds otherwise
            handler(invocation)
            break
        rules = ";".join(user_rules[candidate]) if candidate in user_rules else _find_rules(candidate)
        if rules is not None:
            from .rules import apply_rules

            apply_rules(rules, invocation)
            break
    return invocation


def list_program_names(name: str) -> list[str]:
    """Return the names under which a table can list the program `name`."""
    # A name may have a version, as in pip3.12 and gcc-14, or Homebrew's prefix for GNU tools, as in gsed.
    unversioned_name = name.partition("@")[0].rstrip("0123456789.-")
    return list(dict.fromkeys((name, unversioned_name, name.removeprefix("g"))))


def find_handler(program: str) -> Handler | None:
    program = HANDLER_ALIASES.get(program, program)
    if program not in HANDLER_MODULES:
        return None
    handlers: dict[str, Handler] = _import_submodule(HANDLER_MODULES[program]).HANDLERS
    return handlers[program]


def load_rule_table(module_name: str) -> RuleTable:
    table: RuleTable = _import_submodule(module_name).RULE_TABLE
    return table


def _find_rules(program: str) -> str | None:
    for module_name in RULE_TABLE_MODULES:
        for programs, rules in load_rule_table(module_name).items():
            if program in programs and program in programs.split():  # the substring test is the faster one
                return rules
    return None


def _import_submodule(name: str) -> ModuleType:
    return __import__(name, globals(), level=1)  # avoids importing importlib
