import pytest

from afleet.inventory.repositories import normalize_repo_url


def create_repository(machine, path, url=None):
    directory = machine.write(f"{path}/README.md", "").parent
    machine.run_git("init", "-q", cwd=directory)
    machine.run_git("commit", "-qm", "Start", "--allow-empty", cwd=directory)
    if url:
        machine.run_git("remote", "add", "origin", url, cwd=directory)
    return directory


def test_a_directory_of_repositories_is_registered_once_in_one_commit(machine):
    shop = create_repository(machine, "code/shop", "git@github.com:me/shop.git")
    for path in ("work/Shop", "my site!", "laptop", "shop/inner", "node_modules/x"):
        create_repository(machine, f"code/{path}")
    machine.run_git("worktree", "add", "-q", "../a-branch", cwd=shop)
    (machine.home / "code/alias").symlink_to(shop)
    before = machine.run_git("rev-parse", "HEAD")
    machine.run_afleet("project", "scan", "~", "--dry-run")
    assert machine.run_json("project", "list") == []
    assert "a worktree" in machine.run_afleet("project", "scan", "~").stdout
    assert {p["name"]: (p["path"], p["repo"]) for p in machine.run_json("project", "list")} == {
        "shop": ("~/code/shop", "me/shop"),
        "work-Shop": ("~/code/work/Shop", None),
        "my-site": ("~/code/my site!", None),
        "code-laptop": ("~/code/laptop", None),
    }
    machine.run_afleet("project", "scan", "code")
    assert machine.run_git("rev-parse", "HEAD^") == before


@pytest.mark.slow
def test_a_project_that_lives_elsewhere_here_gets_a_path_and_no_twin(machine):
    machine.run_afleet("project", "add", "shop", "/srv/nowhere/shop", "--repo", "me/shop")
    create_repository(machine, "code/store", "https://github.com/Me/shop")
    machine.run_afleet("project", "scan", "code")
    assert [project["paths"] for project in machine.run_json("project", "list")] == [
        {"laptop": "~/code/store"}
    ]


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        ("https://me:hunter2@github.com/me/shop.git/", "me/shop"),
        ("ssh://git@github.com:22/me/shop.js", "me/shop.js"),
        ("git@git.example:team/shop.git", "git@git.example:team/shop.git"),
        ("https://me:hunter2@git.example/shop", None),
        ("https://git.example/shop?token=hunter2", None),
        ("../shop", None),
    ],
)
def test_a_remote_is_stored_without_its_credentials(url, repo):
    assert normalize_repo_url(url) == repo
