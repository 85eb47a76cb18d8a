"""Models of the library functions of Python and Node that read, write or compute paths."""

from __future__ import annotations

import os

from ..find import sample_paths, walk_directory
from ..interpreters import simulate_shell
from ..patterns import expand_glob, matches_glob
from ..programs.databases import MODIFYING_STATEMENTS
from ..run import simulate_program
from ..state import MAX_ITEMS, MAX_PATH_LENGTH, NO_MATCH, UNKNOWN, Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Union

    from ...effects import EffectKind
    from ..state import Shell

    # A value in the analyzed program. Paths and open files are strings, and any other object is UNKNOWN.
    Value = Union[str, Sequence["Value"], Mapping[str, "Value"]]

# The effect on each argument (None for no effect) -> the functions. A method's receiver comes first.
FUNCTIONS_BY_EFFECTS: dict[tuple[EffectKind | None, ...], str] = {
    ("write",): "write_text write_bytes touch mkdir makedirs chmod chown utime truncate make_archive "
    "writeFile appendFile createWriteStream outputFile ensureDir mkdtemp "
    "matplotlib.pyplot.savefig numpy.save numpy.savez numpy.savetxt cv2.imwrite",
    ("entry",): "os.remove unlink rmdir removedirs symlink_to hardlink_to",
    ("tree",): "rmtree rm",
    (None, "write"): "copyfile copyFile copytree cp urlretrieve unpack_archive extractall "
    "to_csv to_json to_parquet to_excel to_pickle savefig save",
    (None, "entry"): "symlink link",
    ("tree", "entry"): "rename renames os.replace",
}
EFFECTS_BY_FUNCTION = {name: kinds for kinds, names in FUNCTIONS_BY_EFFECTS.items() for name in names.split()}
EQUIVALENT_PROGRAMS = {"shutil.copy": "cp", "copy2": "cp", "shutil.move": "mv"}
PATH_CONSTRUCTORS = ("Path", "PurePath", "PosixPath", "joinpath", "os.path.join")
IDENTITY_FUNCTIONS = (
    "str",
    "fspath",
    "list",
    "sorted",
    "as_posix",
    "strip",
    "rstrip",
    "trim",
    "toString",
    "String",
    "normpath",
    "decode",
)
PROCESS_FUNCTIONS = (
    "system",
    "popen",
    "Popen",
    "check_call",
    "check_output",
    "getoutput",
    "subprocess.run",
    "subprocess.call",
    "exec",
    "execFile",
    "spawn",
)
OUTPUT_FUNCTIONS = ("check_output", "getoutput", "execSync", "execFileSync")
PRINT_FUNCTIONS = ("print", "pprint", "pprint.pprint", "console.log")
# These keyword arguments are treated as further positional arguments, in this order.
POSITIONAL_KEYWORDS = (
    "file",
    "path",
    "name",
    "filename",
    "args",
    "src",
    "dst",
    "mode",
    "extract_dir",
    "path_or_buf",
)


class _Call:
    """One call in the analyzed program."""

    def __init__(self, name: str, arguments: list[Value], keywords: Mapping[str, Value]) -> None:
        self.name = name
        self.base_name = name.rpartition(".")[2].removesuffix("Sync")
        self.keywords = keywords
        self.arguments = arguments + [keywords[key] for key in POSITIONAL_KEYWORDS if key in keywords]
        self.strings = [to_string(argument) for argument in self.arguments]
        if name == ".replace" and len(self.arguments) == 2:  # Path.replace; str.replace takes one more
            self.base_name = "rename"

    def get_string(self, index: int) -> str:
        return self.strings[index] if index < len(self.strings) else UNKNOWN


def to_string(value: Value) -> str:
    return value[:MAX_PATH_LENGTH] if isinstance(value, str) else UNKNOWN


def to_list(value: Value) -> list[Value]:
    """Return the items that iterating over `value` gives."""
    return list(value)[:MAX_ITEMS] if isinstance(value, (list, dict)) else [UNKNOWN]


def get_item(container: Value, index: int) -> Value:
    """Return `container[index]`, or UNKNOWN if `container` is not a list or is too short."""
    items: Sequence[Value] = container[index:] if isinstance(container, list) else []
    return items[0] if items else UNKNOWN


def simulate_call(name: str, arguments: list[Value], keywords: Mapping[str, Value], shell: Shell) -> Value:
    """Record the effects of a library call, and return its result.

    `name` is qualified for a module's function (`os.remove`), and starts with a dot for a method (`.unlink`).
    """
    call = _Call(name, arguments, keywords)
    if kinds := EFFECTS_BY_FUNCTION.get(name) or EFFECTS_BY_FUNCTION.get(call.base_name):
        # The destination of a method is its last argument, whether or not the receiver is the source.
        paths = call.strings[-2:] if kinds[0] is None and name.startswith(".") else call.strings
        for kind, path in zip(kinds, paths):
            if kind:
                shell.record_effect(kind, path)
        return UNKNOWN
    if program := EQUIVALENT_PROGRAMS.get(name) or EQUIVALENT_PROGRAMS.get(call.base_name):
        simulate_program([program, "--", call.get_string(0), call.get_string(1)], shell)
        return UNKNOWN
    if name in PROCESS_FUNCTIONS or (call.base_name in PROCESS_FUNCTIONS and name not in ("exec", ".exec")):
        return _simulate_process(call, shell)
    for simulate in (_simulate_file_call, _simulate_database_call, _evaluate_path_call, _evaluate_list_call):
        result = simulate(call, shell)
        if result is not None:
            return result
    return UNKNOWN


def _simulate_process(call: _Call, shell: Shell) -> Value:
    """Simulate a call that starts a process. Return its output if that is the result, and is one line."""
    options = call.keywords
    for argument in call.arguments:
        if isinstance(argument, dict):  # Node passes options as an object
            options = argument
    returns_output = call.name.endswith(OUTPUT_FUNCTIONS)
    is_captured = returns_output or "capture_output" in options
    child = shell.fork(stdin=Stream(UNKNOWN), stdout=Stream() if is_captured else None)
    if "cwd" in options:
        child.change_directory(to_string(options["cwd"]))
    command_arguments = call.arguments[:2]
    if any(isinstance(argument, list) for argument in command_arguments):
        words: list[Value] = []
        for argument in command_arguments:
            words += argument if isinstance(argument, list) else [argument]
        simulate_program([to_string(word) for word in words if not isinstance(word, dict)], child)
    elif command_arguments:
        simulate_shell(["-c", call.strings[0]], child)
    if not returns_output:
        return UNKNOWN
    shell.add_expansion_sources(child.stdout.sources)
    output = child.stdout.get_text().strip()
    return UNKNOWN if "\n" in output else output or UNKNOWN


def _simulate_file_call(call: _Call, shell: Shell) -> Value | None:
    """Simulate a call that opens, reads or prints a file, or changes directory. Return None for others."""
    path = call.get_string(0)
    if call.base_name in ("open", "ZipFile", "TarFile"):
        mode = call.get_string(1)
        if mode[:1] in "wax" or "+" in mode:
            shell.record_effect("write", path, is_append=mode[:1] == "a")
        else:
            shell.add_expansion_sources(shell.open_file(path).sources)
        return path
    if call.base_name in ("read_text", "read_bytes", "readFile"):
        shell.add_expansion_sources(shell.open_file(path).sources)
    elif call.name in PRINT_FUNCTIONS or call.name.endswith("stdout.write"):
        shell.stdout.append("", shell.expansion_sources)
    elif call.base_name == "chdir":
        shell.change_directory(path)
    elif call.name == "fileinput.input" and "inplace" in call.keywords and call.arguments:
        files = [path] if isinstance(call.arguments[0], str) else to_list(call.arguments[0])
        for file in files:
            shell.record_effect("write", to_string(file))
    else:
        return None
    return UNKNOWN


def _simulate_database_call(call: _Call, shell: Shell) -> Value | None:
    """Simulate a sqlite3 call, and return None for others. A connection or cursor is its database's path."""
    path = call.get_string(0)
    if call.name == "sqlite3.connect" and not path.startswith((":", "file:")):
        if not os.path.exists(shell.make_absolute(path) or "/"):
            shell.record_effect("write", path)
        return path
    if call.name == ".cursor":
        return path
    if call.name.startswith(".execute") and call.get_string(1).lstrip().lower().startswith(
        MODIFYING_STATEMENTS
    ):
        shell.record_effect("write", path)
        return UNKNOWN
    return None


def _evaluate_path_call(call: _Call, shell: Shell) -> Value | None:
    """Return the result of a call that computes a path or a string, and None for other calls."""
    name = call.name
    base_name = call.base_name
    strings = call.strings or ["."]
    path = strings[0]
    if name in PATH_CONSTRUCTORS or base_name in PATH_CONSTRUCTORS:
        return to_string(os.path.join(*strings))
    if name == "path.join":
        return to_string("/".join(strings))
    if base_name in IDENTITY_FUNCTIONS:
        return call.arguments[0] if call.arguments else UNKNOWN
    if base_name in ("resolve", "abspath", "realpath", "absolute"):
        return shell.resolve_path(os.path.join(*strings)) or UNKNOWN
    if base_name in ("cwd", "getcwd", "home", "homedir"):
        return shell.get_scalar("PWD" if "cwd" in base_name else "HOME")
    if base_name == "expanduser":
        return shell.get_scalar("HOME") + path[1:] if path.startswith("~") else path
    if base_name == "getenv" or name == "os.environ.get":
        return shell.get_scalar(path)
    if base_name in ("dirname", "basename"):
        directory, file_name = os.path.split(path)
        return directory if base_name == "dirname" else file_name
    if name == ".with_suffix":
        return os.path.splitext(path)[0] + strings[-1]
    if name == ".with_name":
        return path.rpartition("/")[0] + "/" + strings[-1]
    if name == ".format":
        for argument in strings[1:]:
            path = path.replace("{}", argument, 1)
        return to_string(path.replace("{", UNKNOWN))
    return None


def _evaluate_list_call(call: _Call, shell: Shell) -> Value | None:
    """Return the result of a call that produces a list, such as a directory listing. None for other calls."""
    strings = call.strings or ["."]
    root = strings[0]
    if call.name == ".split" and len(strings) == 1:
        return strings[0].split()
    if call.name == ".items" and isinstance(call.arguments[0], dict):
        return [[key, value] for key, value in call.arguments[0].items()]
    if call.base_name in ("listdir", "readdir"):
        return [entry.name for entry in shell.list_directory(root)] or [UNKNOWN]
    if call.name == "os.walk":
        entries = walk_directory(root, shell)
        return [[path, UNKNOWN, UNKNOWN] for path, file_type, _ in entries if file_type == "d"]
    if call.name == ".rglob":
        paths = [path for path, _, _ in walk_directory(root, shell)]
        matches = [path for path in paths if matches_glob(strings[-1], os.path.basename(path), shell.context)]
        return sample_paths(matches, shell) or [os.path.join(root, NO_MATCH)]
    if call.base_name in ("glob", "iglob", "iterdir"):
        pattern = os.path.join(root, "*") if call.base_name == "iterdir" else os.path.join(*strings[:2])
        shell.shopt_options |= {"globstar"}
        return sample_paths(expand_glob(pattern, shell), shell) or [pattern]
    return None
