"""Render a machine's systemd units or launchd agents without deploying them."""

from afleet.pack.paths import MachinePaths
from afleet.render.bundle import Renderer
from afleet.render.facts import Facts
from afleet.repo import tree


def render_service_files(machine, home, init):
    paths = MachinePaths({"HOME": str(home), "XDG_STATE_HOME": f"{home}/st ate", "CLAUDE_CONFIG_DIR": "~/cl"})
    facts = Facts(paths, "me", "debian", "debian", False, "python3", afleet=f"{home}/afleet", init=init)
    renderer = Renderer(tree.read_tree(str(machine.repo)), {}, "laptop")
    builder = renderer.render(renderer.fleet.machines["laptop"], facts, renderer.problems)
    return {
        path: builder.blobs[target["slots"][""]["value"][0]]
        for path, target in builder.targets.items()
        if "/systemd/" in path or "/LaunchAgents/" in path
    }
