"""Read the values of a kit's variables from a project's directory, without network access."""

import os
import re
import tomllib

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.repo import formats, git

COMMON_DEFAULT_BRANCHES = {"main", "master", "trunk", "develop"}
SEMVER_PATTERN = r"\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?"
PYPROJECT = "pyproject.toml"
PACKAGE_JSON = "package.json"


def resolve_branch(directory: str, requested_branch: str | None) -> str:
    name = requested_branch or _find_default_branch(directory)
    # In a workflow, other characters have a meaning as patterns or expressions.
    if not re.fullmatch(r"\w[\w./-]*", name):
        raise AfleetError(f'A kit cannot name the branch "{name}". Use letters, digits and . / _ - only.')
    return name


def _find_default_branch(directory: str) -> str:
    remotes = git.run_git(directory, "remote").split()
    remote_name = remotes[0] if len(remotes) == 1 else "origin"
    remote_prefix = f"refs/remotes/{remote_name}/"
    if head := git.try_run_git(directory, "symbolic-ref", "--quiet", remote_prefix + "HEAD"):
        return head.removeprefix(remote_prefix)
    if remote_branches := _list_branches(directory, remote_prefix):
        # A single-branch clone has one remote branch, which need not be the default.
        candidates = remote_branches & COMMON_DEFAULT_BRANCHES
    else:
        candidates = _list_branches(directory, "refs/heads/") or {
            git.run_git(directory, "branch", "--show-current")
        }
        if len(candidates) > 1:
            candidates &= COMMON_DEFAULT_BRANCHES
    if len(candidates) != 1:
        raise AfleetError(
            f"git does not know the default branch of {directory}.\n"
            "Run `git remote set-head origin --auto` there, or name it with --branch."
        )
    return candidates.pop()


def _list_branches(directory: str, prefix: str) -> set[str]:
    refs = git.run_git(directory, "for-each-ref", "--format=%(refname)", prefix)
    return {ref.removeprefix(prefix) for ref in refs.split()}


def read_package_name(directory: str) -> str:
    """Return the Python package's name, normalized as in uv.lock."""
    name = str(_read_manifest_value(directory, PYPROJECT, "project", "name") or os.path.basename(directory))
    return canonicalize_name(re.sub(r"[^A-Za-z0-9]", "-", name))


def read_version(directory: str, prefer_package_json: bool) -> str:
    """Return the project's version as SemVer: from a manifest, or else the latest tag, or else 0.0.0."""
    manifest_names = (PACKAGE_JSON, PYPROJECT) if prefer_package_json else (PYPROJECT, PACKAGE_JSON)
    for name in manifest_names:
        declared = (
            _read_manifest_value(directory, name, "version")
            if name == PACKAGE_JSON
            else _read_python_version(directory)
        )
        if not declared:
            continue
        semver = _convert_to_semver(str(declared))
        if not semver:
            raise AfleetError(f'{directory}/{name}: "{declared}" is not a version. Write one such as 1.2.3.')
        return semver
    tags = git.try_run_git(directory, "tag", "--merged", "HEAD", "--sort=-version:refname") or ""
    return next((tag.lstrip("v") for tag in tags.split() if re.fullmatch(r"v?\d+\.\d+\.\d+", tag)), "0.0.0")


def _read_python_version(directory: str) -> object:
    if path := _read_manifest_value(directory, PYPROJECT, "tool", "hatch", "version", "path"):
        source = files.read_file(f"{directory}/{path}") or b""
        if match := re.search(rb"""(?:__version__|VERSION)[^=\n]*= *["']([!-~]+?)["']""", source):
            return match[1].decode()
    standard_version = _read_manifest_value(directory, PYPROJECT, "project", "version")
    return standard_version or _read_manifest_value(directory, PYPROJECT, "tool", "poetry", "version")


def _convert_to_semver(version_text: str) -> str | None:
    """Convert a SemVer or PEP 440 version to SemVer. Return None if `version_text` is neither."""
    if re.fullmatch(SEMVER_PATTERN, version_text):
        return version_text
    try:
        parsed = Version(version_text)
    except InvalidVersion:
        return None
    release = f"{parsed.major}.{parsed.minor}.{parsed.micro}"
    suffix = parsed.public.removeprefix(parsed.base_version).lstrip(".")
    if not suffix:
        return release
    separator = "-" if parsed.is_prerelease else "+"
    return release + separator + suffix


def _read_manifest_value(directory: str, name: str, *keys: str) -> object:
    """Return the value at the key path `keys` in the manifest `name`, or None if either is missing."""
    data = files.read_file(f"{directory}/{name}")
    if data is None:
        return None
    try:
        value = formats.parse_json(data) if name == PACKAGE_JSON else tomllib.loads(formats.decode_text(data))
    except formats.ParseError as error:
        raise AfleetError(f"{directory}/{name}: {error.message}") from None
    except tomllib.TOMLDecodeError as error:
        raise AfleetError(
            f"{directory}/{name}: not valid TOML: {error}. Repair it, then try again."
        ) from None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
