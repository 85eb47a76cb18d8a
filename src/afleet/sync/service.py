"""Sync this machine: exchange with the remote, install the pinned afleet version, and deploy."""

import logging
import os
import shutil
import signal
from collections.abc import Callable
from contextlib import ExitStack, closing

from afleet.deploy import ancestry, local, report, status
from afleet.deploy import service as deploy_service
from afleet.deploy.planner import DeployPlanner
from afleet.deploy.post_deploy import search_path
from afleet.deploy.result import Options, Result
from afleet.ledger import exchange
from afleet.membership import join
from afleet.pack import files
from afleet.pack.converge.compare import ERROR
from afleet.pack.converge.held_settings import is_held_setting
from afleet.pack.converge.messages import Origin
from afleet.pack.converge.receipt import ReceiptStore
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.hooks.handlers.sync import ERROR_FILE
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.paths import get_local_paths
from afleet.pack.verify.health import HookHealth
from afleet.progress import ProgressCallback
from afleet.repo import git, machine_config, settings, tree
from afleet.repo.transaction import update_refs
from afleet.repo_exchange import commits, merge
from afleet.sync import fleet_key
from afleet.sync.remote_access import acquire_sync_lock
from afleet.upgrade import service as upgrade_service

UNATTENDED_TIMEOUT_SECONDS = 1200
# Packages and the user's own operations may prompt, so an unattended sync deploys only files and services.
UNATTENDED_OPTIONS = Options(files_only=True, unattended=True, keep_originals=True)
# Each is called with (root, url, report_progress, interactive). A failure does not skip the later ones.
EXCHANGE_STEPS: tuple[Callable[[str, str, ProgressCallback, bool], None], ...] = (
    commits.exchange_commits,
    fleet_key.ensure_fleet_key,
    exchange.exchange_with_remote,
)

logger = logging.getLogger(__name__)


class SyncTimeoutError(BaseException):
    """An unattended sync timed out. Not an Exception, so that no step's error handler continues the sync."""


def sync_machine(
    root: str,
    options: Options,
    report_progress: ProgressCallback,
    show_result: Callable[[Result], None],
    interactive: bool,
    show_warnings: Callable[[list[str]], None] | None = None,
) -> bool:
    """Sync, and return whether every step succeeded. Problems are also saved for the next session start.

    An interactive sync passes the fleet repo's warnings to `show_warnings` before it deploys.
    """
    if not interactive:
        search_path.export_search_path(get_local_paths())
    state_directory = get_local_paths().state
    with ExitStack() as stack:
        if not acquire_sync_lock(stack, report_progress, interactive):
            return True
        logger.info("Sync of %s started", root)
        sync_run = _SyncRun(
            root, state_directory, options, report_progress, show_result, interactive, show_warnings
        )
        try:
            sync_run.run_steps()
        except Exception:
            _save_problems(state_directory, ["afleet hit a bug. Run `afleet sync` to see it."])
            raise
        _save_problems(state_directory, sync_run.problems)
    logger.info("Sync finished: problem_count=%d", len(sync_run.problems))
    return not sync_run.problems


def _save_problems(state_directory: str, problems: list[str]) -> None:
    """Write `problems` to the file that the SessionStart hook reports, or delete it if there are none."""
    path = state_directory + ERROR_FILE
    if not problems:
        files.remove_file(path)
        return
    text = mask_credentials("\n".join(problems))
    printable_text = "".join(character for character in text if character.isprintable() or character == "\n")
    files.write_private(path, printable_text.encode())


def _raise_timeout(signal_number: int, frame: object) -> None:
    raise SyncTimeoutError


class _SyncRun:
    """The steps of one sync, and the problems that they report."""

    def __init__(
        self,
        root: str,
        state_directory: str,
        options: Options,
        report_progress: ProgressCallback,
        show_result: Callable[[Result], None],
        interactive: bool,
        show_warnings: Callable[[list[str]], None] | None,
    ) -> None:
        self._root = root
        self._options = options
        self._report_progress = report_progress
        self._show_result = show_result
        self._interactive = interactive
        self._show_warnings = show_warnings
        self._machine_name = machine_config.get_machine_name()
        self._receipt_store = ReceiptStore(state_directory)
        self._drift_count: int | None = None
        self._hook_health: HookHealth | None = None
        self._is_remote_reachable = False
        self.problems: list[str] = []

    def run_steps(self) -> None:
        if not self._interactive:
            signal.signal(signal.SIGALRM, _raise_timeout)
            signal.alarm(UNATTENDED_TIMEOUT_SECONDS)
        try:
            if not self._interactive:
                self._run_step(self._mark_committed_deploy_clean, ignore_errors=True)
            self._run_step(self._exchange_with_remote)
            self._run_step(self._install_pinned_version)
            self._run_step(self._deploy_working_tree if self._interactive else self._deploy_head)
            self._run_step(self._publish_machine_status, ignore_errors=True)
        except SyncTimeoutError:
            self._add_problem(
                f"It was stopped after {UNATTENDED_TIMEOUT_SECONDS // 60} minutes. Run `afleet sync`."
            )
        finally:
            signal.alarm(0)

    def _run_step(self, step: Callable[[], None], ignore_errors: bool = False) -> None:
        logger.debug("Running %s", step.__name__)
        try:
            step()
        except (AfleetError, OSError) as error:
            if ignore_errors:
                logger.info("Ignored an error in %s: %s", step.__name__, error)
            else:
                self._add_problem(str(error))

    def _add_problem(self, problem: str) -> None:
        if problem not in self.problems:
            logger.info("Sync problem: %s", problem)
            self.problems.append(problem)
            self._report_progress(problem)

    def _log_and_report(self, message: str) -> None:
        logger.info("%s", message)
        self._report_progress(message)

    def _exchange_with_remote(self) -> None:
        url = settings.read_remote_url(self._root, committed=not self._interactive)
        if not url:
            self._log_and_report("inventory/fleet.yaml names no remote, so there is nothing to exchange.")
            with closing(ledger_connection.open_ledger()) as ledger:
                exchange.recover_interrupted_work(ledger)
            return
        for exchange_step in EXCHANGE_STEPS:
            try:
                exchange_step(self._root, url, self._log_and_report, self._interactive)
                self._is_remote_reachable = True
            except git.GitRemoteError as error:
                self._is_remote_reachable = False
                if not self._interactive and commits.is_delivered_only(self._root):
                    self._log_and_report(str(error))
                    return
                if not self.problems:  # every step fails in the same way while the remote is unreachable
                    self._add_problem(str(error))
            except AfleetError as error:
                self._add_problem(str(error))
        if self._interactive:
            self._report_join_requests()

    def _report_join_requests(self) -> None:
        for request in join.list_requests(self._root, fetch=not self.problems):
            if request != join.read_own_request(self._root):
                self._report_progress(
                    f'"{request.name}" asks to join. See: afleet machine approve {request.name}'
                )

    def _install_pinned_version(self) -> None:
        upgrade_service.follow_pin(self._root, self._log_and_report, committed=not self._interactive)

    def _publish_machine_status(self) -> None:
        """Record the deploy's outcome, and push it. If this push fails, the next exchange sends it."""
        status.record_local_status(self._drift_count, self._hook_health, sync_failed=bool(self.problems))
        url = settings.read_remote_url(self._root, committed=not self._interactive)
        if url and self._is_remote_reachable and status.has_unpublished_status():
            exchange.exchange_with_remote(self._root, url, lambda line: None, self._interactive)

    def _deploy_working_tree(self) -> None:
        self._run_deploy(DeployPlanner(self._root, self._options))

    def _deploy_head(self) -> None:
        """Deploy the commit at HEAD, unless that would undo a rollback or a deploy of uncommitted changes."""
        receipt = self._receipt_store.load()
        if not receipt or not receipt["origin"]:
            self._log_and_report("Nothing is deployed here. Run `afleet sync` to start.")
            return
        if git.get_head(self._root) in receipt.get("undone", []):
            self._log_and_report("This commit was rolled back here, so it is left until the next one.")
            return
        if receipt["origin"]["dirty"]:
            planner = self._create_head_planner()
            if not self._is_deployed(planner):
                self._log_and_report("The last deploy had uncommitted changes, so it is left alone.")
                if planner.origin["commit"] != receipt["origin"]["commit"]:
                    raise AfleetError(
                        "New commits are not applied, because the last deploy had uncommitted changes. "
                        "Commit or undo those, then run `afleet sync`."
                    )
                return
        self._run_deploy(self._create_head_planner())

    def _run_deploy(self, planner: DeployPlanner) -> None:
        self._check_membership(planner)
        if self._interactive and self._show_warnings:
            self._show_warnings(planner.warnings)
        [result] = deploy_service.deploy_machines(planner, [self._machine_name], self._show_result)
        logger.info("Deployed commit %s: %d changes", planner.origin["commit"], len(result.changes))
        self._drift_count = status.count_drift(result)
        self._hook_health = result.hooks
        # A change that a local edit blocks is not a sync problem; `afleet status` lists it.
        errors_only = result._replace(
            changes=[change for change in result.changes if change["action"] == ERROR]
        )
        if not errors_only.ok:
            problem = "\n".join(report.format_result(errors_only, planner.options))
            logger.info("Sync problem: %s", problem)
            self.problems.append(problem)  # `show_result` has already displayed it

    def _check_membership(self, planner: DeployPlanner) -> None:
        """Raise if this machine is waiting for approval, or was removed from the fleet."""
        name = self._machine_name
        machine = planner.fleet.machines.get(name)
        if request := join.read_own_request(self._root):
            if not machine or machine.key != request.key:
                raise AfleetError(
                    f'Machine "{name}" is waiting for approval. '
                    f"Its fingerprint is {request.fingerprint}.\n"
                    f"Run `afleet machine approve {name}` on a machine of the fleet, then sync again."
                )
            update_refs(self._root, {join.OWN_REQUEST_REF: None})
        elif not machine and machine_config.load_machine_config():
            raise AfleetError(
                f'Machine "{name}" was removed from the fleet, so it gets no more changes.\n'
                "Run `afleet uninstall` to remove afleet's files, or `afleet join URL DIR` to ask again."
            )
        planner.select_machines([])

    def _mark_committed_deploy_clean(self) -> None:
        """Clear the receipt's `dirty` flag if the deployed changes have since been committed.

        This runs before the exchange, because after new commits HEAD no longer matches what was deployed.
        """
        receipt = self._receipt_store.load()
        if receipt and receipt["origin"] and receipt["origin"]["dirty"] and not receipt.get("undone"):
            planner = self._create_head_planner()
            if self._is_deployed(planner):
                planner.create_plan(self._machine_name, local.get_probe_output(), local.send_request).apply()

    def _is_deployed(self, planner: DeployPlanner) -> bool:
        """Return whether deploying with `planner` would change nothing."""
        self._check_membership(planner)
        plan = planner.create_plan(self._machine_name, local.get_probe_output(), local.send_request)
        return all(map(is_held_setting, plan.result.changes))

    def _create_head_planner(self) -> DeployPlanner:
        """Return a planner for the fleet repo at HEAD, ignoring changes in the working tree."""
        root = self._root
        if not ancestry.read_origin(ancestry.start_git_status(root))["dirty"]:
            planner = DeployPlanner(root, UNATTENDED_OPTIONS)
            if not planner.origin["dirty"]:  # an edit may have been saved since the first check
                return planner
        if os.path.exists(root + "/.gitmodules"):
            raise AfleetError(f"{root} has submodules and uncommitted changes. Commit, then sync again.")
        with merge.open_scratch_clone(root, git.run_git(root, "rev-parse", "HEAD")) as checkout:
            origin = Origin(commit=git.get_head(checkout), dirty=False)
            _copy_ignored_files(root, checkout)
            planner = DeployPlanner(checkout, UNATTENDED_OPTIONS)
        # The planner has read the files into memory, and only the real clone has the history.
        planner.root = root
        planner.origin = origin
        return planner


def _copy_ignored_files(root: str, checkout: str) -> None:
    """Copy the git-ignored source files to `checkout`, because a deploy of a clean tree includes them too."""
    listing = git.run_git(root, "ls-files", "-zoi", "--exclude-standard", "--", *tree.SOURCE_DIRECTORIES)
    for path in filter(None, listing.split("\0")):
        os.makedirs(os.path.dirname(f"{checkout}/{path}"), exist_ok=True)
        shutil.copy(f"{root}/{path}", f"{checkout}/{path}")
