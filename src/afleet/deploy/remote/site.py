"""Run deploy/site.py, with the user's own operations, as the `pyinfra` command would."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial

import pyinfra
from pyinfra.api import Config, FunctionCommand, Host, Inventory, State
from pyinfra.api.command import PyinfraCommand
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operations import run_ops
from pyinfra.api.state import StateStage
from pyinfra.context import ctx_config, ctx_host, ctx_state
from pyinfra_cli.inventory import make_inventory_from_files
from pyinfra_cli.util import exec_file

from afleet.deploy.remote.operation import Deployment
from afleet.deploy.result import Result
from afleet.deploy.site_file import SITE_FILE
from afleet.pack.errors import AfleetError

HOSTS_FILE = "inventory/hosts.py"
CONFIG_FILE = "config.py"


@contextmanager
def load_inventory(deployment: Deployment) -> Iterator[tuple[Inventory, Config]]:
    """Yield the fleet repo's pyinfra inventory and config. Within the block, the repo's files can be run."""
    root = deployment.planner.root
    if not os.path.exists(os.path.join(root, HOSTS_FILE)):
        raise AfleetError(f"{HOSTS_FILE} is missing, and {SITE_FILE} needs it. Restore it with git.")
    config = Config()
    with _emulate_pyinfra_command(deployment):
        with ctx_state.use(State()), ctx_config.use(config):
            try:
                if os.path.exists(CONFIG_FILE):
                    exec_file(CONFIG_FILE)
                inventory = make_inventory_from_files(HOSTS_FILE, cwd=root)
            except Exception as error:
                raise AfleetError(_describe_error(error, root)) from None
        yield inventory, config


def run_site_file(deployment: Deployment, state: State) -> None:
    """Run the operations of deploy/site.py on the connected hosts, and record a result for each host."""
    state.cwd = deployment.planner.root
    state.current_deploy_filename = SITE_FILE
    state.set_stage(StateStage.Prepare)
    state.pool.map(partial(_prepare_host, deployment), state.inventory.get_active_hosts())
    state.set_stage(StateStage.Execute)
    with _show_pyinfra_log():
        try:
            if state.active_hosts:
                run_ops(state)
        except PyinfraError as error:
            for host in state.active_hosts:
                _record_error(deployment, host, f"{SITE_FILE}: {error}")
    for host in state.failed_hosts:
        operation_name = _find_failed_operation(state, host) or "a fact"
        _record_error(deployment, host, f'{SITE_FILE}: "{operation_name}" failed. Its output is above.')


@contextmanager
def _emulate_pyinfra_command(deployment: Deployment) -> Iterator[None]:
    """Set the process-wide state that a fleet repo's pyinfra files expect, and restore it afterwards."""
    root = deployment.planner.root
    previous_dont_write_bytecode = sys.dont_write_bytecode
    Deployment.current = deployment
    pyinfra.is_cli = True  # only then does pyinfra order operations by line, and allow local.include
    sys.dont_write_bytecode = True
    sys.path.append(root)
    try:
        with chdir(root):
            yield
    finally:
        Deployment.current = None
        pyinfra.is_cli = False
        sys.dont_write_bytecode = previous_dont_write_bytecode
        sys.path.remove(root)


def _prepare_host(deployment: Deployment, host: Host) -> None:
    """Execute deploy/site.py for `host`, which queues its operations."""
    state = host.state
    with ctx_config.use(state.config.copy()), ctx_host.use(host):
        try:
            exec_file(SITE_FILE)
            deployment.queue_operation(host)  # in case the user has removed the file's `converge` call
        except Exception as error:
            _record_error(deployment, host, _describe_error(error, deployment.planner.root))
            state.active_hosts.discard(host)
    for operation in state.ops[host].values():
        operation.command_generator = partial(_catch_errors, deployment, host, operation.command_generator)


def _catch_errors(
    deployment: Deployment, target_host: Host, generate_commands: Callable[[], Iterator[PyinfraCommand]]
) -> Iterator[PyinfraCommand]:
    """Yield an operation's commands. An exception fails only `target_host`; pyinfra would stop all hosts."""

    def report_failure(state: State, host: Host) -> bool:
        return False

    try:
        yield from generate_commands()
    except Exception as error:
        _record_error(deployment, target_host, _describe_error(error, deployment.planner.root))
        yield FunctionCommand(report_failure, (), {})


def _find_failed_operation(state: State, host: Host) -> str | None:
    """Return the name of the first operation that failed on `host` and does not ignore errors."""
    for operation_hash, operation in state.ops[host].items():
        meta = operation.operation_meta
        if meta.is_complete() and meta.did_error() and not operation.global_arguments["_ignore_errors"]:
            return ", ".join(state.op_meta[operation_hash].names)
    return None


def _record_error(deployment: Deployment, host: Host, message: str) -> None:
    """Set `message` as the error of `host` unless it has one. Changes that were only planned are dropped."""
    result = deployment.results.get(host.name)
    if result is None or host.name in deployment.pending:
        deployment.pending.pop(host.name, None)
        result = Result(host.name, [])
    deployment.results[host.name] = result._replace(error=result.error or message)


def _describe_error(error: BaseException, root: str) -> str:
    """Return "file:line: cause" for `error`, at the innermost frame that is in the fleet repo at `root`."""
    error = getattr(error, "exception", error)  # pyinfra wraps it
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}."
    location = SITE_FILE
    for frame in traceback.extract_tb(error.__traceback__):
        path = frame.filename.removeprefix(root + "/")
        if not path.startswith(("/", "<", ".", "src/")):
            location = f"{path}:{frame.lineno}"
    return f"{location}: {type(error).__name__}: {error}"


@contextmanager
def _show_pyinfra_log() -> Iterator[None]:
    handler = logging.StreamHandler()
    previous_level = pyinfra.logger.level
    pyinfra.logger.addHandler(handler)
    pyinfra.logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        pyinfra.logger.removeHandler(handler)
        pyinfra.logger.setLevel(previous_level)
