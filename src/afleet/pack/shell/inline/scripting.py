"""Track literal paths through inline Perl, Ruby and awk, and through Python that `ast` cannot parse."""

from __future__ import annotations

from ..run import simulate_program
from ..state import UNKNOWN
from .library import simulate_call, to_string
from .node import evaluate_tokens
from .translate import translate_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..state import Shell
    from .library import Value

# Command -> the functions of Perl, and of Ruby's File, Dir and FileUtils, that take the same arguments.
FUNCTIONS_BY_COMMAND = {
    "rm": "unlink delete rm rm_f remove remove_file rmdir",
    "rm -r": "rmtree remove_tree rm_r rm_rf remove_dir remove_entry",
    "mv": "rename move mv",
    "cp": "copy cp copy_file",
    "cp -r": "cp_r",
    "ln": "link symlink ln ln_s ln_sf",
    "touch": "touch utime",
    "chmod": "chmod",
    "chmod -R": "chmod_R",
}
COMMANDS = {name: command for command, names in FUNCTIONS_BY_COMMAND.items() for name in names.split()}
# These write the path in their first argument.
WRITING_FUNCTIONS = "write binwrite write_file spew truncate mkdir mkdir_p makedirs make_path mkpath".split()  # noqa: SIM905
PROCESS_FUNCTIONS = ("system", "exec", "spawn", "popen")
OTHER_FUNCTIONS = ("open", "chdir", "cd", "glob")
FUNCTIONS = frozenset((*COMMANDS, *WRITING_FUNCTIONS, *PROCESS_FUNCTIONS, *OTHER_FUNCTIONS))
RUBY_MODULES = ("File", "FileUtils", "Dir", "IO", "Pathname", "Kernel")
# A method with another of these names is more likely to be that of a string or a collection.
PATH_METHODS = ("write", "spew", "rmtree", "remove_tree", "mkpath", "unlink", "touch")
PATH_FUNCTIONS = {"join": "Path", "path": "Path", "expand_path": "expanduser", "home": "home", "pwd": "cwd"}


def analyze_script(code: str, language: str, operands: list[str], shell: Shell) -> None:
    """Record the effects of running `code`, which is "perl", "ruby", "awk" or "python"."""
    if language == "python":
        evaluate_tokens(translate_code(code, language), {}, simulate_call, shell)
        return

    def simulate_function(
        name: str, arguments: list[Value], _keywords: Mapping[str, Value], call_shell: Shell
    ) -> Value:
        module, dot, function = name.rpartition(".")
        if dot and not module:
            is_known = function in PATH_METHODS and arguments[0] != UNKNOWN
            return _simulate_function(function, arguments[:1], call_shell) if is_known else UNKNOWN
        if language == "perl":
            if function == "open":
                return _simulate_perl_open(arguments, call_shell)
            is_known = function not in ("delete", "write", "join")
        else:
            is_known = module in RUBY_MODULES or name in (*PROCESS_FUNCTIONS, "open", "Pathname")
        if name in ("Pathname", "Pathname.new", "File.new"):
            function = "open"  # which returns the path
        return _simulate_function(function, arguments, call_shell) if is_known else UNKNOWN

    code = code.replace("Dir.home", "Dir.home()").replace("Dir.pwd", "Dir.pwd()")
    variables: dict[str, Value] = {"ARGV": operands, "_ARGV": operands}
    evaluate_tokens(translate_code(code, language, FUNCTIONS), variables, simulate_function, shell)


def _simulate_function(function: str, arguments: list[Value], shell: Shell) -> Value:
    words = [
        to_string(item)
        for argument in arguments
        for item in (argument if isinstance(argument, list) else [argument])
    ]
    if not words:
        return simulate_call(PATH_FUNCTIONS.get(function, ""), [], {}, shell)
    if function in COMMANDS:
        simulate_program([*COMMANDS[function].split(), "--", *words], shell)
    elif function in WRITING_FUNCTIONS:
        shell.record_effect("write", words[0])
    elif function in PROCESS_FUNCTIONS:
        simulate_call("system", [words] if words[1:] else [words[0]], {}, shell)
    elif function in OTHER_FUNCTIONS or function in PATH_FUNCTIONS:
        name = "chdir" if function == "cd" else PATH_FUNCTIONS.get(function, function)
        return simulate_call(name, list(words), {}, shell)
    return UNKNOWN


def _simulate_perl_open(arguments: list[Value], shell: Shell) -> Value:
    """Simulate `open HANDLE, MODE, PATH`, or the form in which the mode is a prefix of the path."""
    mode, *paths = [to_string(argument).strip() for argument in arguments[1:]] or [""]
    if mode.startswith((">", "+")) and "&" not in mode[:3]:
        path = paths[0] if paths else mode.lstrip("+<> ")
        shell.record_effect("write", path, is_append=mode.startswith(">>"))
    return UNKNOWN
