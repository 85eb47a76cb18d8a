"""Parse a recursive search: which directories it enters, which files it opens and which lines it prints."""

from __future__ import annotations

import os

from ...shell.programs.options import parse_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import Command
    from ...json_types import JsonObject
    from ...shell.programs.options import Options

SEARCH_PROGRAMS = ("grep", "egrep", "fgrep", "ggrep", "rg", "ag", "ack")
COMMON_VALUE_OPTIONS = "-e --regexp -f --file -A -B -C -m -d --max-count --context"
GREP_VALUE_OPTIONS = COMMON_VALUE_OPTIONS + " -D --include --exclude --exclude-dir"
RIPGREP_VALUE_OPTIONS = (
    COMMON_VALUE_OPTIONS + " -g --glob --iglob -t --type -T --type-not -r -j -M --max-depth --sort --color"
)
QUIET_OPTIONS = "-l -q -c --quiet --count --files-with-matches --files-without-match --files"
CONTEXT_OPTIONS = (
    "-A -B -C --after-context --before-context --context -z --null-data -U --multiline --passthru"
)
UNKNOWN = "\0"  # the shell analysis's placeholder for text that is known only at run time


class Search:
    """One search by `program`, with the options as `parse_options` returns them."""

    def __init__(
        self, program: str, patterns: list[str], options: Options, unrestricted_level: int = 0
    ) -> None:
        self._program = program
        self._patterns = patterns
        self._options = options
        is_grep = program.endswith("grep")
        globs = self._get_values("-g --glob --iglob")
        negated_globs = [glob[1:].removesuffix("/**").rstrip("/") for glob in globs if glob.startswith("!")]
        self.include_globs = self._get_values("--include") + [glob for glob in globs if glob[:1] != "!"]
        self._file_types = self._get_values("-t --type")
        self._exclude_globs = self._get_values("--exclude") + negated_globs
        self._excluded_directories = self._get_values("--exclude-dir") + negated_globs
        self._includes_hidden = is_grep or self.has_option("--hidden -.") or unrestricted_level > 1
        self.includes_ignored = (
            is_grep or self.has_option("--no-ignore --no-ignore-vcs") or unrestricted_level > 0
        )
        self.follows_symlinks = self.has_option("-R --dereference-recursive" if is_grep else "-L --follow")

    def has_option(self, names: str) -> bool:
        return not self._options.keys().isdisjoint(names.split())

    def enters_directory(self, name: str, is_ignored: bool) -> bool:
        if self._excluded_directories and _matches_any_glob(name, self._excluded_directories):
            return False
        is_skipped = is_ignored or (name[0] == "." and not self._includes_hidden)
        return not is_skipped or _matches_any_glob(name, self.include_globs)

    def selects_file(self, name: str) -> bool:
        if _matches_any_glob(name, self._exclude_globs):
            return False
        if self.include_globs:  # a matching glob overrides the rule for hidden files
            return _matches_any_glob(name, self.include_globs)
        if self._file_types:
            return name.rpartition(".")[2].replace("yml", "yaml") in self._file_types
        return self._includes_hidden or name[0] != "."

    def prints_lines_of(self, content: bytes) -> bool:
        from ...shell.provenance.regex import compile_pattern

        if b"\0" in content and not self.has_option("-a --text"):
            return False
        if self.has_option("-v --invert-match -f --file"):  # these can print any line
            return True
        text = content.decode(errors="replace")
        expressions = (compile_pattern(pattern, self._program, self._options) for pattern in self._patterns)
        if not any(expression.search(text) for expression in expressions):
            return False
        from ...shell.provenance.settings import matches_only_settings

        if any(name in CONTEXT_OPTIONS.split() or name[1:].isdigit() for name in self._options):
            return True
        return not matches_only_settings(text, self._patterns, self._program, self._options)

    def _get_values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self._options.get(name, ())]


def parse_grep_tool_call(arguments: JsonObject) -> Search:
    options: Options = {"--hidden": [], "-g": [*str(arguments.get("glob") or "").split(), "!.git"]}
    if arguments.get("-i"):
        options["-i"] = []
    if any(arguments.get(name) for name in ("-A", "-B", "-C", "context", "multiline")):
        options["-C"] = []
    if arguments.get("type"):
        options["-t"] = [arguments["type"]]
    return Search("rg", [arguments.get("pattern") or ""], options)


def parse_search_command(command: Command, directory: str) -> Search | None:
    """Return the search that `command` prints from the files below `directory`, if it does so."""
    is_grep = command.program.endswith("grep")
    options, operands = parse_options(command.argv, GREP_VALUE_OPTIONS if is_grep else RIPGREP_VALUE_OPTIONS)
    patterns = options.get("-e", []) + options.get("--regexp", [])
    if not patterns and "-f" not in options and "--file" not in options:
        patterns = operands[:1]
        operands = operands[1:]
    unrestricted_level = sum(word.count("u") for word in command.argv if word.rstrip("u") == "-")
    search = Search(command.program, patterns, options, max(unrestricted_level, "-u" in options))
    if search.has_option(QUIET_OPTIONS):
        return None
    is_recursive = not is_grep or search.has_option("-r -R --recursive --dereference-recursive -d")
    for operand in operands or ["."]:
        known_prefix, unknown, _ = operand.partition(UNKNOWN)
        if (is_recursive or unknown) and os.path.realpath(
            os.path.join(command.cwd, known_prefix)
        ) == directory:
            return search
    return None


def _matches_any_glob(name: str, globs: list[str]) -> bool:
    return any(_matches_glob(name, os.path.basename(glob.rstrip("/"))) for glob in globs)


def _matches_glob(name: str, glob: str) -> bool:
    if not any(char in glob for char in "*?[{"):  # `fnmatch` imports `re`
        return name == glob
    from fnmatch import fnmatchcase

    prefix, _, remainder = glob.partition("{")
    alternatives, brace, suffix = remainder.partition("}")
    if brace:
        return any(_matches_glob(name, prefix + choice + suffix) for choice in alternatives.split(","))
    return fnmatchcase(name, glob)
