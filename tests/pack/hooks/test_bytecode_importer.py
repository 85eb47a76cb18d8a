"""The pack's importer uses bytecode only where Python's own importer would."""

import importlib.util
import os
import py_compile
import sys

import pytest

from afleet.pack import bytecode_importer
from afleet.pack.bytecode_importer import BytecodeImporter


def test_header_and_magic_number_are_those_of_python(tmp_path, monkeypatch):
    source = tmp_path / "module.py"
    source.write_text("VALUE = 1\n")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    bytecode_importer.install_importer()
    module = importlib.util.module_from_spec(sys.meta_path[0].find_spec("pack.module", [str(tmp_path)]))
    module.__spec__.loader.exec_module(module)
    assert (module.VALUE, module.__file__) == (1, str(source))


@pytest.mark.parametrize("fault", ["edited", "removed", "truncated", "other Python", "shadowed"])
def test_invalid_bytecode_is_left_to_the_standard_importer(tmp_path, fault):
    source = tmp_path / "module.py"
    source.write_text("VALUE = 1\n")
    bytecode_path = py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    importer = BytecodeImporter(importlib.util.MAGIC_NUMBER)
    assert importer.find_spec("pack.module", [str(tmp_path)])
    match fault:
        case "edited":
            source.write_text("VALUE = 22\n")
        case "removed":
            source.unlink()
        case "truncated":
            os.truncate(bytecode_path, 20)
        case "other Python":
            importer = BytecodeImporter(b"0000")
        case "shadowed":
            (tmp_path / "module").mkdir()
            (tmp_path / "module/__init__.py").touch()
    assert importer.find_spec("pack.module", [str(tmp_path)]) is None
