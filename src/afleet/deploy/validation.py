"""Validate a whole fleet repo for every machine, as a deploy does."""

import contextlib

from afleet.deploy import local
from afleet.deploy.render_cache import RenderCache
from afleet.pack.errors import AfleetError
from afleet.render.bundle import Renderer
from afleet.repo import machine_config, tree


def list_problems(source: tree.Tree) -> list[str]:
    """Return the validation errors of the fleet repo whose files are `source`."""
    with RenderCache(source, tree.read_pack(), store=False).activate_source_cache():
        renderer = Renderer(source, {}, machine_config.get_machine_name())
        with contextlib.suppress(AfleetError):  # its message repeats the list that is returned
            renderer.validate(local.get_probe_output())
    return list(renderer.problems.errors)
