"""The programs that CI provides, read from the scripts that install them."""

import re
from functools import cache
from pathlib import Path


@cache
def list_declared_programs():
    checkout = Path(__file__).resolve().parents[2]
    ci_script, check_script = ((checkout / name).read_text() for name in (".ci/run", "check.sh"))
    prerequisites = re.search(r"^for program in (.*); do$", ci_script, re.MULTILINE)[1].split()
    package_lines = ci_script.split("PACKAGES")[1].splitlines()[1:]
    system_programs = [Path(line.split()[0]).name for line in package_lines]
    tools = re.findall(r"\binstall_tool (\S+) (?:npm|conda|debian) ", check_script)
    return {"uv", *prerequisites, *system_programs, *tools}  # ensure_uv installs uv
