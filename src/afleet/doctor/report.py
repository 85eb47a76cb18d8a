"""A bug report that is safe to publish: versions, counts, and findings without names."""

import platform
import re
import sqlite3
from importlib import metadata
from typing import TypedDict

from afleet import __version__
from afleet.deploy.local_context import LocalContext
from afleet.doctor import run_checks
from afleet.doctor.redaction import BUILTIN_ERROR_NAMES, PACKAGE_DIRECTORY, redact_message
from afleet.pack import files
from afleet.pack.paths import get_local_paths

FRAME_PATTERN = re.compile(r'(?m)^  File ".*/afleet/([\w/]+\.py)", line (\d+)')


class BugReport(TypedDict):
    format: int
    versions: dict[str, str]
    fleet: dict[str, int]
    findings: list[dict[str, str]]
    last_crash: list[str]


def create_report(repo: str | None) -> BugReport:
    return {
        "format": 1,
        "versions": {
            "afleet": __version__,
            "Python": platform.python_version(),
            "pyinfra": metadata.version("pyinfra"),
            "SQLite": sqlite3.sqlite_version,
            platform.system(): platform.machine(),
        },
        "fleet": _count_inventory(repo),
        "findings": [{"level": level, "text": redact_message(text)} for level, text in run_checks(repo)],
        "last_crash": _summarize_last_crash(),
    }


def format_report(report: BugReport) -> list[str]:
    report_lines = [
        "afleet bug report. Names, paths and secrets are left out.",
        ", ".join(f"{name} {version}" for name, version in report["versions"].items()),
        ", ".join(f"{name}: {count}" for name, count in report["fleet"].items()) or "No fleet repo loads.",
        "",
        *(
            f"{finding['level']:4} " + finding["text"].replace("\n", "\n     ")
            for finding in report["findings"]
        ),
    ]
    if report["last_crash"]:
        report_lines += ["", "Last crash:", *(f"  {step}" for step in report["last_crash"])]
    return report_lines


def _count_inventory(repo: str | None) -> dict[str, int]:
    try:
        fleet = LocalContext(repo).planner.fleet
    except Exception:  # a finding reports the cause
        return {}
    ssh_count = sum(bool(machine.ssh) for machine in fleet.machines.values())
    return {"machines": len(fleet.machines), "ssh_machines": ssh_count, "projects": len(fleet.projects)}


def _summarize_last_crash() -> list[str]:
    """Return afleet's own frames and the exception type, but not the message, which could hold a secret."""
    log = (files.read_file(get_local_paths().state + "/crash.log") or b"").decode(errors="replace")
    frames = [
        f"{path}:{line}" for path, line in FRAME_PATTERN.findall(log) if (PACKAGE_DIRECTORY / path).is_file()
    ]
    return frames + [name for name in re.findall(r"(?m)^\w+", log) if name in BUILTIN_ERROR_NAMES][-1:]
