"""Handlers for archivers, whose arguments do not follow getopt conventions."""

from __future__ import annotations

import os

from .invocation import Invocation

TAR_VALUE_OPTIONS = (
    "-f -C -T -X -I -b -g -N --file --directory --files-from --exclude --exclude-from --transform --xform "
    "--strip-components --use-compress-program --owner --group --mode --mtime --format --listed-incremental"
)
ZIP_PATTERN_OPTIONS = ("-x", "-i", "--exclude", "--include")  # all arguments after these are patterns


def describe_tar(invocation: Invocation) -> None:
    if invocation.argv[1:] and not invocation.argv[1].startswith("-"):
        invocation.argv = _expand_bundled_options(invocation.argv)
    members = invocation.parse_arguments(TAR_VALUE_OPTIONS)
    extracts_to_stdout = invocation.has_option("-O --to-stdout --to-command")
    if invocation.has_option("-c -r -u -A --create --append --update --concatenate --delete"):
        invocation.add_effects("write", invocation.get_values("-f --file -g --listed-incremental"))
        invocation.change_directory(invocation.get_values("-C --directory"))
        if invocation.has_option("--remove-files"):
            invocation.add_effects("tree", members)
    elif invocation.has_option("-x --extract --get") and not extracts_to_stdout:
        invocation.change_directory(invocation.get_values("-C --directory"))
        invocation.add_effects("write", ["."])
        if not invocation.has_option("--strip-components --transform --xform"):
            invocation.add_effects("entry", [member.lstrip("/") for member in members])


def _expand_bundled_options(argv: list[str]) -> list[str]:
    """Convert `tar cfC a.tar src` to `tar -c -f a.tar -C src`."""
    words = iter(argv[2:])
    expanded_argv = [argv[0]]
    for letter in argv[1]:
        expanded_argv.append("-" + letter)
        if letter in "fCTXIbgN":
            expanded_argv.append(next(words, ""))
    return [*expanded_argv, *words]


def describe_zip(invocation: Invocation) -> None:
    argv = invocation.argv
    end = next((index for index, word in enumerate(argv) if word in ZIP_PATTERN_OPTIONS), len(argv))
    invocation.argv = argv[:end]
    operands = invocation.parse_arguments("-b -n -t -P -Z -O -s --out")
    if not operands or "-sf" in invocation.argv:
        return
    archive, *members = operands
    if invocation.has_option("-T") and not members:  # only tests the archive
        return
    if archive != "-" and not os.path.splitext(archive)[1]:
        archive += ".zip"
    invocation.add_effects("write", invocation.get_values("-O --out") or [archive])
    if invocation.has_option("-m --move"):
        invocation.add_effects("tree", members)


def describe_ar(invocation: Invocation) -> None:
    if len(invocation.argv) < 3:
        return
    operation_letters = set(invocation.argv[1])
    if "x" in operation_letters:
        invocation.parse_arguments("--output")
        invocation.add_effects("write", invocation.get_values("--output") or ["."])
    elif operation_letters & set("rqdms") and not operation_letters & set("tp"):
        invocation.add_effects("write", [invocation.argv[2]])


HANDLERS = {"tar": describe_tar, "zip": describe_zip, "ar": describe_ar}
