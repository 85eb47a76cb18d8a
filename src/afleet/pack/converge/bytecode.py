"""Compile and remove the deployed pack's bytecode. Compiling during the deploy keeps the first hook fast."""

from __future__ import annotations

import contextlib
import os
import subprocess

from .. import files
from ..bytecode_importer import HEADER_LENGTH, build_header, get_bytecode_path

MIN_MODULES_PER_PROCESS = 40  # starting an interpreter takes as long as compiling some 15 modules
PRINT_BYTECODE_FORMAT = (
    "import sys, importlib.util; print(sys.implementation.cache_tag, importlib.util.MAGIC_NUMBER.hex())"
)


def copy_installed_bytecode(python: str, pack_directory: str, paths: list[str]) -> list[str]:
    """Copy the running pack's bytecode for `python` to each identical module in `paths`. Return the rest."""
    # The modules that are sent to an SSH machine have no files.
    if not paths or not python or not hasattr(files, "__file__"):
        return paths
    try:
        command = [python, "-I", "-S", "-c", PRINT_BYTECODE_FORMAT]
        cache_tag, magic_hex = subprocess.run(command, env={}, capture_output=True, text=True).stdout.split()
        magic = bytes.fromhex(magic_hex)
    except (OSError, ValueError):  # the check of the hooks reports an interpreter that does not start
        return paths
    installed_directory = os.path.dirname(files.__file__)
    return [
        path
        for path in paths
        if not _copy_bytecode(installed_directory + path.removeprefix(pack_directory), path, cache_tag, magic)
    ]


def _copy_bytecode(installed_path: str, deployed_path: str, cache_tag: str, magic: bytes) -> bool:
    """Return whether the module at `installed_path` had valid bytecode that now serves `deployed_path`."""
    try:
        installed_bytecode = files.read_file(get_bytecode_path(installed_path, cache_tag)) or b""
        if not installed_bytecode.startswith(build_header(installed_path, magic)):
            return False
        if files.read_file(installed_path) != files.read_file(deployed_path):
            return False
        target_path = get_bytecode_path(deployed_path, cache_tag)
        os.makedirs(os.path.dirname(target_path), exist_ok=True)
        content = build_header(deployed_path, magic) + installed_bytecode[HEADER_LENGTH:]
        return files.write_file(target_path, content, os.stat(deployed_path).st_mode & 0o666, tag="bytecode")
    except OSError:
        return False


def compile_modules(python: str, paths: list[str]) -> None:
    """Compile the modules at `paths` with the interpreter `python`. On failure, Python compiles on import."""
    if not paths or not python:  # a receipt that afleet 0.1.0 recovered names no interpreter
        return
    process_count = max(1, min(os.cpu_count() or 1, len(paths) // MIN_MODULES_PER_PROCESS))
    # A rollback can name an interpreter that no longer exists. Leaving the stack waits for each process.
    with contextlib.suppress(OSError), contextlib.ExitStack() as processes:
        for index in range(process_count):
            command = [python, "-I", "-S", "-m", "py_compile", *paths[index::process_count]]
            processes.enter_context(
                subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )


def remove_bytecode(source_path: str) -> None:
    """Remove the bytecode that any Python version compiled from the module at `source_path`."""
    directory, file_name = os.path.split(source_path)
    cache_directory = directory + "/__pycache__"
    if not file_name.endswith(".py") or not os.path.isdir(cache_directory):
        return
    prefix = file_name.removesuffix(".py") + "."
    for compiled_name in os.listdir(cache_directory):
        if compiled_name.removeprefix(".").startswith(prefix):  # a killed copy leaves a hidden staging file
            files.remove_file(f"{cache_directory}/{compiled_name}")
    if not os.listdir(cache_directory):
        os.rmdir(cache_directory)
