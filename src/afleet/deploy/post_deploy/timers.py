"""Start, restart or stop the services whose files a deploy wrote or removed, and verify the result."""

import hashlib
import json
import os
import pwd
import shutil
import sys
from collections.abc import Sequence

from afleet import __version__
from afleet.deploy.post_deploy import systemd
from afleet.deploy.post_deploy.launchd import Launchd
from afleet.deploy.post_deploy.request import PostDeployRequest
from afleet.deploy.post_deploy.service_manager import JobState, ServiceManager, wait_until
from afleet.deploy.result import NOTE, make_change
from afleet.pack import background, files
from afleet.pack.converge.compare import ERROR, PENDING
from afleet.pack.converge.messages import Change
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths
from afleet.pack.status.agents import SUPERVISOR_SERVICE_LOCK
from afleet.render.services import (
    NOTIFY,
    NOTIFY_SERVICE_LOCK,
    SUPERVISOR,
    SYNC,
    TICK,
    Service,
    build_service_environment,
)

RECORD_DIRECTORY = "/services"  # below the state directory
START_TIMEOUT_SECONDS = 30
# What takes the place of each service on a machine without a service manager.
SUBSTITUTES = {
    SUPERVISOR.name: "The supervisor starts on demand; after a reboot, `afleet agent list` restarts agents.",
    SYNC.name: "Sync runs when a session starts; for more, run `afleet sync --unattended` from cron.",
    TICK.name: "Nothing runs `afleet tick`; run it from cron.",
    NOTIFY.name: "Nothing posts notifications; run `afleet notify send` from cron every minute.",
}
# Where each continuous service writes its pid once it has started, below the state directory.
PID_FILES = {SUPERVISOR.name: SUPERVISOR_SERVICE_LOCK, NOTIFY.name: NOTIFY_SERVICE_LOCK}
# Arguments: the pid to wait for, the request, and the command that reads it.
DEFERRED_FINISH_SCRIPT = """
while kill -0 "$1"; do sleep 1; done
request=$2 && shift 2 && printf %s "$request" | "$@"
"""


def find_manager(paths: MachinePaths) -> ServiceManager | None:
    """Return the service manager for `paths.home`. A manager serves only the account's login home."""
    if not _is_login_home(paths):
        return None
    if shutil.which("launchctl"):
        return Launchd(paths)
    return systemd.Systemd(paths) if os.path.isdir("/run/systemd/system") else None


def describe_missing_manager(service_names: Sequence[str]) -> str:
    substitutes = [text for name, text in SUBSTITUTES.items() if name in service_names]
    return " ".join(["Neither systemd nor launchd serves this home directory.", *substitutes])


def read_record(paths: MachinePaths, service: Service) -> bytes | None:
    """Return the fingerprint with which a deploy last started `service`, or None if none did."""
    return files.read_file(_get_record_path(paths, service.name))


def compute_fingerprint(paths: MachinePaths, service: Service, manager: ServiceManager) -> bytes | None:
    """Return a digest that changes when `service` needs a restart, or None if it is not deployed."""
    contents = [files.read_file(path) for path in service.list_definition_paths(paths, manager.name)]
    if contents[0] is None:
        return None
    if service.is_continuous:  # after an upgrade it still runs the previous code
        contents.append(os.fsencode(f"{__version__} {os.path.realpath(sys.prefix)}"))
    return hashlib.sha256(b"\0".join(filter(None, contents))).hexdigest().encode()


def update_services(paths: MachinePaths, request: PostDeployRequest) -> list[Change]:
    """Make the service manager match the deployed files."""
    manager = find_manager(paths)
    if not manager:
        if request.unattended or not request.services:
            return []
        return _report_once(paths, "no-manager", describe_missing_manager(request.services))
    services = [service.qualify_for_profile(paths) for service in (SUPERVISOR, SYNC, TICK, NOTIFY)]
    was_started = any(read_record(paths, service) for service in services)
    if request.unattended and not was_started:
        return []  # the user has only ever deployed with --files-only
    is_deployed = any(compute_fingerprint(paths, service, manager) for service in services)
    if not (is_deployed or was_started):
        return []

    changes: list[Change] = []
    if manager.name == "systemd" and is_deployed and not request.unattended:
        changes += _set_up_linger(paths, manager)
    if problem := manager.find_problem():
        return [*changes, make_change(PENDING, "services", problem)]
    os.makedirs(paths.state + RECORD_DIRECTORY, 0o700, exist_ok=True)
    # Loading the sync job starts a sync, which must not see the records before they are written.
    with files.Lock(_get_record_path(paths, "lock")):
        for service in services:
            try:
                changes += _update_service(paths, request, manager, service)
            except AfleetError as error:
                changes.append(make_change(ERROR, f"the {service.name} service", str(error)))
    return changes


def _update_service(
    paths: MachinePaths, request: PostDeployRequest, manager: ServiceManager, service: Service
) -> list[Change]:
    fingerprint = compute_fingerprint(paths, service, manager)
    record = read_record(paths, service)
    has_changed = fingerprint != record
    if not has_changed and (request.unattended or not fingerprint):
        return []
    if has_changed and manager.would_kill_caller(service):
        _finish_after_exit(paths, request)
        return [make_change(PENDING, f"the {service.name} service", "it is reloaded when this sync exits")]
    record_path = _get_record_path(paths, service.name)
    if not fingerprint:
        manager.stop(service)
        files.remove_file(record_path)
        return []
    if request.unattended and record and not manager.get_state(service).is_enabled:
        return []  # the user disabled it
    manager.start(service, restart=has_changed)
    _verify_started(paths, manager, service)
    files.write_private(record_path, fingerprint)
    return []


def _verify_started(paths: MachinePaths, manager: ServiceManager, service: Service) -> None:
    """Raise unless `service` is enabled and active."""
    if service.is_continuous:
        # A manager calls a process active as soon as it is forked, even one that then exits with an error.
        wait_until(
            lambda: _has_start_ended(paths, service, manager.get_state(service)), START_TIMEOUT_SECONDS
        )
    state = manager.get_state(service)
    if not (state.is_enabled and state.is_active):
        cause = f" ({state.last_failure})" if state.last_failure else ""
        raise AfleetError(f"it did not start{cause}. {manager.format_failure_advice(service)}")


def _has_start_ended(paths: MachinePaths, service: Service, state: JobState) -> bool:
    """Return whether the service's process has failed, or has written its pid to its lock file."""
    if not state.pid:
        return bool(state.last_failure)
    pid_file = PID_FILES[service.name.partition(".")[0]]  # without the profile
    return (files.read_file(paths.state + pid_file) or b"").strip() == b"%d" % state.pid


def _finish_after_exit(paths: MachinePaths, request: PostDeployRequest) -> None:
    """Run the post-deploy steps again in a detached process, once this process has exited."""
    arguments = [str(os.getpid()), json.dumps(request._asdict()), sys.executable, "-P", "-m", "afleet"]
    background.start_detached(
        ["/bin/sh", "-c", DEFERRED_FINISH_SCRIPT, "sh", *arguments, "finish"],
        build_service_environment(paths),
    )


def _set_up_linger(paths: MachinePaths, manager: ServiceManager) -> list[Change]:
    """Enable linger, or report that it is off. This is tried once, so that the user can turn it off again."""
    if os.path.exists(_get_record_path(paths, "linger")) or systemd.is_linger_enabled():
        return []
    if not systemd.enable_linger():
        return _report_once(paths, "linger", systemd.LINGER_PROBLEM)
    wait_until(lambda: not manager.find_problem(), START_TIMEOUT_SECONDS)  # linger starts the user manager
    return _report_once(paths, "linger", "Enabled linger, so that timers and agents run while logged out.")


def _report_once(paths: MachinePaths, record_name: str, text: str) -> list[Change]:
    """Return a note with `text`, unless an earlier deploy reported the same."""
    record_path = _get_record_path(paths, record_name)
    if files.read_file(record_path) == text.encode():
        return []
    files.write_private(record_path, text.encode())
    return [make_change(NOTE, "services", text)]


def _get_record_path(paths: MachinePaths, name: str) -> str:
    return f"{paths.state}{RECORD_DIRECTORY}/{name}"


def _is_login_home(paths: MachinePaths) -> bool:
    try:
        return os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == os.path.realpath(paths.home)
    except KeyError:
        return False
