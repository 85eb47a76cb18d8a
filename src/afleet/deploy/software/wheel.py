"""Build a wheel of the running afleet, which is on no package index and may have no source tree.

`afleet digest` prints the digest of the wheel's files, which tells a probe what a machine has installed.
"""

import base64
import functools
import hashlib
import io
import tomllib
from pathlib import Path
lazy import zipfile

from afleet import __version__
from afleet.pack.json_types import JsonObject
from afleet.repo import tree
from afleet.repo.tree import SourceFile, Tree

WHEEL_FILE_NAME = f"afleet-{__version__}-py3-none-any.whl"
DIST_INFO_DIRECTORY = f"afleet-{__version__}.dist-info"
BUILTIN_DIRECTORY = "afleet/builtin/"


@functools.cache
def compute_digest() -> str:
    """Return a digest of afleet's files. It is the same for a checkout and for a wheel built from it."""
    lines = (f"{path!a} {_hash_content(source.data)}\n" for path, source in _read_package_files().items())
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:16]


@functools.cache
def build_wheel() -> bytes:
    files = dict(_read_package_files())
    for name, text in _build_dist_info(_read_pyproject()["project"]).items():
        files[f"{DIST_INFO_DIRECTORY}/{name}"] = SourceFile(text.encode(), 0o644, "")
    record_path = f"{DIST_INFO_DIRECTORY}/RECORD"
    record = "".join(
        f'"{path}",sha256={_hash_content(source.data)},{len(source.data)}\n' for path, source in files.items()
    )
    files[record_path] = SourceFile(f"{record}{record_path},,\n".encode(), 0o644, "")

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, source in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100644 | source.mode) << 16
            archive.writestr(entry, source.data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _read_pyproject() -> JsonObject:
    return tomllib.loads(Path(tree.BUILTIN_DIRECTORY, "pyproject.toml").read_text(encoding="utf-8"))


@functools.cache
def _read_package_files() -> Tree:
    """Return afleet's files, sorted by their paths in a wheel."""
    package_files = tree.read_directories(str(Path(tree.PACKAGE_DIRECTORY).parent), ("afleet",))
    # An installation has the built-in files in the package, and a checkout has them at its top level.
    files = {path: source for path, source in package_files.items() if not path.startswith(BUILTIN_DIRECTORY)}
    for name in _read_pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]:
        path = Path(tree.BUILTIN_DIRECTORY, name)
        if path.is_dir():
            builtin_files = tree.read_directories(tree.BUILTIN_DIRECTORY, (name,))
        else:
            builtin_files = {name: SourceFile(path.read_bytes(), 0o644, name)}
        for relative_path, source in builtin_files.items():
            files[BUILTIN_DIRECTORY + relative_path] = source
    return dict(sorted(files.items()))


def _build_dist_info(project: JsonObject) -> dict[str, str]:
    """Return the .dist-info files, except RECORD, for the `project` table of pyproject.toml."""
    metadata = [
        "Metadata-Version: 2.1",
        "Name: afleet",
        f"Version: {__version__}",
        f"Requires-Python: {project['requires-python']}",
    ]
    metadata += [f"Requires-Dist: {requirement}" for requirement in project["dependencies"]]
    for extra, requirements in project["optional-dependencies"].items():
        metadata.append(f"Provides-Extra: {extra}")
        metadata += [f"Requires-Dist: {requirement}; extra == '{extra}'" for requirement in requirements]
    scripts = "".join(f"{name} = {target}\n" for name, target in project["scripts"].items())
    return {
        "METADATA": "\n".join(metadata) + "\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: afleet\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\n" + scripts,
    }


def _hash_content(data: bytes) -> str:
    """Return the SHA-256 of `data` in the encoding of a RECORD file."""
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
