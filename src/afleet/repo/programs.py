"""The validator for `programs:` in hooks/hooks.yaml, which tells the guards what paths a program accesses."""

from afleet.pack.shell.programs.rules import (
    MODE_VERBS,
    OTHER_SELECTORS,
    POSITION_SELECTORS,
    VERBS,
    Rule,
    split_rules,
)
from afleet.repo.schema import (
    KeyPath,
    Mismatches,
    Validator,
    format_key_path,
    format_suggestion,
    make_list_validator,
    make_map_validator,
    make_mismatch,
    make_pattern_validator,
)


def _validate_rule(value: object, key_path: KeyPath) -> Mismatches:
    if not isinstance(value, str) or not split_rules(value):
        yield make_mismatch(key_path, value, 'a rule in quotes, such as "write -o" or "sync: build ."')
        return
    for _, text in split_rules(value):
        if error := _find_rule_error(Rule(text)):
            yield key_path, f'{format_key_path(key_path)} is "{value}", but {error}'


def _find_rule_error(rule: Rule) -> str | None:
    targets = (*POSITION_SELECTORS, *OTHER_SELECTORS)
    if rule.verb not in VERBS:
        hint = format_suggestion(rule.verb, VERBS) or f" Use {', '.join(VERBS)}."
        return f'"{rule.verb}" is not a verb.{hint}'
    if not all(conditions for _, conditions in rule.tests):
        return 'nothing follows its "if" or "unless".'
    if rule.verb in MODE_VERBS:
        return None
    if not all(rule.choices):
        return "it names no path. Add an option such as -o, a position such as last, or a path such as ./out."
    for word in (word for choice in rule.choices for word in choice):
        target = word.partition("+")[0]
        if rule.verb == "values" and not word.startswith("-"):
            return f'"{word}" is not an option. Options start with a dash.'
        if target not in targets and not target.startswith(tuple("-./~$")) and not target.endswith("="):
            hint = format_suggestion(word, targets) or f' For a file, write "./{word}".'
            return f'"{word}" names no path.{hint}'
    return None


PROGRAMS: Validator = make_map_validator(
    make_list_validator(_validate_rule),
    make_pattern_validator(r"[^\s/]+", "a program's name, without its directory"),
)
