"""The entry point and the one error boundary."""

import gc
import io
import os
import sys
lazy import traceback

from afleet import __version__
from afleet.pack.errors import AfleetError, UsageError
lazy from afleet.cli import parser
lazy from afleet.cli.deploy_output import print_cached_result
lazy from afleet.pack import files, machine_config
lazy from afleet.pack.credentials import mask_credentials
lazy from afleet.pack.paths import get_local_paths
lazy from afleet.profiles.selection import activate_profile, add_profile_option
lazy from afleet.repo import interrupted


def main() -> int:
    gc.set_threshold(50_000)  # imports and plans allocate many objects, and create few cycles
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    argv = sys.argv[1:]
    try:
        exit_code = _run_command(argv)
        sys.stdout.flush()
        gc.freeze()  # skips the collection at exit
        return exit_code
    except AfleetError as error:
        print(add_profile_option(str(error)), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        print(f"{prefix}{error.strerror or error}. Fix that, then run the command again.", file=sys.stderr)
        return 1
    except Exception as error:
        _report_bug(error, "--debug" in argv)
        return 1


def _run_command(argv: list[str]) -> int:
    argv = activate_profile(argv)
    is_repo_idle = _recover_fleet_repo()
    if is_repo_idle and argv[:1] in (["deploy"], ["status"]):
        # With nothing to do, the stat cache answers before argparse is imported.
        exit_code = print_cached_result(argv)
        if exit_code is not None:
            return exit_code
    return parser.run_command_line(argv)


def _recover_fleet_repo() -> bool:
    """Complete or undo an interrupted edit of the fleet repo. Return whether no edit was in progress."""
    try:
        root = os.environ.get("AFLEET_REPO") or (machine_config.read_config() or ("", ""))[1]
        return not (root and interrupted.recover_if_needed(root, wait=False))
    except AfleetError, OSError:
        return False  # a command that needs the repo tries again, and reports the cause


def _report_bug(error: Exception, debug: bool) -> None:
    """Write the masked traceback of `error` to crash.log. Print it if `debug` is set or the write fails."""
    details = mask_credentials(
        f"afleet {__version__}, Python {sys.version}\n{''.join(traceback.format_exception(error))}"
    )
    log_path = get_local_paths().state + "/crash.log"
    try:
        files.write_private(log_path, details.encode(errors="replace"))
    except OSError:
        debug = True
    brief = f"afleet hit a bug ({type(error).__name__}). The details are in {log_path}."
    print(details if debug else brief, file=sys.stderr)
