import logging
import stat
from pathlib import Path

import pytest

from afleet import logs
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
logger = logging.getLogger("afleet.example")


@pytest.fixture
def log_directory():
    return Path(get_local_paths().state, "logs")


def test_log_file_masks_credentials_in_records_and_tracebacks(log_directory):
    with pytest.raises(RuntimeError), logs.log_to_file("job"):
        logger.info("Fetching with %s", TOKEN)
        raise RuntimeError(f"rejected {TOKEN}")
    text = (log_directory / "job.log").read_text()
    assert "INFO afleet.example: Fetching with" in text
    assert "RuntimeError: rejected" in text
    assert TOKEN not in text
    assert stat.S_IMODE(log_directory.stat().st_mode) == 0o700


def test_log_file_size_is_bounded(log_directory, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 2000)
    with logs.log_to_file("job"):
        for index in range(200):
            logger.info("Record %d", index)
    assert sorted(path.name for path in log_directory.iterdir()) == ["job.log", "job.log.1"]
    assert max(path.stat().st_size for path in log_directory.iterdir()) <= 2000
    assert (log_directory / "job.log").read_text().endswith("Record 199\n")


def test_unwritable_log_changes_neither_the_outcome_nor_stderr(log_directory, capsys):
    log_directory.parent.mkdir(parents=True)
    log_directory.write_text("a file in the directory's place")
    with pytest.raises(AfleetError, match="no remote"), logs.log_to_file("job"):
        logger.info("Fetching with %s", TOKEN)
        raise AfleetError("no remote")
    assert capsys.readouterr().err == ""


def test_debug_option_shows_the_git_commands(machine):
    machine.write("code/shop/README.md", "")
    assert "DEBUG" not in machine.run_afleet("project", "add", "shop", "code/shop").output
    assert (
        "DEBUG afleet.repo.git" in machine.run_afleet("project", "remove", "shop", "--yes", "--debug").stderr
    )


def test_unattended_sync_logs_its_failure(machine):
    machine.write_repo_file("inventory/fleet.yaml", f"remote: {machine.home}/missing.git\n")
    machine.commit()
    machine.run_afleet("sync", "--unattended", expected_exit_code=1)
    assert "missing.git" in (machine.state / "logs/sync.log").read_text()
