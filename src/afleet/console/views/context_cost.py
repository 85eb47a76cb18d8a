"""The data of the context page."""

from afleet.context_cost import service as context_service
from afleet.context_cost.records import ContextCost
from afleet.deploy import local
from afleet.overview import sources
from afleet.overview.local_machine import MAX_AGE_SECONDS
from afleet.render.builder import BundleBuilder
from afleet.repo import machine_config


def get_context_cost(repo: str | None = None) -> ContextCost:
    root = machine_config.find_repo(repo)
    # Only the render is cached, because the cost also depends on files outside the fleet repo.
    builder = sources.get_or_compute(
        "render",
        sources.list_repo_paths(root),
        lambda: _render_with_new_probe(root),
        max_age_seconds=MAX_AGE_SECONDS,
    )
    return context_service.measure_context(builder)


def _render_with_new_probe(root: str) -> BundleBuilder:
    local.clear_probe_cache()  # the machine's facts can change while the console runs
    return context_service.render_local_machine(root)
