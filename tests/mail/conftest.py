"""Fixtures for the mail tests."""

import pytest


@pytest.fixture
def machine_with_projects(machine):
    """The laptop, with the projects shop and blog registered and not yet deployed."""
    machine.shop = machine.write("code/shop/README.md", "shop").parent
    machine.blog = machine.write("code/blog/README.md", "blog").parent
    machine.write_repo_file(
        "inventory/projects.yaml", "projects: {shop: {path: ~/code/shop}, blog: {path: ~/code/blog}}"
    )
    return machine
