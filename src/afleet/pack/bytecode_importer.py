"""An importer for the deployed pack, which loads a module's valid bytecode without searching for it.

A hook imports some forty small modules, and Python's general importer takes half as long again for them.
It still handles every module whose bytecode is missing or out of date.
"""

from __future__ import annotations
import __future__

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
else:
    ModuleSpec = type(__future__.__spec__)  # importing importlib takes as long as this module saves

HEADER_LENGTH = (
    16  # PEP 552: the magic number, the flags (0 for a timestamp), and the source's mtime and size
)
MAX_BYTECODE_BYTES = 65_536  # more is cut off, and then counts as damaged


def get_bytecode_path(source_path: str, cache_tag: str) -> str:
    directory, _, file_name = source_path.rpartition("/")
    return f"{directory}/__pycache__/{file_name.removesuffix('.py')}.{cache_tag}.pyc"


def build_header(source_path: str, magic: bytes) -> bytes:
    """Return the start of bytecode that is valid for the module at `source_path`."""
    status = os.stat(source_path)
    mtime, size = int(status.st_mtime) & 0xFFFFFFFF, status.st_size & 0xFFFFFFFF
    return magic + (mtime << 32 | size << 64).to_bytes(12, "little")


def _read_head(path: str, byte_count: int) -> bytes:
    """Return the start of the file `path`, with half the system calls that `open` makes."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, byte_count)
    finally:
        os.close(descriptor)


class BytecodeImporter:
    def __init__(self, magic: bytes) -> None:
        self.magic = magic

    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> ModuleSpec | None:
        if not path or not name.startswith("pack."):
            return None
        stem = f"{path[0]}/{name.rpartition('.')[2]}"
        is_package = os.access(stem + "/__init__.py", os.F_OK)
        source_path = stem + ("/__init__.py" if is_package else ".py")
        try:
            bytecode = _read_head(
                get_bytecode_path(source_path, sys.implementation.cache_tag), MAX_BYTECODE_BYTES
            )
            if not bytecode.startswith(build_header(source_path, self.magic)):
                return None
            code = marshal.loads(memoryview(bytecode)[HEADER_LENGTH:])
        except (OSError, EOFError, ValueError, TypeError):
            return None
        spec = ModuleSpec(name, self, origin=source_path, loader_state=code)  # type: ignore[arg-type]
        spec.submodule_search_locations = [stem] if is_package else None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__file__ = module.__spec__.origin
        exec(module.__spec__.loader_state, module.__dict__)


def install_importer() -> None:
    try:
        # The standard library's own bytecode has this interpreter's magic number.
        magic = _read_head(__future__.__spec__.cached or "", 4)
    except OSError:
        return
    sys.meta_path.insert(0, BytecodeImporter(magic))  # type: ignore[arg-type]
