"""Parse and apply a program's rules, each `[SUBCOMMANDS:] VERB WORDS [or WORDS] [if TESTS] [unless TESTS]`.

docs/programs.md is the reference.
"""

from __future__ import annotations

from .invocation import Invocation, get_base_name, is_remote_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import EffectKind

EFFECT_VERBS = ("write", "entry", "tree", "build", "rewrite", "read")
MODE_VERBS = ("dry", "readonly", "unknown", "deep", "remote")
VERBS = (*EFFECT_VERBS, *MODE_VERBS, "values", "folder")
# Selectors of operands by position, and by other properties.
POSITION_SELECTORS = {
    "all": slice(0, None),
    "first": slice(0, 1),
    "second": slice(1, 2),
    "third": slice(2, 3),
    "rest": slice(1, None),
    "last": slice(-1, None),
    "but-last": slice(0, -1),
}
OTHER_SELECTORS = ("existing", "missing", "download", "program")
MAX_SUBCOMMAND_DEPTH = 3


class Rule:
    """One rule, parsed from its `text` without the subcommands."""

    def __init__(self, text: str, subcommand_depth: int | None = None) -> None:
        self.is_general = subcommand_depth is None  # whether it applies to every subcommand
        self.subcommand_depth = subcommand_depth or 0  # how many leading operands name the subcommand
        self.verb, *words = text.split()
        clause: list[str] = []
        self.choices = [clause]  # the words of each alternative, which `or` separates
        self.tests: list[tuple[bool, list[str]]] = []  # (True for `if` and False for `unless`, its tests)
        for word in words:
            if word == "or":
                clause = []
                self.choices.append(clause)
            elif word in ("if", "unless"):
                clause = []
                self.tests.append((word == "if", clause))
            else:
                clause.append(word)


def split_rules(text: str) -> list[tuple[str, str]]:
    """Return (subcommands, rule text) for each of the semicolon-separated rules in `text`."""
    lines = (line.rpartition(": ") for line in text.replace("\n", " ").split(";"))
    return [(subcommands, rule_text) for subcommands, _, rule_text in lines if rule_text.strip()]


def apply_rules(text: str, invocation: Invocation) -> None:
    """Add the effects that the rules in `text` describe to `invocation`."""
    selected_rules = _select_rules(text, invocation)
    rules = [rule for rule in selected_rules if _are_conditions_met(rule, invocation)]
    modes = set()
    for rule in rules:
        if rule.verb == "folder":
            invocation.change_directory(_select_paths(rule, invocation))
        elif rule.verb in MODE_VERBS and (
            not rule.choices[0] or _passes_any(rule.choices[0], rule, invocation)
        ):
            modes.add(rule.verb)
    is_read_only = "dry" in modes or "readonly" in modes
    # A general rule whose conditions fail says nothing about a subcommand that no rule names.
    has_effect_rule = any(
        rule.verb in EFFECT_VERBS and (not rule.is_general or rule in rules or ": " not in text)
        for rule in selected_rules
    )
    invocation.is_described = is_read_only or (has_effect_rule and "unknown" not in modes)
    for rule in rules:
        if rule.verb == "read" or (rule.verb in EFFECT_VERBS and not is_read_only):
            for path in _select_paths(rule, invocation):
                if not ("remote" in modes and is_remote_path(path)):
                    _record_path(rule.verb, path, "deep" in modes, invocation)


def _select_rules(text: str, invocation: Invocation) -> list[Rule]:
    """Parse the arguments of `invocation`, and return the general rules and those for its subcommand."""
    lines = split_rules(text)
    rules = [Rule(rule_text) for subcommands, rule_text in lines if not subcommands]
    operands = _parse_arguments(rules, invocation)
    if len(rules) == len(lines):
        return rules
    # In a rule, "-" stands for no subcommand.
    subcommand_depths = {
        "/".join(operands[:depth]) or "-": min(depth, len(operands))
        for depth in range(1, MAX_SUBCOMMAND_DEPTH + 1)
    }
    for subcommands, rule_text in lines:
        for subcommand in subcommand_depths.keys() & subcommands.split():
            rules.append(Rule(rule_text, subcommand_depths[subcommand]))
    # Options differ between subcommands, so the arguments are parsed again.
    _parse_arguments(rules, invocation)
    return [] if invocation.has_option("--help") else rules


def _parse_arguments(rules: list[Rule], invocation: Invocation) -> list[str]:
    """Parse the arguments of `invocation` with the options that `rules` mention, and return the operands."""
    value_options = []
    tested_words = []
    for rule in rules:
        words = [word.partition("+")[0] for choice in rule.choices for word in choice]
        if rule.verb in MODE_VERBS:
            tested_words += words
        else:
            value_options += [word for word in words if word.startswith("-")]
        tested_words += [test.partition("=")[0] for _, tests in rule.tests for test in tests]
    # A program with a single-dash long option, such as -out, does not cluster short options.
    has_single_dash_long_option = any(
        word[:1] == "-" and word[1:3].isalpha() and len(word) > 2 for word in value_options + tested_words
    )
    return invocation.parse_arguments(" ".join(value_options), allow_clusters=not has_single_dash_long_option)


def _are_conditions_met(rule: Rule, invocation: Invocation) -> bool:
    return all(_passes_any(tests, rule, invocation) == expected for expected, tests in rule.tests)


def _passes_any(tests: list[str], rule: Rule, invocation: Invocation) -> bool:
    operands = invocation.operands[rule.subcommand_depth :]
    return any(_passes_test(test, operands, invocation) for test in tests)


def _passes_test(test: str, operands: list[str], invocation: Invocation) -> bool:
    """Evaluate one test: `-option`, `-option=value`, an operand count `N+`, `prefix*` or an operand."""
    if test.startswith("-"):
        name, equals, value = test.partition("=")
        if name in invocation.options and (not equals or value in invocation.options[name]):
            return True
        return test in operands  # passed through to another tool, as in `cargo fmt -- --check`
    if test.endswith("+") and test[:-1].isdecimal():
        return len(operands) >= int(test[:-1])
    if test.endswith("*"):
        return any(operand.startswith(test[:-1]) for operand in operands)
    return test in operands


def _select_paths(rule: Rule, invocation: Invocation) -> list[str]:
    """Return the paths of the first alternative of `rule` that selects any."""
    operands = invocation.operands[rule.subcommand_depth :]
    for choice in rule.choices:
        paths = []
        for word in choice:
            selector, _, suffix = word.partition("+")
            paths += [path + suffix for path in _evaluate_selector(selector, operands, invocation)]
        if paths:
            return paths
    return []


def _evaluate_selector(selector: str, operands: list[str], invocation: Invocation) -> list[str]:
    if selector in POSITION_SELECTORS:
        return operands[POSITION_SELECTORS[selector]]
    if selector == "existing":
        return [path for path in operands if invocation.exists(path)]
    if selector == "missing":
        return [path for path in operands if not invocation.exists(path)]
    if selector == "download":
        return [get_base_name(url.partition("?")[0]) for url in operands]
    if selector == "program":
        return [invocation.argv[0]] if "/" in invocation.argv[0] else []
    if selector.startswith("-"):
        return invocation.get_values(selector.rstrip("?"))
    if selector.endswith("="):
        return [operand.removeprefix(selector) for operand in operands if operand.startswith(selector)]
    if selector.startswith(("$", "~")):
        variable, slash, suffix = selector.partition("/")
        value = invocation.env.get(variable[1:] or "HOME")
        return [value + slash + suffix] if value else []
    return [selector.removeprefix("./")]


def _record_path(verb: str, path: str, is_recursive: bool, invocation: Invocation) -> None:
    """Add the effect that `verb`, one of EFFECT_VERBS, has on `path`."""
    kind: EffectKind
    if verb in ("build", "rewrite"):
        if not invocation.is_directory(path):
            kind = "build" if path == "." else "write"
        elif verb == "rewrite" and not invocation.find_repository_root(path):
            kind = "tree"  # outside a repository, no ignore file keeps a formatter out of nested projects
        else:
            kind = "build"
    elif verb == "read":
        kind = "read"
    elif verb == "tree":
        kind = "tree"
    elif verb == "entry":
        kind = "tree" if is_recursive else "entry"
    elif is_recursive and invocation.is_directory(path):
        kind = "tree"
        path = path.rstrip("/") + "/"  # the slash makes the path follow a final symlink, as a write does
    else:
        kind = "write"
    invocation.add_effects(kind, [path])
