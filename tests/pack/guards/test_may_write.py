"""`may_write` in projects.yaml: a standing exception to the boundary guard."""

import pytest

from tests.support.verdicts import check_command, check_write

PROJECTS = """\
projects:
  shop:
    path: ~/code/shop
    may_write: [blog, absent, docs]  # the site
  blog:
    path: ~/code/blog
    may_write:
      - wiki
  wiki: {path: ~/code/wiki}
  theme: {path: ~/code/blog/theme}
  absent: {path: ~/code/absent}
  docs: {path: ~/code/docs}
"""


@pytest.mark.slow
def test_may_write_covers_only_the_listed_projects(machine):
    shop, blog = machine.add_project("shop"), machine.add_project("blog")
    docs = machine.add_project("docs")
    machine.write("code/blog/theme/a.css", "")
    machine.write("code/blog/.claude/settings.json", {})
    shop_worktree, blog_worktree = machine.home / "trees/shop", machine.home / "trees/blog"
    machine.run_git("worktree", "add", "-q", "--detach", shop_worktree, cwd=shop)
    machine.run_git("worktree", "add", "-q", "--detach", blog_worktree, cwd=blog)
    machine.write_repo_file("inventory/projects.yaml", PROJECTS)
    machine.write_repo_file("layers/project/docs/a.md", "text\n")
    machine.run_afleet("deploy", "--files-only")

    assert check_command(machine, shop, "echo x > ../blog/a && git -C ../blog add a") == ("pass", "")
    assert check_write(machine, shop_worktree, blog_worktree / "a") == ("pass", "")
    assert check_write(machine, shop, "~/code/absent/a") == ("pass", "")
    assert 'project "shop"' in check_write(machine, blog, shop / "a")[1]
    assert 'project "wiki"' in check_write(machine, shop, "~/code/wiki/a")[1]
    assert 'project "theme"' in check_write(machine, shop, blog / "theme/a.css")[1]
    assert "deployed copy" in check_write(machine, shop, docs / ".claude/rules/fleet/a.md")[1]
    assert "clearance" in check_write(machine, shop, blog / ".claude/settings.json")[1]
    machine.write(docs / ".mcp.json", {})
    assert "configures MCP servers" in check_command(machine, shop, "mv ../docs ../old")[1]


@pytest.mark.slow
def test_may_write_names_only_registered_projects(machine):
    path = machine.write_repo_file("inventory/projects.yaml", PROJECTS.replace("- wiki", "- wikki"))
    output = machine.run_afleet("project", "list", expected_exit_code=1).output
    assert 'inventory/projects.yaml:8: project "blog" has "wikki" in may_write' in output
    assert 'Did you mean "wiki"?' in output

    path.write_text(PROJECTS)
    machine.commit()
    machine.run_afleet("project", "remove", "absent")
    machine.run_afleet("project", "remove", "wiki")
    assert path.read_text().count("may_write") == 1
    assert "may_write: [blog, docs]  # the site" in path.read_text()
