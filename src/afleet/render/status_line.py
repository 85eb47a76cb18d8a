"""Render afleet's status line as a default, for a user who has configured none."""

import shlex

from afleet.pack.converge import slots
from afleet.render.builder import BundleBuilder

KEY = "statusLine"


def render_status_line(builder: BundleBuilder) -> None:
    if KEY not in builder.stack.documents["settings.json"]:
        script = builder.paths.plugin + "/pack/hooks/status_line_run.py"
        value = {"type": "command", "command": shlex.join([builder.facts.python, "-I", "-S", script])}
        builder.add_slot(builder.paths.claude + "/settings.json", slots.make_default_slot([KEY]), value)
