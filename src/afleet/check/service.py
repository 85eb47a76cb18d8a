"""`afleet check`: validate and render a fleet repo without a host, a key or a write."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from afleet.agents import backends
from afleet.check import working_tree
from afleet.check.platforms import list_platforms
from afleet.check.problems import Problem, Report, parse_problem
from afleet.check.renders import check_renders
from afleet.pack import commit_scan, credentials
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import is_fleet_repo
from afleet.render.bundle import Renderer
from afleet.repo import machine_config, pre_commit_hook, squads, stray_files, tree
from afleet.repo.model import PLATFORMS
from afleet.repo.validation import ValidationErrors

PYINFRA_FILE = re.compile(r"(deploy|inventory)/.*\.py|config\.py")
IGNORED_MESSAGE = (
    "git ignores this file, so no other clone has it. Add it with `git add --force`, or remove it."
)


def find_repo(selected_repo: str | None) -> str:
    """Return `selected_repo`, $AFLEET_REPO, the repo that contains the cwd, or the enrolled repo."""
    root = selected_repo or os.environ.get("AFLEET_REPO")
    if not root:
        cwd = Path.cwd()
        root = next(filter(is_fleet_repo, map(str, (cwd, *cwd.parents))), None)
    if not root and (config := machine_config.load_machine_config()):
        root = config.repo
    if not root or not is_fleet_repo(root):
        raise UsageError(
            f"{root or os.getcwd()} is not a fleet repo: it has no inventory/machines.yaml. "
            "Run the command in one, or name one with `afleet --repo DIR`."
        )
    return os.path.abspath(root)


def check_repo(root: str) -> Report:
    try:
        report = _check_sources(root)
    except AfleetError as error:  # a file is unreadable, so nothing can be rendered
        report = Report(root, [], [], [parse_problem("error", str(error))])
    paths = working_tree.list_unignored_files(root)
    problems = [
        *report.problems,
        *_check_credentials(root, paths),
        *_check_python_syntax(root, paths),
        *(parse_problem("warning", text) for text in stray_files.find_stray_files(root)),
    ]
    problems.sort(key=lambda problem: (problem.severity, problem.file, problem.line or 0))
    return report._replace(problems=problems)


def _check_sources(root: str) -> Report:
    sources = tree.read_tree(root)
    local_name = machine_config.get_machine_name()
    renderer = Renderer(sources, {}, local_name)
    problems = [*check_renders(renderer), *_check_blueprints(root)]
    if ignored_paths := working_tree.list_ignored_sources(root):
        problems += [Problem("warning", path, None, IGNORED_MESSAGE) for path in ignored_paths]
        cloned_sources = tree.read_directories(
            tree.BUILTIN_DIRECTORY, tree.BUILTIN_SOURCE_DIRECTORIES, tree.BUILTIN_PREFIX
        ) | {path: sources[path] for path in sources if path not in ignored_paths}
        known_problems = {(problem.location, problem.message) for problem in problems}
        problems += [
            problem._replace(message=f"without the files that git ignores, {problem.message}")
            for problem in check_renders(Renderer(cloned_sources, {}, local_name))
            if problem.severity == "error" and (problem.location, problem.message) not in known_problems
        ]
    machines = renderer.fleet.machines
    platforms = {platform for machine in machines.values() for platform in list_platforms(machine)}
    return Report(root, list(machines), [name for name in PLATFORMS if name in platforms], problems)


def _check_blueprints(root: str) -> Iterator[Problem]:
    for name, source in squads.read_blueprint_sources(root).items():
        if not re.fullmatch(squads.NAME_PATTERN, name):
            continue  # render/unused.py warns about it
        try:
            squads.load_blueprint(root, name, backends.NAMES)
        except AfleetError as error:
            lines = (line for line in str(error).split("\n") if line.startswith(source.origin))
            yield from (parse_problem("error", line) for line in lines)


def _check_credentials(root: str, paths: list[str]) -> Iterator[Problem]:
    """Apply the pre-commit hook's rules to whole files. A doubtful match is only a warning."""
    problems = ValidationErrors()
    for path in paths:
        try:
            text = commit_scan.read_text_file(f"{root}/{path}")
        except commit_scan.ScanLimitError:
            problems.warn(path, "is too large to scan for credentials.")
            continue
        pre_commit_hook.check_credential_file(root, path, problems)
        for line, confidence in credentials.find_unmarked_lines(text, credentials.DOUBTFUL).items():
            if not pre_commit_hook.is_generated_value(path, confidence):
                add_problem = problems.add if confidence > credentials.DOUBTFUL else problems.warn
                add_problem(path, pre_commit_hook.TOKEN_MESSAGE + ".", line=line)
    yield from (parse_problem("error", text) for text in problems.errors)
    yield from (parse_problem("warning", text) for text in problems.warnings)


def _check_python_syntax(root: str, paths: list[str]) -> Iterator[Problem]:
    """Compile the files that pyinfra runs. Running them needs a host."""
    for path in filter(PYINFRA_FILE.fullmatch, paths):
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(Path(root, path).read_bytes(), path, "exec", dont_inherit=True)
        except SyntaxError as error:
            yield Problem("error", path, error.lineno, f"not valid Python: {error.msg}.")
        except OSError as error:
            yield Problem("error", path, None, f"{error.strerror}. Repair or remove it.")
