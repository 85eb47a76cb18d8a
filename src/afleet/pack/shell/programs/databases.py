"""The handler for file-based databases, which distinguishes queries from modifying statements."""

from __future__ import annotations

from .invocation import Invocation

DML_STATEMENTS = ("insert", "update", "delete")
MODIFYING_STATEMENTS = (*DML_STATEMENTS, "replace", "create", "drop", "alter", "vacuum", "reindex", "analyze")
IMPORT_COMMANDS = (".import", ".read", ".restore")
EXPORT_COMMANDS = (".output", ".once", ".backup", ".save", ".clone")


def describe_sqlite3(invocation: Invocation) -> None:
    operands = invocation.parse_arguments(
        "-cmd -init -separator -newline -nullvalue -c -s", allow_clusters=False
    )
    scripts = invocation.get_values("-cmd -c -s") + operands[1:]
    # Without SQL arguments, the SQL comes from standard input, and is usually a schema or a dump to load.
    modifies_database = not scripts
    for statement in ";".join(scripts).replace("\n.", ";.").split(";"):
        words = statement.split()
        keyword = words[0].lower() if words else ""
        if keyword in EXPORT_COMMANDS or (keyword == "vacuum" and words[2:]):  # VACUUM INTO 'file'
            if words[1:]:
                invocation.add_effects("write", [words[-1].strip("'\"")])
        elif keyword in MODIFYING_STATEMENTS + IMPORT_COMMANDS or (keyword == "pragma" and "=" in statement):
            modifies_database = True
        elif keyword == "with":
            modifies_database = modifies_database or any(word.lower() in DML_STATEMENTS for word in words)
    if not operands or not modifies_database or invocation.has_option("-readonly --readonly"):
        return
    path, _, uri_parameters = operands[0].removeprefix("file:").partition("?")
    if path != ":memory:" and "mode=ro" not in uri_parameters:
        invocation.add_effects("write", [path])


HANDLERS = {"sqlite3": describe_sqlite3}
